// Lines for the operator. Needs `log`.

import { use } from "./host.js";

const host = use("log");

/** @type {(line: unknown) => void} Writes one line. A run may write 1,000 lines and 64 KiB. */
export const write = (line) => host().write(String(line));
