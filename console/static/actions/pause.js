// Stopping and starting deliveries.

import { change } from "../api.js";
import { ask, perform } from "../dialog.js";
import { h } from "../dom.js";
import { button } from "../widgets.js";

async function setPaused(queue, paused) {
  await change("SetPaused", { queue, paused });
  return `${paused ? "Paused" : "Resumed"} ${queue || "the QueueSet"}.`;
}

/** An empty name is the whole QueueSet. */
export function pauseButton(queue) {
  const heading = `Pause ${queue || "the whole QueueSet"}?`;
  const content = h("p", "Nothing is delivered until you resume. Sends and settlements go on.");
  const run = () => setPaused(queue, true);
  const start = () => ask({ heading, content, verb: "Pause", danger: true, run });
  return button(queue ? "Pause" : "Pause all", start);
}

export function resumeButton(queue, style) {
  const run = () => setPaused(queue, false);
  if (queue) return button("Resume", () => perform(`resume ${queue}`, run), style);
  const heading = "Resume the whole QueueSet?";
  const content = h(
    "p",
    "Deliveries start again, except from queues that were paused one by one. ",
    "After a restore, work that was done since the backup is delivered again.",
  );
  return button("Resume all", () => ask({ heading, content, verb: "Resume", run }), style);
}
