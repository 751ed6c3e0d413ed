// Asks its model, and draws from each source of randomness.

import { agent, t } from "./lazaret/index.js";
import { Request } from "./lazaret/model.js";
import { randomBytes } from "./lazaret/random.js";

export default agent({
  name: "dice",
  version: "1",
  capabilities: ["model:default", "random"],
  output: t.array(t.string()),
  run(mail) {
    const drawn = [randomBytes(8), crypto.getRandomValues(new Uint8Array(8)), crypto.randomUUID(), Math.random()];
    console.log("GUEST TEXT");
    return [new Request().pictures(mail).user(mail).send().text(), ...drawn.map(String)];
  },
});
