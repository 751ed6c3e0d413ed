"""A Lazaret agent."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from lazaret import Document, Failure, Where, agent

Order = Annotated[str, Where(pattern="^[0-9]{5}$")]


# Each field has few possible values, so a parent can act on it without reading a stranger's text.
@dataclass
class Sorted:
    topic: Literal["refund", "delivery", "other"]
    orders: Annotated[list[Order], Where(maxItems=5)]


@agent(name="my-agent", version="0.1.0", failures=["no_text"])
def sort_mail(mail: Document) -> Sorted:
    """Sorts a customer's mail by topic, and finds its order numbers."""
    text = f"{mail.subject or ''} {mail.text}".lower()
    if not text.strip():
        raise Failure("no_text")
    numbers = dict.fromkeys(re.findall("[0-9]+", text))
    orders = [digits for digits in numbers if len(digits) == 5][:5]
    if "refund" in text:
        return Sorted("refund", orders)
    return Sorted("delivery" if "deliver" in text else "other", orders)
