// Serves the agent `probe`. The calling state's name chooses what it does.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "@nats-io/transport-node";
import { Failure, serve } from "./stagebell/worker.js";

const states = {
  async numbers(call) {
    const id = await call.field("id");
    return { set: { next: id + 1n, all: [id, -(2n ** 63n), 2n ** 63n - 1n, 2 ** 40, 0, 0.5] } };
  },
  async large(call) {
    const [text, file, rows] = await Promise.all([call.input(), call.field("file"), call.field("rows")]);
    return { output: text + text, set: { copy: file.reverse(), reversed: rows.reverse() } };
  },
  async grow(call) {
    const rows = (await call.field("rows")) ?? [];
    if (rows.some((row, i) => parseInt(row) !== i)) throw new Error("the rows are out of order");
    return { set: { rows: [String(rows.length).padEnd(3000)] } };
  },
  async fail(call) {
    if (call.attempt === 1) throw new Error("try again");
    throw new Failure(`no luck in attempt ${call.attempt}`, { final: true });
  },
  overflow: () => ({ data: 2n ** 63n }),
  async slow(call) {
    await sleep(Number(await call.input()), undefined, { signal: call.signal });
    return "rested";
  },
  async wait(call) {
    await once(call.signal, "abort");
    console.log(`stopped: ${call.signal.reason.message}`);
  },
  deaf: () => new Promise(() => {}),
  echo: (call) => call.input(),
};

const nc = await connect({ servers: process.env.NATS_URL });
const handler = (call) => {
  console.log(`began ${call.state}`);
  return states[call.state](call);
};
await serve(nc, "probe", handler, { ready: () => console.log("serving") });
