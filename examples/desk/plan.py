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
    # The first document is the new mail. Any others are the earlier mails of its thread.
    mail = ask("What does the customer want now, and for which order?", documents, WANTED)
    if mail["wants"] != "refund" or not mail["order"]:
        return "for_a_person"
    try:
        order = find_order(order=mail["order"])
        payment = refund(order=mail["order"], amount=reveal(select(order, "/total"), AMOUNT))
    except PermissionError:
        return "refused"
    # An approver may have changed the amount, so the reply states what the shop says that it paid.
    paid = reveal(select(payment, "/amount"), AMOUNT)
    reply(text=f"Hello,\n\nwe have refunded {paid:.2f} euros for order {mail['order']}.\n\nYour shop")
    return "refunded"


{"result": decide()}
