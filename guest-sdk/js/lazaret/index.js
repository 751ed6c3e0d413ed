// Write a Lazaret agent as one typed function.
//
// Each import of the host is a module in this folder: model, tools, files, children, sealed,
// selection, log, clock and random. Importing one needs its capability in the agent's declaration.

export { agent } from "./agent.js";
export { Document } from "./document.js";
export { Failure } from "./host.js";
export * as t from "./schema.js";
