import re
from dataclasses import dataclass

from lazaret import Document, Failure, agent, tools


@dataclass
class Order:
    shipped: bool


@agent(version="0.1.0", capabilities=["tool:find_order", "effect:read"], failures=["no_order"])
def order_status(mail: Document) -> Order:
    """Says whether the order in a mail has been shipped."""
    found = re.search(r"\b[0-9]{5}\b", mail.text)
    if not found:
        raise Failure("no_order")
    return tools.call("find_order", {"order": found[0]}, Order)
