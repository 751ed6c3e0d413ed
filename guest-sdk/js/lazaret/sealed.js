// Opens handles. Needs `text:unseal`. A handle can be passed on without this module.

import { attempt, use } from "./host.js";

const host = use("sealed");

/** @type {(handle: string) => any} What a handle stands for. This taints the run. */
export const unseal = (handle) => JSON.parse(attempt(() => host().unseal(handle)));
