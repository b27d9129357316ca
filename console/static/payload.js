// Shows bytes as JSON, as text or as a hex dump.

import { toBytes } from "./api.js";
import { h } from "./dom.js";
import { size } from "./format.js";
import { button, none, redraw } from "./widgets.js";

const TEXT_CHARACTERS_MAX = 64 * 1024;
const DUMP_BYTES_MAX = 1024;
const INDENT_MAX = 16;

const JSON_PUNCTUATION = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g;

/** Changes only white space. Parsing and printing would round large numbers and reorder names. */
function indented(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, INDENT_MAX))}`;
  return json.replace(JSON_PUNCTUATION, (token) => {
    if (token === "{" || token === "[") depth += 1;
    if (token === "}" || token === "]") depth -= 1;
    if (token === "{" || token === "[" || token === ",") return token + line();
    if (token === "}" || token === "]") return line() + token;
    return token === ":" ? ": " : token.trim();
  });
}

function dump(bytes) {
  const hex = (value, digits) => value.toString(16).padStart(digits, "0");
  const offsetDigits = Math.max(hex(bytes.length - 1, 0).length, 4);
  return Array.from({ length: Math.ceil(bytes.length / 16) }, (_, row) => {
    const part = [...bytes.subarray(row * 16, row * 16 + 16)];
    const letters = part.map((byte) => (byte > 31 && byte < 127 ? String.fromCharCode(byte) : "."));
    const digits = part.map((byte) => hex(byte, 2)).join(" ");
    return `${hex(row * 16, offsetDigits)}  ${digits.padEnd(47)}  ${letters.join("")}`;
  }).join("\n");
}

const asText = (bytes, fatal) => new TextDecoder("utf-8", { fatal, ignoreBOM: true }).decode(bytes);

/** The forms that the bytes can take, the likeliest first. */
function formsOf(bytes) {
  let forms = ["Hex", "Text"];
  try {
    const text = asText(bytes, true);
    forms = ["Text", "Hex"];
    JSON.parse(text);
    forms = ["JSON", "Text", "Hex"];
  } catch {}
  return forms;
}

function render(bytes, form, isWhole) {
  if (form === "Hex") {
    const part = isWhole ? bytes : bytes.subarray(0, DUMP_BYTES_MAX);
    return { text: dump(part), isCut: part.length < bytes.length };
  }
  const whole = form === "JSON" ? indented(asText(bytes)) : asText(bytes);
  const text = isWhole ? whole : whole.slice(0, TEXT_CHARACTERS_MAX);
  return { text, isCut: text.length < whole.length };
}

function download(bytes, name) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** By file name: each payload on the page, decoded once, and how the user chose to see it. */
const viewers = new Map();
addEventListener("hashchange", () => viewers.clear());

function viewerOf(base64, fileName) {
  const last = viewers.get(fileName);
  if (last?.base64 === base64) return last;
  const bytes = toBytes(base64);
  const forms = formsOf(bytes);
  const form = forms.includes(last?.form) ? last.form : forms[0];
  const viewer = { base64, bytes, forms, form, ...render(bytes, form, false) };
  viewers.set(fileName, viewer);
  return viewer;
}

export function payload(base64, label, fileName) {
  if (!base64) return h("div.payload", h("div.bar", none("Empty")));
  const viewer = viewerOf(base64, fileName);
  const { bytes, forms, form, text, isCut } = viewer;
  const show = (form, isWhole) => () => {
    Object.assign(viewer, { form }, render(bytes, form, isWhole));
    redraw();
  };
  const choice = (name) =>
    h("button.small", { key: name, "aria-pressed": `${name === form}`, onclick: show(name) }, name);
  const notes = [
    size(bytes.length),
    forms[0] === "Hex" && "Not UTF-8",
    isCut && "Only its start is shown",
  ];
  return h(
    "div.payload",
    h(
      "div.bar",
      h("div.forms", forms.map(choice)),
      h("span.grow.muted", notes.filter(Boolean).join(". ")),
      isCut && button("Show all", show(form, true), "small"),
      button("Download", () => download(bytes, fileName), "small"),
    ),
    h(
      "pre",
      { tabindex: 0, role: "group", "aria-label": label, class: form === "Hex" && "dump" },
      text,
    ),
  );
}
