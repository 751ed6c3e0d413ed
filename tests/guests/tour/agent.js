// Uses each import but `random`, and the standard library. Its input says which part.

import * as children from "./lazaret/children.js";
import { now } from "./lazaret/clock.js";
import * as files from "./lazaret/files.js";
import { Failure, agent, t } from "./lazaret/index.js";
import * as log from "./lazaret/log.js";
import { Request } from "./lazaret/model.js";
import { unseal } from "./lazaret/sealed.js";
import { items, reveal, select } from "./lazaret/selection.js";
import * as tools from "./lazaret/tools.js";

async function refusal(attempt) {
  try {
    await attempt();
    return "allowed";
  } catch (error) {
    if (error instanceof Failure) return error.code;
    return error.message.includes("`random`") ? "random" : "refused";
  }
}

const parts = {
  use_model(mail) {
    const request = new Request().instruct("Look it up.").user(mail).offer(tools.offers()[0]);
    const reply = request.send();
    const [call] = reply.toolCalls();
    request.reply(reply).toolResult(call, "late");
    return [call.name, request.answer(t.object({ mood: t.oneOf("calm", "angry") })).mood];
  },

  use_tools: () => [tools.call("orders", { id: 1 }), refusal(() => tools.call("orders", { id: 2 }))],

  use_files() {
    files.write("notes", "out/b.txt", files.read("notes", "a.txt"));
    return [files.folders()[0].name, files.list("notes"), refusal(() => files.read("notes", "gone"))];
  },

  use_children() {
    const child = { agent: "worker", input: {} };
    children.check(child);
    children.background(child).cancel();
    const running = children.spawn(child);
    return [
      children.offers()[0].name,
      children.call(child),
      children.callAll([child, child]),
      [running.join(), running.poll()],
      children.branches([child, child]).map((branch) => branch.output),
      children.speculate([child], child).winner,
      children.denials(),
    ];
  },

  use_the_rest() {
    log.write("logged");
    return [now().getFullYear() > 2000, refusal(() => unseal("$sealed:0"))];
  },

  use_selection() {
    const rows = items(select({ rows: [true, false] }, "/rows"));
    return [
      rows.map((row) => reveal(row, { type: "boolean" })),
      refusal(() => select(rows[0], "/gone")),
      refusal(() => children.call({ agent: "worker", follow_up: "And?", follows: 0 })),
    ];
  },

  async use_the_library() {
    console.log("printed");
    await new Promise((wake) => setTimeout(wake, 3_600_000));
    return [
      new Date().getFullYear(),
      (0.1 * 3).toFixed(1),
      Math.random() !== Math.random(),
      refusal(() => fetch("/")),
      refusal(() => crypto.getRandomValues(new Uint8Array(1))),
      refusal(() => crypto.randomUUID()),
    ];
  },

  crash() {
    throw new RangeError("GUEST TEXT");
  },
};

export default agent({
  name: "tour",
  version: "1",
  capabilities: [
    ...["model:default", "tool:orders", "effect:read", "effect:write", "files:notes:read"],
    ...["files:notes:write", "agent:delegate", "agent:worker", "text:unseal", "log", "clock"],
    "text:select",
  ],
  input: t.string(),
  output: t.string(),
  run: async (mail, part) => JSON.stringify(await Promise.all(await parts[part](mail))),
});
