// The keys that have state, which outlives their messages.

import { deleteStateButton } from "../actions/remove.js";
import { list } from "../api.js";
import { h } from "../dom.js";
import { plural, size } from "../format.js";
import { payload } from "../payload.js";
import { links } from "../routes.js";
import { empty, keyLink } from "../widgets.js";
import { keyFilter, listing, noMatch, paging } from "./lists.js";

export const keyState = {
  label: ({ definition }) => definition.order !== "ORDER_BEST_EFFORT" && "Key state",
  load({ definition }, route, signal) {
    const isOne = Boolean(route.key) || definition.order === "ORDER_STRICT";
    const request = { queue: route.name, key: route.key, omitStates: !isOne, ...paging(route) };
    return list("ListKeyStates", "keyStates", request, signal);
  },
  view({ definition, keyStates }, route, page) {
    const columns = [
      ["Key", ({ key }) => keyLink(route.name, key, "state")],
      ["Size", ({ sizeBytes }) => size(sizeBytes), "number"],
      ["Actions", ({ key }) => h("div.actions", deleteStateButton(definition, key)), "number"],
    ];
    const whenEmpty = route.key
      ? noMatch(route, "state")
      : empty("No key has state", "A handler sets it when it completes a message.");
    const extent = `State is kept for ${plural(keyStates, "key")}, until a handler or you delete it.`;
    const messages = links.queue(route.name, { tab: "messages", key: route.key });
    const actions = route.key
      ? h("a", { href: messages }, "Messages of this key")
      : Number(keyStates) > 0 && [h("span.muted", extent), deleteStateButton(definition)];
    const state = page.items[0]?.state;
    return [
      h("div.toolbar", keyFilter(definition, route), actions),
      listing("Key state", columns, route, page, whenEmpty, ({ key }) => key),
      state && h("div.below", payload(state, "State", `${route.name}-state`)),
    ];
  },
};
