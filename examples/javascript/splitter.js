// Serves the agent of bill.yaml.
import { connect } from "@nats-io/transport-node";
import { Failure, serve } from "./stagebell/worker.js";

async function split(call) {
  const names = (await call.input()).split(",").map((name) => name.trim()).filter(Boolean);
  if (names.length === 0) throw new Failure("name at least one person", { final: true });

  const cents = BigInt(await call.field("cents"));
  const people = BigInt(names.length);
  const each = cents / people;
  return { output: `${names.join(" and ")} pay ${each} each`, set: { each, over: cents % people } };
}

const nc = await connect({ servers: process.env.NATS_URL, maxReconnectAttempts: -1, reconnectTimeWait: 250 });
const stop = new AbortController();
for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => stop.abort());

await serve(nc, "splitter", split, { signal: stop.signal, ready: () => console.error("serving splitter") });
await nc.drain();
