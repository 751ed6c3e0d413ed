import re


def order_number(mail: dict[str, str]) -> str | None:
    found = re.search(r"\b[0-9]{5}\b", mail["text"])
    return found.group() if found else None


# The plan holds only a handle to the mail. `compute` runs a function on the text, and gives another handle.
number = reveal(compute(order_number, documents[0]), {"type": ["string", "null"], "pattern": "^[0-9]{5}$"})
is_late = False
if number:
    order = find_order(order=number)
    is_late = reveal(select(order, "/late"), {"type": "boolean"})
    if is_late:
        notify(text=f"Order {number} is late: {select(order, '/note')}")

{"order": number, "late": is_late}
