// A worker on stock @grpc/grpc-js, with no inorder library. See docs/writing-a-client.md.
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const QUEUE = "naps";
const CONCURRENCY = 4;
const WAIT_SECONDS = 60;
// The sidecar finds a message that kills its workers by which locks were lost together, so each process has its own name.
const CONSUMER = `${process.env.POD_NAME ?? hostname()}/${process.pid}-${randomUUID().slice(0, 6)}`;

// The work: a body is a number of milliseconds to sleep. `signal` aborts on a lost lock, a timeout or a Cancel.
async function handle(delivery, signal) {
  const body = delivery.message.body.toString();
  console.log(`start ${delivery.message.key} ${body}, attempt ${delivery.attempt}`);
  if (!/^\d+$/.test(body)) throw new Error(`${JSON.stringify(body)} is not a number`);
  await sleep(Number(body), undefined, { signal });
}

const definition = protoLoader.loadSync("inorder/v1/queue.proto", {
  includeDirs: [fileURLToPath(new URL("../../proto", import.meta.url))],
  defaults: true,
  enums: String,
  longs: String,
});
const sidecar = new (grpc.loadPackageDefinition(definition).inorder.v1.QueueService)(
  process.env.INORDER_ADDR || "127.0.0.1:7400",
  grpc.credentials.createInsecure(),
  { "grpc.enable_http_proxy": 0, "grpc.initial_reconnect_backoff_ms": 100, "grpc.max_reconnect_backoff_ms": 500 },
);

function callOnce(method, request, signal) {
  const deadline = Date.now() + ((request.wait?.seconds ?? 0) + 25) * 1000;
  return new Promise((resolve, reject) => {
    const cancel = () => call.cancel();
    const call = sidecar[method](request, { deadline }, (error, response) => {
      signal?.removeEventListener("abort", cancel);
      error ? reject(error) : resolve(response);
    });
    signal?.addEventListener("abort", cancel);
  });
}

// Receive and Settle never meet a full queue, so here RESOURCE_EXHAUSTED can only be overload.
const TRANSIENT = ["UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED", "CANCELLED", "INTERNAL", "UNKNOWN"];
const isTransient = (error) => TRANSIENT.includes(grpc.status[error.code]);

// Every try carries the same request id, so the call takes effect once. It goes on until `signal` aborts.
async function call(method, request, signal) {
  request.requestId = randomUUID();
  for (let pause = 10; ; pause = Math.min(2 * pause, 500)) {
    try {
      return await callOnce(method, request, signal);
    } catch (error) {
      if (!isTransient(error)) throw error;
    }
    await sleep(pause * (0.5 + Math.random() / 2), undefined, { signal });
  }
}

async function settle(delivery, action, signal = AbortSignal.timeout(60_000)) {
  const { results } = await call("Settle", { settlements: [{ lock: delivery.lock, ...action }] }, signal);
  return results[0];
}

// A queue that was served and has gone may return. One that never answered is misspelt.
let queueIs = "unproven";

async function receive(stopping) {
  // A long poll would not show that the queue is there until it ends.
  const request = { queue: QUEUE, consumer: CONSUMER, wait: { seconds: queueIs === "there" ? WAIT_SECONDS : 0 } };
  try {
    const { deliveries } = await call("Receive", request, stopping);
    queueIs = "there";
    return deliveries;
  } catch (error) {
    if (stopping.aborted) {
      // An answer may have been on its way. Asking again with the same id finds its locks.
      const again = await callOnce("Receive", { ...request, wait: undefined }).catch(() => null);
      return again?.deliveries ?? [];
    }
    if (error.code !== grpc.status.NOT_FOUND || queueIs === "unproven") throw error;
    if (queueIs === "there") console.error(`waiting for the queue to return: ${error.details}`);
    queueIs = "gone";
    return sleep(1000, []);
  }
}

const toMillis = ({ seconds, nanos }) => seconds * 1000 + nanos / 1e6;
const toDuration = (millis) => ({ seconds: Math.floor(millis / 1000), nanos: Math.floor((millis % 1000) * 1e6) });
const renewalGap = (delivery) => Math.min(4000, toMillis(delivery.lockDuration) / 3);

// The sidecar measures `worked` against the timeout, and ends the lock when that is reached.
async function keepLocked(delivery, ended, interrupt) {
  const began = performance.now();
  const timeout = delivery.timeout ? toMillis(delivery.timeout) : Infinity;
  for (;;) {
    const left = Math.max(0, began + timeout - performance.now());
    await sleep(Math.min(renewalGap(delivery), left), undefined, { signal: ended });
    const runsOut = AbortSignal.timeout(Math.ceil(toMillis(delivery.lockDuration) - renewalGap(delivery)));
    const result = await settle(delivery, { renew: { worked: toDuration(performance.now() - began) } }, runsOut);
    if (result.cancelRequested) interrupt.abort();
    if (result.status !== "STATUS_OK") throw new Error(result.detail);
  }
}

// A wrapper's own text seldom says what went wrong.
function describe(error, depth = 0) {
  const causes = depth < 8 ? [error?.cause, ...(error instanceof AggregateError ? error.errors : [])] : [];
  return [String(error), ...causes.filter(Boolean).map((cause) => describe(cause, depth + 1))].join(": ");
}

async function attempt(delivery) {
  const [ended, interrupt] = [new AbortController(), new AbortController()];
  keepLocked(delivery, ended.signal, interrupt).catch(() => interrupt.abort("lock lost"));
  try {
    await handle(delivery, interrupt.signal);
    return { complete: {} };
  } catch (error) {
    // If only the sidecar was away, the lock may hold after all, and the message is not at fault.
    return interrupt.signal.reason === "lock lost" ? { release: {} } : { abandon: { error: describe(error) } };
  } finally {
    ended.abort();
  }
}

// An output or key state may find no room. That is not the message's fault, so it waits and uses no attempt.
async function finish(delivery, action, stopping) {
  for (let pause = 100; ; pause = Math.min(2 * pause, renewalGap(delivery))) {
    const result = await settle(delivery, action);
    if (result.status !== "STATUS_REFUSED") return result;
    if (!result.full) return settle(delivery, { abandon: { error: result.detail } });
    const renewal = await settle(delivery, { renew: { worked: {}, waiting: result.detail } });
    if (stopping.aborted || renewal.cancelRequested) return settle(delivery, { release: {} });
    await sleep(pause);
  }
}

async function work(stop) {
  while (!stop.signal.aborted) {
    try {
      for (const delivery of await receive(stop.signal)) {
        const action = stop.signal.aborted ? { release: {} } : await attempt(delivery);
        const result = await finish(delivery, action, stop.signal);
        if (result.status !== "STATUS_OK") console.error(`message ${delivery.id}: ${result.detail}`);
      }
    } catch (error) {
      console.error(describe(error));
      // The sidecar was away for as long as a settlement is tried.
      if (error.name === "AbortError") continue;
      process.exitCode = 1;
      stop.abort();
    }
  }
}

const stop = new AbortController();
for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => stop.abort());
await Promise.all(Array.from({ length: CONCURRENCY }, () => work(stop)));
sidecar.close();
