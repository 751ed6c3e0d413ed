import { Document } from "./document.js";
import { Failure } from "./host.js";
import { object } from "./schema.js";

/** @import { Schema } from "./schema.js" */

/** @typedef {{name: string, bytes: Uint8Array}} File A file exactly as it arrived. */
/** @typedef {{index: number, handle: string}} Sealed A document that can only be passed on. */
/** @typedef {{text: Document, bytes: File, sealed: Sealed}} Forms */

/**
 * @template I, O, R
 * @template {keyof Forms} C
 * @template {boolean} M
 * @typedef {object} Declaration
 * @property {string} name
 * @property {string} version
 * @property {string} [description]
 * @property {string[]} [capabilities]
 * @property {string[]} [failures] The codes that it may throw in a `Failure`.
 * @property {Record<string, number | string>} [limits]
 * @property {C} [content] How it takes a document. The default is `text`.
 * @property {M} [many] Whether it takes a list of documents, in place of exactly one.
 * @property {Schema<I>} [input]
 * @property {Schema<O>} [output] Without one, the operator supplies it.
 * @property {(content: M extends true ? Forms[C][] : Forms[C], input: I) => R | Promise<R>} run
 */

const NEEDS_ONE_DOCUMENT = "needs_one_document";

/** @type {{[C in keyof Forms]: (file: File, index: number) => Forms[C]}} */
const RECEIVE = {
  text: ({ name, bytes }) => new Document({ ...parse(bytes), name }),
  bytes: (file) => file,
  sealed: ({ bytes }, index) => ({ index, handle: parse(bytes) }),
};

/** @param {Uint8Array} bytes */
const parse = (bytes) => JSON.parse(new TextDecoder().decode(bytes));

/**
 * Declares the agent. Make it the default export of `agent.js`.
 * @template I, O
 * @template {NoInfer<O>} const R
 * @template {keyof Forms} [C="text"]
 * @template {boolean} [M=false]
 * @param {Declaration<I, O, R, C, M>} declaration
 */
export function agent({ failures = [], many, input, output, run, ...stated }) {
  const receive = RECEIVE[stated.content ?? "text"];
  return {
    manifest: {
      manifest_version: 1,
      ...stated,
      input_schema: input ?? object({}),
      output_schema: output,
      failure_codes: many ? failures : [...failures, NEEDS_ONE_DOCUMENT],
    },
    /**
     * @param {string} given
     * @param {File[]} files
     */
    async run(given, files) {
      if (!many && files.length !== 1) throw new Failure(NEEDS_ONE_DOCUMENT);
      /** @type {any[]} */
      const documents = files.map((file, index) => receive(file, index));
      return JSON.stringify((await run(many ? documents : documents[0], JSON.parse(given))) ?? null);
    },
  };
}
