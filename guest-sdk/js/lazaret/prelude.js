// Runs before the agent's own code, so that none of it keeps a source of randomness that repeats.

import { bindings, linked } from "./host.js";

/** @type {(count: number, caller: string) => Uint8Array} */
const unpredictable = (count, caller) => bindings("random", caller).bytes(count);

/** @param {ArrayBufferView} view */
function getRandomValues(view) {
  const bytes = unpredictable(view.byteLength, "crypto.getRandomValues");
  new Uint8Array(view.buffer, view.byteOffset, view.byteLength).set(bytes);
  return view;
}

function randomUUID() {
  const bytes = unpredictable(16, "crypto.randomUUID");
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  const digits = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return digits.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

Object.assign(Object.getPrototypeOf(crypto), { getRandomValues, randomUUID });

// A linear congruential generator. With `random` it is seeded anew in each run.
const [multiplier, increment, unused] = ["6364136223846793005", "1442695040888963407", "11"].map(BigInt);
let state = increment;
Math.random = () => {
  state = BigInt.asUintN(64, state * multiplier + increment);
  return Number(state >> unused) / 2 ** 53;
};

export function seed() {
  if (linked.random) state = new BigUint64Array(unpredictable(8, "Math.random").buffer)[0];
}

globalThis.fetch = async () => {
  throw new TypeError("an agent has no network; ask the operator for a tool");
};
