// The time of day. Needs `clock`. Every other clock inside an agent starts at zero.

import { use } from "./host.js";

const host = use("clock");

/** @type {() => Date} */
export const now = () => new Date(Number(host().now()));
