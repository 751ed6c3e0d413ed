// Works on handles without reading their text. Needs `text:select`.
//
// Each function takes plain values too. What the run learns of untrusted text is counted in bits, and
// past the agent's `revealed_bits` the run is tainted.

import { attempt, use } from "./host.js";

const host = use("selection");

/** @type {(value: unknown, pointer: string) => any} The part at a JSON pointer. A part of a handle is a new handle. */
export const select = (value, pointer) => JSON.parse(attempt(() => host().select(JSON.stringify(value), pointer)));

/** @type {(value: unknown) => any[]} The items of a list. For a handle, each item is a new handle. */
export const items = (value) => JSON.parse(attempt(() => host().items(JSON.stringify(value))));

/** @type {(value: unknown, schema: object) => any} The value itself, if it fits a JSON Schema whose fields are all closed. */
export const reveal = (value, schema) =>
  JSON.parse(attempt(() => host().reveal(JSON.stringify(value), JSON.stringify(schema))));
