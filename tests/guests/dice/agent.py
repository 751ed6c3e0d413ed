"""Asks its model, and draws from each source of randomness."""

import os
import random
import uuid

from lazaret import Document, agent
from lazaret.model import Request
from lazaret.random import random_bytes


@agent(version="1", capabilities=["model:default", "random"])
def dice(mail: Document) -> list[str]:
    drawn = [random_bytes(8).hex(), os.urandom(8).hex(), str(uuid.uuid4()), str(random.random())]
    drawn.append(str(random.Random().random()))
    print("GUEST TEXT")
    return [Request().pictures(mail).user(mail).send().text, *drawn]
