// Files in the operator's folders. Needs `files:NAME:read`, or `files:NAME:write` and `effect:write`.

import { attempt, use } from "./host.js";

const host = use("files");

/** @type {() => {name: string, readable: boolean, writable: boolean}[]} Those that this run may use. */
export const folders = () => host().folders();

/** @type {(folder: string, path?: string) => string[]} The names under `path`. A folder's ends in `/`. */
export const list = (folder, path = "") => attempt(() => host().list(folder, path));

/** @type {(folder: string, path: string) => Uint8Array} A whole file. */
export const read = (folder, path) => attempt(() => host().read(folder, path));

/**
 * Creates or replaces a whole file in one step, with any folders above it.
 * @param {string} folder
 * @param {string} path
 * @param {Uint8Array | string} content
 */
export function write(folder, path, content) {
  attempt(() => host().write(folder, path, typeof content === "string" ? new TextEncoder().encode(content) : content));
}
