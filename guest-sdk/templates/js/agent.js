import { Failure, agent, t } from "./lazaret/index.js";

export default agent({
  name: "my-agent",
  version: "0.1.0",
  description: "Sorts a customer's mail by topic, and finds its order numbers.",
  failures: ["no_text"],
  // Each field has few possible values, so a parent can act on it without reading a stranger's text.
  output: t.object({
    topic: t.oneOf("refund", "delivery", "other"),
    orders: t.array(t.string({ pattern: "^[0-9]{5}$" }), { maxItems: 5 }),
  }),

  run(mail) {
    const text = `${mail.subject ?? ""} ${mail.text}`.toLowerCase();
    if (!text.trim()) throw new Failure("no_text");
    const numbers = [...new Set(text.match(/[0-9]+/g))];
    const orders = numbers.filter((digits) => digits.length === 5).slice(0, 5);
    if (text.includes("refund")) return { topic: "refund", orders };
    return { topic: text.includes("deliver") ? "delivery" : "other", orders };
  },
});
