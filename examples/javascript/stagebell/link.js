// The hello, and what a worker knows of the mesh from it.
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

export const VERSION = 1;

const worker = `js-${randomUUID()}`;

export class Link {
  leaseMs;
  since; // when the agent's consumer was made, in milliseconds
  domain; // JetStream's, if it has one
  maxBatch = Infinity; // until the server names a limit
  reconnects = 0;
  unsure = true; // there has been no welcome since the last sign of trouble
  sequence = 0; // the consumer's, as of the last summon
  cancelled = new Set(); // lately: a cancel can overtake its summon
  #skew = 0;
  #wake = new AbortController();

  constructor(nc, namespace, agent) {
    Object.assign(this, { nc, namespace, agent: agent.replaceAll(".", "=") });
  }

  // now is the mesh's clock, in milliseconds.
  now() {
    return performance.now() + this.#skew;
  }

  // pullSubject goes through JetStream's domain from outside it, since a leaf link bars the plain subject.
  pullSubject() {
    const api = this.domain && this.domain !== this.nc.info?.domain ? `$JS.${this.domain}.API` : "$JS.API";
    return `${api}.CONSUMER.MSG.NEXT.${this.namespace}_SUMMONS.${this.agent}`;
  }

  // doubt has summons claimed until the next welcome, and asks for one at once.
  doubt() {
    this.unsure = true;
    this.#wake.abort();
  }

  // greet says hello until the signal, and then goodbye. `load` gives the slots and how many are in use.
  async greet(load, welcomed, signal) {
    const subject = `${this.namespace}.worker.${this.agent}`;
    const hello = (more) => JSON.stringify({ worker, host: hostname(), ...load(), ...more });
    const wake = () => this.#wake.abort();
    signal.addEventListener("abort", wake);
    let refused;
    while (!signal.aborted && !this.nc.isClosed()) {
      this.#wake = new AbortController();
      const reply = await this.nc.request(subject, hello(), { timeout: 2000 }).catch(() => {});
      const welcome = reply?.json();
      if (welcome?.v > VERSION) throw new Error(`the mesh speaks protocol ${welcome.v}, and this worker ${VERSION}`);
      if (welcome?.refused && welcome.refused !== refused) console.error(`agent ${this.agent} has no queue: ${welcome.refused}`);
      refused = welcome?.refused;
      if (welcome?.leaseMs) {
        this.leaseMs = welcome.leaseMs;
        this.domain = welcome.domain;
        this.since = Date.parse(welcome.since) + 1; // rounded up
        this.#skew = Date.parse(welcome.now) - performance.now();
        this.unsure = this.#wake.signal.aborted; // a welcome from before the trouble settles nothing
        welcomed();
      }
      await sleep(welcome?.leaseMs / 3 || 250, undefined, { signal: this.#wake.signal }).catch(() => {});
    }
    if (!this.nc.isClosed()) this.nc.publish(subject, hello({ leaving: true }));
  }
}
