// One delivery of a summon, from its claim to its ack.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { VERSION } from "./link.js";
import { pack, unpackReply, Values } from "./values.js";

// FRESH_MS is the age up to which a summon may start without a claim.
export const FRESH_MS = 2000;

// Failure is an error with a kind. With `final`, the call is not retried.
export class Failure extends Error {
  constructor(message, { kind = "failed", final = false } = {}) {
    super(message);
    Object.assign(this, { kind, final });
  }
}

export class Delivery {
  #link;
  #message;
  #summon;
  #holder = randomUUID();
  #reconnects;
  #heard = performance.now(); // the last answer from JetStream or a coordinator
  #again = false; // another worker may have had the call
  #working = false;
  #lost = false; // the call is no longer ours to speak for
  #stop = new AbortController();
  #renewal;
  #over = false;

  constructor(link, message, summon) {
    this.#link = link;
    this.#message = message;
    this.#summon = summon;
    this.#reconnects = link.reconnects;
  }

  // name is how the call's subjects end.
  get name() {
    return `${this.#summon.run}.${this.#summon.token}`;
  }

  async run(handler) {
    this.#renewAfter(this.#link.leaseMs / 3);
    try {
      if (await this.#claim()) await this.#report(await this.#work(handler));
    } finally {
      this.#over = true;
      clearTimeout(this.#renewal);
    }
  }

  // cancel stops the work of a call that the mesh has closed.
  cancel() {
    this.#stop.abort(new Failure("the call was cancelled", { final: true }));
  }

  // renew extends the lease, and asks whether the work should go on.
  async renew() {
    if (this.#over || this.#lost) return;
    const { nc, leaseMs } = this.#link;
    this.#renewAfter(leaseMs / 3);
    if (this.#working && performance.now() - this.#heard > leaseMs) return this.#lose("the mesh is out of reach");

    nc.request(this.#message.reply, "+WPI", { timeout: leaseMs }).then(
      () => (this.#heard = performance.now()),
      () => {}, // silence is judged above
    );
    if (!this.#working) return;
    const reply = await this.#sendOnce({ op: "alive" });
    if (!reply) this.#renewAfter(Math.min(1000, leaseMs / 3));
    else if (reply.verdict === "done") this.cancel();
    else if (reply.verdict === "taken") this.#lose("another worker has the call");
  }

  #renewAfter(ms) {
    clearTimeout(this.#renewal);
    if (!this.#over) this.#renewal = setTimeout(() => this.renew(), ms);
  }

  #lose(why) {
    this.#lost = true;
    this.#stop.abort(new Failure(why));
  }

  // claim tells whether the work may start.
  async #claim() {
    const link = this.#link;
    const tokens = this.#message.reply.split(".");
    const [deliveries, , sequence, stored] = tokens.slice(tokens.length === 9 ? 4 : 6).map(Number);
    if (sequence <= link.sequence) link.doubt();
    link.sequence = sequence;
    const redelivered = deliveries > 1;
    const again = redelivered || this.#summon.resent || stored / 1e6 < link.since || link.unsure;
    const old = link.now() - this.#summon.time / 1000 > FRESH_MS;
    if (!again && !old && !this.#summon.ask && !link.cancelled.has(this.name)) return true;

    const { verdict, retryMs = 0, reason } = await this.#send({ op: "claim", again, redelivered });
    this.#again = again;
    if (verdict === "done" && this.#stop.signal.aborted) return true; // only to report that it has stopped
    if (verdict === "done") this.#ack();
    if (verdict === "taken") this.#message.respond(`-NAK ${JSON.stringify({ delay: retryMs * 1e6 })}`);
    if (verdict === "invalid") throw new Error(`the claim was refused: ${reason}`);
    return verdict === "go";
  }

  // work runs the handler, and returns the keys of the result.
  async #work(handler) {
    const { signal } = this.#stop;
    const { timeoutMs } = this.#summon;
    let clearDeadline = () => {};
    const overdue = new Promise((giveUp) => {
      if (!timeoutMs) return;
      clearDeadline = longTimeout(() => {
        this.#stop.abort(new Failure(`no result after ${timeoutMs} ms`, { kind: "timeout" }));
        setTimeout(giveUp, 1000).unref(); // on a handler that ignores its signal
      }, timeoutMs);
    });
    const values = new Values((write) => this.#part(write));
    this.#working = true;
    try {
      signal.throwIfAborted();
      const result = await Promise.race([handler(this.#call(values)), overdue]);
      signal.throwIfAborted();
      clearDeadline();
      this.#working = false; // from here on, the result outlasts any outage
      return await toResult(result, values);
    } catch (error) {
      return { ...failed(signal.aborted ? signal.reason : error), again: this.#again };
    } finally {
      clearDeadline();
      this.#working = false;
    }
  }

  #call(values) {
    const summon = this.#summon;
    const { run, machine, state, thread, attempt, key, requires = [], refused = "", context = {} } = summon;
    return {
      run, machine, state, thread, attempt, key, requires, refused,
      signal: this.#stop.signal,
      input: async () => (await values.load(summon.input)) ?? "",
      objective: async () => (await values.load(summon.objective)) ?? "",
      field: (name) => values.load(context[name]),
    };
  }

  // report sends the result until it has a verdict.
  async #report(result) {
    if (this.#lost) return;
    let reply = await this.#send(result);
    if (reply.verdict === "invalid") {
      reply = await this.#send(failed(new Failure(reply.reason, { kind: "invalid_output" })));
    }
    if (reply.verdict === "done") this.#ack();
  }

  #ack() {
    if (this.#reconnects === this.#link.reconnects) this.#message.respond("+ACK");
  }

  async #part(write) {
    const reply = await this.#send(write, this.#stop.signal);
    if (reply.verdict === "done") this.cancel();
    if (reply.verdict === "taken") this.#lose("another worker has the call");
    this.#stop.signal.throwIfAborted();
    if (reply.verdict !== "go") throw new Error(`${write.op} ${write.id}: ${reply.reason}`);
    return reply;
  }

  // send repeats a write until its verdict is other than `later`.
  async #send(write, signal) {
    for (;;) {
      const reply = await this.#sendOnce(write);
      if (reply && reply.verdict !== "later") return reply;
      if (this.#link.nc.isClosed()) throw new Error("the connection is closed");
      await sleep(reply?.retryMs ?? 250, undefined, { signal });
    }
  }

  // sendOnce returns the reply to a write, or nothing if none came.
  async #sendOnce(write) {
    const { nc, namespace, agent } = this.#link;
    const body = pack({ v: VERSION, token: this.#summon.token, holder: this.#holder, ...write });
    const subject = `${namespace}.write.${agent}.${this.#summon.run}`;
    const reply = await nc.request(subject, body, { timeout: 2000 }).catch(() => {});
    if (!reply) return;
    this.#heard = performance.now();
    return unpackReply(reply.data);
  }
}

// toResult turns what a handler returned into the keys of a write.
async function toResult(returned, values) {
  const plain = typeof returned === "string" || returned instanceof Uint8Array;
  const { output, data, set, ...unknown } = plain ? { output: returned } : (returned ?? {});
  try {
    if ((!plain && typeof (returned ?? {}) !== "object") || Object.keys(unknown).length > 0) {
      throw new TypeError("a handler returns a string, bytes or { output, data, set }");
    }
    const result = {};
    if (output !== undefined) result.output = await values.store(output);
    if (data !== undefined) result.data = await values.store(data);
    if (set !== undefined) Object.assign(result, { set: {}, structured: true });
    for (const [field, value] of Object.entries(set ?? {})) {
      if (value !== undefined) result.set[field] = await values.store(value);
    }
    return result;
  } catch (error) {
    throw new Failure(error.message, { kind: "invalid_output" });
  }
}

function failed(error) {
  const { kind, final } = error instanceof Failure ? error : { kind: "failed" };
  // 2,048 UTF-16 units are under 8 KiB of UTF-8.
  const message = String(error?.message ?? error).slice(0, 2048).toWellFormed();
  return { error: { kind, message, final } };
}

// longTimeout is setTimeout without its limit of 24 days. It returns a function that clears it.
function longTimeout(fire, ms) {
  const most = 2 ** 31 - 1;
  let timer;
  const wait = (left) => (timer = setTimeout(left > most ? () => wait(left - most) : fire, Math.min(left, most)));
  wait(ms);
  return () => clearTimeout(timer);
}
