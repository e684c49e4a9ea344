// Serves the agent "shared" with four slots, and notes each input as its call begins.
import { appendFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { connect } from "@nats-io/transport-node";
import { serve } from "./stagebell/worker.js";

async function note(call) {
  appendFileSync(new URL("began", import.meta.url), `${await call.input()}\n`);
  await setTimeout(10);
  return { output: "" };
}

const nc = await connect({ servers: process.env.NATS_URL });
await serve(nc, "shared", note, { slots: 4, ready: () => console.error("serving shared") });
