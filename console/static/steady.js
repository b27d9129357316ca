// Keeps a click from landing on a button that it was not aimed at.
//
// Rows move up when one is repaired or a refresh comes, and a dialog opens and closes under the
// pointer. So the second click of a double click does nothing, and nor for a moment does a button
// that has slid under the pointer.

/** Longer than it takes to see a change and hold back a click. */
const SETTLE_MS = 700;

let pointer;
const settling = new WeakMap();

const buttonAtPointer = () =>
  pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest("button");

/** Runs `redraw`, which may move buttons. */
export function steadily(redraw) {
  const before = buttonAtPointer();
  redraw();
  const button = buttonAtPointer();
  if (!button || button === before) return;
  const settle = () => button.removeAttribute("aria-disabled");
  button.setAttribute("aria-disabled", "true");
  clearTimeout(settling.get(button));
  settling.set(button, setTimeout(settle, SETTLE_MS));
}

for (const type of ["pointermove", "pointerdown"]) {
  addEventListener(type, ({ x, y }) => (pointer = { x, y }), { capture: true });
}

function dropStrayClick(event) {
  const button = event.target.closest?.("button");
  // `detail` counts clicks, and is 0 for a key, which goes by the focus and not by the place.
  const isStray = event.detail > 1 || (event.detail === 1 && button?.ariaDisabled);
  if (!button || !isStray) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", dropStrayClick, { capture: true });
