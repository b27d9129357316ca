// A queue's definition, under the names that the QueueSet resource uses.

import { migrateButton } from "../actions/bulk.js";
import { h } from "../dom.js";
import { backoffText, count, duration, orderName, size } from "../format.js";
import { facts, filterOf } from "../widgets.js";
import { stepSummary } from "./steps.js";

const limit = (value, format) => (Number(value) ? format(value) : "Unlimited");

const stepList = (steps) =>
  steps?.length > 0 &&
  h(
    "ol",
    steps.map((step) => h("li", h("strong", step.name), " ", stepSummary(step))),
  );

function view(info) {
  const { definition, idleTimeout } = info;
  const { backoff, workflow, filter, ttl, timeout } = definition;
  const history = workflow?.history;
  const pairs = [
    ["order", orderName(definition.order)],
    ["orderBy", definition.orderBy],
    ["filter", filter && filterOf(filter)],
    ["lockDuration", duration(definition.lockDuration)],
    ["timeout", timeout ? duration(timeout) : "None"],
    ["maxAttempts", limit(definition.maxAttempts, count)],
    ["backoff", backoff && backoffText(backoff)],
    ["onExhausted", definition.onExhausted === "ON_EXHAUSTED_BLOCK" ? "Block" : "DeadLetter"],
    ["dedupWindow", duration(definition.dedupWindow)],
    ["ttl", ttl ? duration(ttl) : "None"],
    ["maxMessages", limit(definition.maxMessages, count)],
    ["maxSize", limit(definition.maxBytes, size)],
    ["idleTimeout", idleTimeout && duration(idleTimeout)],
    [
      "history",
      history && `${count(history.maxInstances)} instances, for ${duration(history.maxAge)}`,
    ],
    ["steps", stepList(workflow?.steps)],
    ["onFailure", stepList(workflow?.onFailure)],
  ];
  const older = "An instance keeps the step list that it began with, until you move it.";
  return [
    h("div.padded", facts(pairs)),
    workflow && h("div.toolbar.below", h("span.grow.muted", older), migrateButton(info)),
  ];
}

export const settings = { label: () => "Settings", load: async () => undefined, view };
