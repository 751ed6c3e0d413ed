"""Uses each import but `random`, and the standard library. Its input says which part."""

import json
import os
import random
import secrets
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from lazaret import Document, Failure, agent, children, clock, files, log, model, sealed, selection, tools


@dataclass
class Mood:
    mood: Literal["calm", "angry"]


def refusal(attempt: Callable[[], object]) -> str:
    try:
        attempt()
    except Failure as failure:
        return failure.code
    except OSError as error:
        return "random" if "`random`" in str(error) else "refused"
    return "allowed"


def use_model(mail: Document) -> list[object]:
    request = model.Request().instruct("Look it up.").user(mail).offer(tools.offers()[0])
    reply = request.send()
    request.reply(reply).tool_result(reply.tool_calls[0], "late")
    return [reply.tool_calls[0].name, request.answer(Mood).mood]


def use_tools(_: Document) -> list[object]:
    return [tools.call("orders", {"id": 1}, str), refusal(lambda: tools.call("orders", {"id": 2}, str))]


def use_files(_: Document) -> list[object]:
    files.write("notes", "out/b.txt", files.read("notes", "a.txt"))
    return [files.folders()[0].name, files.names("notes"), refusal(lambda: files.read("notes", "gone"))]


def use_children(_: Document) -> list[object]:
    child = children.Child("worker", input={})
    children.check(child)
    idle = children.background(child)
    idle.cancel()
    running = children.spawn(child)
    return [
        children.offers()[0].name,
        children.call(child, bool),
        children.call_all([child, child], bool),
        [running.join(bool), running.poll(bool)],
        [branch.output for branch in children.branches([child, child], bool)],
        children.speculate([child], child, bool).winner,
        children.denials(),
    ]


def use_the_rest(_: Document) -> list[object]:
    log.write("logged")
    return [clock.now().year > 2000, refusal(lambda: sealed.unseal("$sealed:0", str))]


def use_selection(_: Document) -> list[object]:
    rows = selection.items(selection.select({"rows": [True, False]}, "/rows"))
    follow_up = children.Child("worker", follow_up="And?", follows=0)
    return [
        [selection.reveal(row, {"type": "boolean"}) for row in rows],
        refusal(lambda: selection.select(rows[0], "/gone")),
        refusal(lambda: children.call(follow_up, bool)),
    ]


def use_the_library(_: Document) -> list[object]:
    import decimal

    print("printed")
    time.sleep(3600)
    return [
        datetime.now().year,
        str(decimal.Decimal("0.1") * 3),
        0 <= random.random() < 1,
        refusal(Path("/etc/hostname").read_text),
        refusal(lambda: os.urandom(1)),
        refusal(lambda: secrets.token_hex() + str(uuid.uuid4())),
    ]


def crash(_: Document) -> list[object]:
    raise ValueError("GUEST TEXT")


@agent(
    version="1",
    capabilities=[
        *("model:default", "tool:orders", "effect:read", "effect:write", "files:notes:read"),
        *("files:notes:write", "agent:delegate", "agent:worker", "text:unseal", "log", "clock"),
        "text:select",
    ],
)
def tour(part: str, mail: Document) -> str:
    return json.dumps(globals()[part](mail), separators=(",", ":"))
