// What `lazaret build` hands to jco. It runs at build time, and its memory is kept.

import * as children from "lazaret:agent/children@0.1.0";
import * as clock from "lazaret:agent/clock@0.1.0";
import * as files from "lazaret:agent/files@0.1.0";
import * as log from "lazaret:agent/log@0.1.0";
import * as model from "lazaret:agent/model@0.1.0";
import * as random from "lazaret:agent/random@0.1.0";
import * as sealed from "lazaret:agent/sealed@0.1.0";
import * as selection from "lazaret:agent/selection@0.1.0";
import * as tools from "lazaret:agent/tools@0.1.0";

import { CAPABILITIES, Failure, linked, used } from "./host.js";
import { seed } from "./prelude.js";

import declared from "../agent.js";

/** @type {Record<string, unknown>} */
const interfaces = { children, clock, files, log, model, random, sealed, selection, tools };

if (!declared?.manifest) throw new TypeError("agent.js has no agent; write `export default agent({...})`");

const asked = Object.entries(CAPABILITIES).filter(([, start]) =>
  declared.manifest.capabilities?.some((capability) => capability.startsWith(start)),
);
const imports = [...new Set([...used, ...asked.map(([name]) => name)])];
console.log(`\nlazaret:agent ${JSON.stringify({ manifest: declared.manifest, imports })}`);

export const agent = {
  /** @type {typeof declared.run} */
  async run(input, documents) {
    imports.forEach((name) => (linked[name] = interfaces[name]));
    seed();
    try {
      return await declared.run(input, documents);
    } catch (error) {
      if (error instanceof Failure) throw error.code;
      // The bindings read `payload` for the error's code. This way the engine shows the error, and traps.
      throw {
        get payload() {
          throw error;
        },
      };
    }
  },
};
