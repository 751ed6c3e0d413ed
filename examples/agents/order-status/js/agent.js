import { Failure, agent, t } from "./lazaret/index.js";
import { call } from "./lazaret/tools.js";

export default agent({
  name: "order-status",
  version: "0.1.0",
  description: "Says whether the order in a mail has been shipped.",
  capabilities: ["tool:find_order", "effect:read"],
  failures: ["no_order"],
  output: t.object({ shipped: t.boolean() }),
  run(mail) {
    const found = mail.text.match(/\b[0-9]{5}\b/);
    if (!found) throw new Failure("no_order");
    const order = call("find_order", { order: found[0] });
    return { shipped: order.shipped };
  },
});
