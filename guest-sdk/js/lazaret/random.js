// Unpredictable bytes. Needs `random`, which also makes `crypto`'s random functions work.

import { use } from "./host.js";

const host = use("random");

/** @type {(count: number) => Uint8Array} Bytes from the host's generator. A run may take 1 MiB. */
export const randomBytes = (count) => host().bytes(count);
