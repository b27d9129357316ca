// The replicas. This page must work without a leader, when it is needed most, so it loads only the
// replica's own view, and adds the leader's while there is one.

import { call } from "../api.js";
import { h } from "../dom.js";
import { capitalized, count, duration, plural, stateName } from "../format.js";
import { troubleOf } from "../queueset.js";
import { amount, badge, empty, facts, heading, none, notice, section, table } from "../widgets.js";

const LEADER_PATIENCE_MS = 1500;

async function load(_route, signal) {
  const own = await call("GetMember", {}, signal);
  const patience = AbortSignal.any([signal, AbortSignal.timeout(LEADER_PATIENCE_MS)]);
  const hasLeader = own.leaderId !== "0";
  const cluster = hasLeader
    ? await call("GetCluster", {}, patience).catch(() => undefined)
    : undefined;
  return { own, cluster };
}

function columns(own, cluster) {
  const name = (member) =>
    h(
      "div.title",
      h("span.name", member.address || "local"),
      member.id === own.id && badge("This replica"),
    );
  const role = (member) => {
    if (member.id === cluster?.leaderId) return badge("Leader", "blue");
    if (member.id === own.id && own.state === "MEMBER_STATE_REMOVED") return "Removed";
    return member.voter ? "Voter" : "Learner";
  };
  const health = (member) => {
    if (!cluster) return none("Unknown");
    const trouble = troubleOf(member);
    return h(
      "div.title",
      h("span.dot", { class: trouble ? "red" : "green" }),
      capitalized(trouble ?? "healthy"),
    );
  };
  const contact = (member) => {
    if (member.id === cluster.leaderId) return none();
    return member.lastContact ? `${duration(member.lastContact)} ago` : none("Never");
  };
  return [
    ["Address", name],
    ["Role", role],
    ["Health", health, "wide"],
    cluster && ["Lag", (member) => amount(member.lag), "number"],
    cluster && ["Last contact", contact, "number"],
    ["Id", (member) => h("span.mono", member.id), "number"],
  ];
}

function memberTable(own, cluster) {
  const members = (cluster ?? own).members.toSorted((a, b) => a.address.localeCompare(b.address));
  if (members.length) return table("Members", columns(own, cluster), members, ({ id }) => id);
  return empty(
    "No members",
    "This replica belongs to no cluster. The operator, or ",
    h("code", "inorder cluster init"),
    ", forms one.",
  );
}

function quorum({ members }) {
  const voters = members.filter(({ voter }) => voter);
  const working = voters.filter(({ caughtUp }) => caughtUp).length;
  const spare = Math.max(working - Math.floor(voters.length / 2) - 1, 0);
  return `${working} of ${plural(voters.length, "voter")} caught up · ${spare ? `can lose ${spare}` : "cannot lose one"}`;
}

function view({ own, cluster }) {
  const leaderless = "No leader answers. The members are as this replica last heard of them.";
  return [
    heading({ title: "Members", summary: cluster && quorum(cluster) }),
    own.detail &&
      notice(
        "red",
        `This replica is ${own.state === "MEMBER_STATE_CANDIDATE" ? "not leading" : stateName(own.state)}: ${own.detail}`,
      ),
    !cluster && own.members.length > 0 && notice("red", leaderless),
    cluster?.changing &&
      notice("blue", "A change of voters is under way. The leader finishes it by itself."),
    h("div.card", memberTable(own, cluster)),
    section(
      "This replica",
      h(
        "div.card.padded",
        facts([
          ["State", capitalized(stateName(own.state))],
          ["Version", own.version],
          ["Engine version", cluster?.engineVersion],
          ["Cluster", own.clusterId && h("code", own.clusterId)],
          ["Incarnation", own.incarnation],
          ["Term", count(own.term)],
          ["Log", `${count(own.appliedIndex)} applied of ${count(own.lastLogIndex)}`],
        ]),
      ),
    ),
  ];
}

export default { section: () => "Members", title: () => "Members", load, view };
