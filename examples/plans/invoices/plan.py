from typing import Any

QUOTED = {"type": "number", "x-quote": True}
LINE = {"type": "object", "properties": {"item": {"type": "string"}, "amount": QUOTED}}
INVOICE = {
    "type": "object",
    "properties": {
        "order": {"type": "string", "pattern": "^PO-[0-9]{4}$", "x-quote": True},
        "lines": {"type": "array", "items": {**LINE, "required": ["item", "amount"]}},
        "total": QUOTED,
    },
    "required": ["order", "lines", "total"],
}


def fault(invoice: dict[str, Any], order: dict[str, Any]) -> str:
    """Runs on the real values, in a child that can call nothing."""
    if round(sum(line["amount"] for line in invoice["lines"]) - invoice["total"], 2):
        return "wrong_sum"
    if any(line["item"] not in order["items"] for line in invoice["lines"]):
        return "not_ordered"
    return "over_the_order" if invoice["total"] > order["total"] else "none"


invoice = ask("Copy this invoice's purchase order, lines and total.", documents[0], INVOICE)
order = purchase_order(order=invoice["order"])
found = reveal(
    compute(fault, invoice, order), {"enum": ["none", "wrong_sum", "not_ordered", "over_the_order"]}
)

{"order": invoice["order"], "total": invoice["total"], "fault": found}
