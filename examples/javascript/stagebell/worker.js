// A Stagebell worker, as docs/protocol.md describes it. This file pulls summons for free slots.
import { setTimeout as sleep } from "node:timers/promises";
import { createInbox } from "@nats-io/transport-node";
import { Delivery, Failure, FRESH_MS } from "./delivery.js";
import { Link, VERSION } from "./link.js";
import { unpack } from "./values.js";

export { Failure };

const PULL_MS = 1000;

// serve gives an agent's calls to a handler until the signal, and returns once those begun are reported.
// `ready` is called when the mesh has first welcomed the worker.
export async function serve(nc, agent, handler, { namespace = "stagebell", slots = 8, signal, ready } = {}) {
  const link = new Link(nc, namespace, agent);
  const running = new Map(); // each delivery, and the promise of its end

  const take = (message) => {
    const { summon, error } = read(message);
    if (summon.v > VERSION) return message.respond(`-NAK {"delay": ${PULL_MS * 1e6}}`);
    const delivery = new Delivery(link, message, summon);
    const end = delivery.run(error ? () => Promise.reject(error) : handler);
    running.set(delivery, end.catch(console.error).finally(() => running.delete(delivery)));
  };

  const cancels = nc.subscribe(`${namespace}.cancel.${link.agent}.*.*`, {
    callback: (error, message) => {
      if (error) return console.error(error);
      const name = message.subject.split(".").slice(-2).join(".");
      link.cancelled.add(name);
      setTimeout(() => link.cancelled.delete(name), FRESH_MS).unref();
      for (const delivery of running.keys()) {
        if (delivery.name === name) delivery.cancel();
      }
    },
  });

  const statuses = nc.status();
  (async () => {
    for await (const { type } of statuses) {
      if (type !== "disconnect" && type !== "reconnect") continue;
      link.reconnects++;
      link.doubt();
      for (const delivery of running.keys()) delivery.renew();
    }
  })();

  const leave = new AbortController();
  let failure;
  let welcomed = false;
  const welcome = () => {
    if (!welcomed) ready?.();
    welcomed = true;
  };
  const load = () => ({ slots, running: running.size });
  const greeting = link.greet(load, welcome, leave.signal).catch((error) => (failure = error));

  while (!signal?.aborted && !failure && !nc.isClosed()) {
    if (!welcomed) await sleep(20);
    else if (running.size >= slots) await Promise.race(running.values());
    else await pull(link, Math.min(slots - running.size, link.maxBatch), take);
  }
  await Promise.all(running.values());
  leave.abort();
  await greeting;
  cancels.unsubscribe();
  if (nc.isClosed()) failure ??= (await nc.closed()) ?? new Error("the connection is closed");
  if (failure) throw failure;
}

// pull asks for a batch of summons, and returns when all have come or no more will.
async function pull(link, batch, take) {
  const inbox = link.nc.subscribe(createInbox());
  const lost = setTimeout(() => inbox.unsubscribe(), 2 * PULL_MS);
  link.nc.publish(link.pullSubject(), JSON.stringify({ batch, expires: PULL_MS * 1e6 }), { reply: inbox.getSubject() });
  let status;
  for await (const message of inbox) {
    status = message.headers?.code;
    if (!status) take(message);
    else link.maxBatch = Number(message.headers.description.match(/MaxRequestBatch of (\d+)/)?.[1] ?? link.maxBatch);
    if (status || --batch === 0) break;
  }
  clearTimeout(lost);
  if (status && status !== 408) {
    link.doubt();
    await sleep(250);
  }
}

// read decodes a summon. For one that cannot be, the subject still says which call to fail.
function read(message) {
  try {
    return { summon: unpack(message.data) };
  } catch (error) {
    const [run, token] = message.subject.split(".").slice(-2);
    return { summon: { run, token }, error: new Failure(`the summon cannot be decoded: ${error.message}`, { final: true }) };
  }
}
