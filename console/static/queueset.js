// The queues and members, which every page shows something of.

import { ApiError, call } from "./api.js";
import { count, isSubscription } from "./format.js";
import { belongTo, record } from "./history.js";

const SUBSCRIPTIONS_PER_CALL = 500;

/** ListQueues, with the queues of all its pages. */
export async function listQueues(signal) {
  const queues = [];
  let page;
  do {
    page = await call("ListQueues", { pageToken: page?.nextPageToken }, signal);
    queues.push(...page.queues);
  } while (page.nextPageToken);
  return { ...page, queues };
}

export async function loadQueueSet(signal) {
  const [queueset, cluster] = await Promise.all([
    listQueues(signal),
    call("GetCluster", {}, signal),
  ]);
  belongTo(cluster.clusterId);
  [...queueset.queues, queueset.subscriptions].filter(Boolean).forEach(record);
  return { ...queueset, cluster };
}

/** Where in the list each subscription was last seen, so that a refresh takes one call. */
const pageOf = new Map();

async function findSubscription(handle, signal) {
  let pageToken = pageOf.get(handle) ?? "";
  do {
    const request = { pageSize: SUBSCRIPTIONS_PER_CALL, pageToken };
    const page = await call("ListSubscriptions", request, signal);
    const found = page.subscriptions.find(({ queue }) => queue.definition.name === handle);
    if (found) {
      pageOf.set(handle, pageToken);
      record(found.queue);
      return { ...found.queue, idleTimeout: found.idleTimeout };
    }
    pageToken = page.nextPageToken;
  } while (pageToken);
  pageOf.delete(handle);
}

/** A queue, workflow or subscription. */
export async function findQueue(name = "", signal = undefined) {
  const info = isSubscription(name)
    ? await findSubscription(name, signal)
    : (await listQueues(signal)).queues.find((q) => q.definition.name === name);
  if (info) return info;
  throw new ApiError("QUEUE_NOT_FOUND", `No queue, workflow or subscription is named “${name}”.`);
}

/** What is wrong with a member, if anything. */
export function troubleOf(member) {
  if (!member.reachable) return "does not answer";
  if (member.diverged) return "holds data that differs from the majority’s";
  if (member.diskFull) return "has a nearly full volume, so sends are refused";
  if (!member.caughtUp) return `lags by ${count(member.lag)}`;
}
