// MessagePack, and the three forms of a value.
import { randomUUID } from "node:crypto";
import { decode, encode } from "@msgpack/msgpack";

const PART = 512 * 1024;
const INLINE = 64 * 1024; // for all the values of one result together

// pack encodes what JSON could, and also BigInts and bytes.
export function pack(value) {
  return encode(toWire(value), { useBigInt64: true, ignoreUndefined: true, maxDepth: 128 });
}

// unpack gives an integer as a number if that is exact, and else as a BigInt.
export function unpack(bytes) {
  // Strings come raw because the library would drop a byte order mark from a long one.
  return fromWire(decode(bytes, { useBigInt64: true, rawStrings: true }));
}

// unpackReply is for the reply to a write, which may hold bytes.
export const unpackReply = decode;

function toWire(value) {
  if (value instanceof Uint8Array) return value;
  if (value?.toJSON) return toWire(value.toJSON()); // a Date would become an extension type
  if (Number.isSafeInteger(value) && Math.abs(value) >= 2 ** 31) return BigInt(value); // or it would go as a float
  if (typeof value === "bigint" && value !== BigInt.asIntN(64, value)) {
    throw new RangeError(`${value} does not fit a 64-bit integer`);
  }
  if (value instanceof Map || value instanceof Set) throw new TypeError("give an object or an array, not a Map or a Set");
  return mapItems(value, toWire);
}

function fromWire(value) {
  if (value instanceof Uint8Array) return Buffer.from(value).toString();
  if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) return Number(value);
  return mapItems(value, fromWire);
}

function mapItems(value, convert) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map(convert);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, convert(item)]));
}

// Values reads and stores the values of one call. `part` sends a get or a put, and returns the reply.
export class Values {
  #part;
  #room = INLINE;

  constructor(part) {
    this.#part = part;
  }

  // load returns what a value of the summon stands for. A blob is a Buffer.
  async load(value) {
    if (value?.log) return this.#loadLog(value.log);
    if (!value?.ref) return value?.v;
    const bytes = await this.#get(value.ref);
    if (value.ref.format === "blob") return bytes;
    return value.ref.format === "packed" ? unpack(bytes) : bytes.toString();
  }

  // store returns a value for the result.
  async store(value) {
    const plain = typeof value === "string" || value instanceof Uint8Array;
    const bytes = plain ? Buffer.from(value) : pack(value);
    if (bytes.length <= this.#room) {
      this.#room -= bytes.length;
      return { v: value };
    }
    const id = "u" + randomUUID().replaceAll("-", "");
    for (let part = 0; part * PART < bytes.length; part++) {
      await this.#part({ op: "put", id, part, bytes: bytes.subarray(part * PART, (part + 1) * PART) });
    }
    return { ref: { id, size: bytes.length, format: plain ? undefined : "packed" } };
  }

  async #get({ id, size = 0 }) {
    const parts = [];
    for (let part = 0; part * PART < size; part++) {
      parts.push((await this.#part({ op: "get", id, part })).bytes);
    }
    return Buffer.concat(parts);
  }

  async #loadLog(newest) {
    const tails = [];
    for (let log = newest; log; log = log.prev && unpack(await this.#get(log.prev))) {
      tails.push(log.tail ?? []);
    }
    const items = tails.reverse().flat();
    return newest.merge ? Object.fromEntries(items.flatMap(Object.entries)) : items;
  }
}
