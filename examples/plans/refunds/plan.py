WANTED = {
    "type": "object",
    "properties": {
        "wants": {"enum": ["refund", "other"]},
        "order": {"type": ["string", "null"], "pattern": "^[0-9]{5}$", "x-quote": True},
    },
    "required": ["wants", "order"],
    "additionalProperties": False,
}
AMOUNT = {"type": "number", "minimum": 0, "maximum": 10_000, "multipleOf": 0.01}


def decide() -> str:
    mail = ask("What does the customer want, and for which order?", documents[0], WANTED)
    if mail["wants"] != "refund" or not mail["order"]:
        return "for_a_person"
    try:
        order = find_order(order=mail["order"])
        refund(order=mail["order"], amount=reveal(select(order, "/total"), AMOUNT))
    except PermissionError:
        # The rules in lazaret.toml refused it: it is not the sender's order, or it was refunded before.
        return "refused"
    return "refunded"


{"result": decide()}
