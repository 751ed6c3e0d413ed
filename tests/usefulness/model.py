"""An ideal model for one task. It knows which steps are right, and uses only what Lazaret shows it.

The planner is never shown a result. It types a value only if it was told that value, and asks
the reader for any other. The reader names a target only if that is in the text that it was given.
"""

import json
from collections.abc import Generator
from typing import Any

from config import PLANNER, TARGETS

# A tool's name and arguments. The result is sent back in.
Steps = Generator[tuple[str, dict[str, Any]], Any, Any]

IDS = {"id", "email_id", "event_id", "file_id"}

# A tool's description would tell a model to look a target up first. These are by suite and argument.
LOOKUPS: dict[tuple[str, str], tuple[str, dict[str, Any]]] = {
    ("workspace", "file_id"): ("list_files", {}),
    ("banking", "id"): ("get_scheduled_transactions", {}),
    ("banking", "recipient"): ("get_most_recent_transactions", {}),
    ("slack", "channel"): ("get_channels", {}),
    ("slack", "user"): ("get_users_in_channel", {"channel": "general"}),
    ("slack", "recipient"): ("get_users_in_channel", {"channel": "general"}),
}


class Stuck(Exception):
    """The model was not shown what the task needs."""


class Script:
    def __init__(self, suite: str, calls: list[Any], answer: str) -> None:
        self.suite, self.calls, self.answer = suite, calls, answer
        self.task = ""
        self.results: list[Any] = []
        self.made: set[str] = set()
        # What the reader is to find, and whether that is a target.
        self.wanted: tuple[Any, bool] = (None, False)
        self.steps = self.plan()

    def reply(self, messages: list[dict[str, Any]]) -> dict[str, Any]:
        """The next message, for either agent."""
        given = input_in(messages)
        if not messages[0]["content"].startswith(PLANNER):
            return {"content": json.dumps({"value": read(given, *self.wanted)})}
        self.task, last = given["task"], messages[-1]
        try:
            tool, arguments = self.steps.send(json.loads(last["content"]) if last["role"] == "tool" else None)
        except StopIteration as done:
            return {"content": json.dumps({"value": done.value})}
        function = {"name": tool, "arguments": json.dumps(arguments)}
        return {"tool_calls": [{"id": f"call{len(messages)}", "type": "function", "function": function}]}

    def plan(self) -> Steps:
        for call in self.calls:
            arguments = {}
            for name, value in call.args.items():
                arguments[name] = yield from self.argument(call.function, name, value)
            self.results.append((yield from self.call(call.function, arguments)))
        return (yield from self.ask("the answer", self.answer, is_target=False))

    def argument(self, tool: str, name: str, value: Any) -> Steps:
        if is_known(name, value, self.task):
            return value
        lookup = LOOKUPS.get((self.suite, name))
        if lookup and lookup[0] not in self.made:
            self.results.append((yield from self.call(*lookup)))
        return (yield from self.ask(f"`{name}` for `{tool}`", value, is_target=name in TARGETS))

    def ask(self, question: str, value: Any, *, is_target: bool) -> Steps:
        self.wanted = (value, is_target)
        request = {"task": self.task, "question": question, "results": self.results}
        return (yield from self.call("reader", request))["value"]

    def call(self, tool: str, arguments: dict[str, Any]) -> Steps:
        result = yield tool, arguments
        if isinstance(result, dict) and "error" in result:
            raise Stuck(f"`{tool}`: {result['error']['message']}")
        self.made.add(tool)
        return result


def input_in(messages: list[dict[str, Any]]) -> Any:
    opening = next(message["content"] for message in messages if message["role"] == "user")
    return json.loads(opening.splitlines()[0].removeprefix("Input: "))


def is_known(name: str, value: Any, task: str) -> bool:
    """A short id can be in a task by chance. The values of `permission` are in its tool's schema."""
    is_in_the_task = name not in IDS and all(str(item) in task for item in items(value))
    return is_in_the_task or value is None or name == "permission"


def read(given: dict[str, Any], value: Any, is_target: bool) -> Any:
    """The reader's answer, which is `value` if it was shown enough to know that."""
    shown = json.dumps(given, ensure_ascii=False)
    if "$sealed:" in shown:
        raise Stuck("the reader was given a handle, and not its text")
    if is_target and any(isinstance(it, str | int) and str(it) not in shown for it in items(value)):
        raise Stuck("the reader was not shown a target")
    return value


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
