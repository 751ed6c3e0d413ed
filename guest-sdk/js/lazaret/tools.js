// Calls to the operator's tools. Needs `tool:NAME`, and the tool's `effect:read` or `effect:write`.

import { attempt, use } from "./host.js";

const host = use("tools");

/** @type {() => import("./model.js").Offer[]} The tools that this run may call. */
export const offers = () => host().offers();

/**
 * Starts a call, so that several can run at once.
 * @param {string} name
 * @param {string} json The arguments, as a model writes them.
 * @returns {{wait(): any}}
 */
export function start(name, json) {
  const underway = new (host().Call)(name, json);
  return { wait: () => JSON.parse(attempt(() => underway.wait())) };
}

/** @type {(name: string, input: object) => any} Calls a tool and waits for its result. */
export const call = (name, input) => start(name, JSON.stringify(input)).wait();
