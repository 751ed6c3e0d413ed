// Hands work to other agents. Needs `agent:delegate`, and `agent:NAME` for each.
//
// A start that leaves the scope or passes a bound does not return: it ends this run.

import { Failure, attempt, use } from "./host.js";

/** @import { Notice } from "./document.js" */

/**
 * A request for one child. Whatever it asks for, it gets no more than this run has.
 * @typedef {object} Child
 * @property {string} agent
 * @property {unknown} [input]
 * @property {string[]} [allow]
 * @property {string[]} [accounts]
 * @property {string[]} [classifications]
 * @property {(import("./agent.js").Sealed | number)[]} [documents]
 * @property {Record<string, number | string>} [limits]
 * @property {number} [weight]
 * @property {unknown} [assumptions]
 * @property {string} [tool_call]
 * @property {string} [follow_up] A further question for a prompt agent that has answered, in place of an input.
 * @property {string | number} [follows] Which of its runs is asked: a run id, or a place among them from 0. The default is the latest.
 */

/**
 * What came of one branch or alternative. Of alternatives, only the winner has an `output`.
 * @typedef {object} Branch
 * @property {string} name
 * @property {string} run
 * @property {string} status
 * @property {Record<string, number>} spend
 * @property {any} [output]
 * @property {Notice} [error]
 * @property {string} [assumptions_sha256]
 * @property {string} [verdict]
 */

/** @typedef {{id: string, poll(): any, join(): any, cancel(): void}} Running */
/** @typedef {{tag: "ok", val: string} | {tag: "err", val: Notice}} Result */

const host = use("children");

/** @param {Child} child */
const request = (child) =>
  JSON.stringify({ ...child, documents: child.documents?.map((it) => (typeof it === "number" ? it : it.handle)) });

/** @param {Result} result */
const settled = (result) => (result.tag === "ok" ? JSON.parse(result.val) : new Failure(result.val.code, result.val.message));

/** @param {Result} result */
function unwrap(result) {
  if (result.tag === "err") throw settled(result);
  return settled(result);
}

/** @type {(inner: any) => Running} */
const running = (inner) => ({
  id: inner.id(),
  poll() {
    const result = inner.poll();
    return result && unwrap(result);
  },
  join: () => JSON.parse(attempt(() => inner.join())),
  cancel: () => inner.cancel(),
});

/** @type {() => import("./model.js").Offer[]} The agents that this run may start. */
export const offers = () => host().offers();

/** @type {(child: Child) => any} Runs one child. If it gives no answer, this run ends, unless it is optional. */
export const call = (child) => unwrap(host().call([request(child)])[0]);

/** @type {(children: Child[]) => any[]} Runs several at once. Each gives its output, or a `Failure`. */
export const callAll = (children) => host().call(children.map(request)).map(settled);

/** @type {(child: Child) => void} Fails as `call` would if the input does not fit, and starts nothing. */
export const check = (child) => attempt(() => host().check(request(child)));

/** @type {(child: Child) => Running} This run ends only after the child, and fails if it fails. */
export const spawn = (child) => running(host().spawn(request(child)));

/** @type {(child: Child) => Running} The child is cancelled if this run ends first. */
export const background = (child) => running(host().background(request(child)));

/**
 * Runs children at once, each on its own part of the budget. The result gets a caveat if one fails,
 * or if outputs differ at a JSON pointer in `agree`.
 * @type {(children: Child[], agree?: string[]) => Branch[]}
 */
export const branches = (children, agree = []) => JSON.parse(host().branches(children.map(request), agree));

/**
 * Races one to eight alternatives, and promotes the first that `verifier` answers with `true`.
 * @type {(all: Child[], verifier: Child, verifierMs?: number) => {winner: number | null, alternatives: Branch[]}}
 */
export const speculate = (alternatives, verifier, verifierMs) =>
  JSON.parse(host().speculate(alternatives.map(request), request(verifier), verifierMs));

/** @type {() => {run: string, tool: string}[]} Takes what background children were denied. */
export const denials = () => host().denials();
