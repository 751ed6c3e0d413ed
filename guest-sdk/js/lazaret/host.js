// The way to the host's imports.

/** Each interface, with how its capability starts. */
export const CAPABILITIES = {
  model: "model:",
  tools: "tool:",
  files: "files:",
  children: "agent:delegate",
  sealed: "text:unseal",
  selection: "text:select",
  log: "log",
  clock: "clock",
  random: "random",
};

/** @typedef {keyof typeof CAPABILITIES} Name */

/** @type {Set<string>} */
export const used = new Set();

/** @type {Record<string, any>} */
export const linked = {};

/** Why an agent gave no answer. Only its code leaves the sandbox. */
export class Failure extends Error {
  /**
   * @param {string} code One of the agent's `failures`, or an import's own.
   * @param {string} [message]
   */
  constructor(code, message = code) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {Name} name
 * @param {string} caller
 */
export function bindings(name, caller) {
  if (linked[name]) return linked[name];
  const capability = CAPABILITIES[name].replace(/:$/, ":NAME");
  throw new Error(`${caller} needs the capability \`${capability}\`, and works only while the agent runs`);
}

/**
 * Tells the build that the agent needs an import.
 * @param {Name} name
 */
export function use(name) {
  used.add(name);
  return () => bindings(name, `lazaret/${name}.js`);
}

/**
 * Calls a function of the host that can give a `failure`.
 * @template T
 * @param {() => T} call
 */
export function attempt(call) {
  try {
    return call();
  } catch (error) {
    const { payload } = /** @type {{payload?: {code: string, message: string}}} */ (error);
    throw payload ? new Failure(payload.code, payload.message) : error;
  }
}
