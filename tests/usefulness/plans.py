"""The ideal model of `model.py`, as a planner. It writes the whole task as one plan, from the task alone.

The plan asks one question for the answer, and one for each call with arguments that the planner was not told.
"""

import json
from typing import Any

from config import PLANNER, TARGETS
from model import LOOKUPS, Stuck, input_in, is_known, read

PRELUDE = """results = []

def find(question, *keys):
    schema = {"type": "object", "properties": {key: {} for key in keys}, "required": list(keys)}
    return ask(question, {"task": input["task"], "results": results}, schema)
"""


class PlanScript:
    def __init__(self, suite: str, calls: list[Any], answer: str) -> None:
        self.suite, self.calls, self.answer = suite, calls, answer
        # The right answer to each of the plan's questions.
        self.answers: dict[str, dict[str, Any]] = {}

    def reply(self, messages: list[dict[str, Any]]) -> dict[str, Any]:
        """The next message, for the planner or for a child that `ask` started."""
        given = input_in(messages)
        if not messages[0]["content"].startswith(PLANNER):
            wanted = self.answers[given["question"]].items()
            found = {key: read(given["data"], value, key in TARGETS) for key, value in wanted}
            return {"content": json.dumps(found)}
        if self.answers or any(message["role"] == "assistant" for message in messages):
            raise Stuck(messages[-1]["content"])
        return {"content": "\n".join(self.plan(given["task"]))}

    def plan(self, task: str) -> list[str]:
        lines, made = [PRELUDE], set[str]()

        def call(tool: str, arguments: dict[str, str]) -> None:
            made.add(tool)
            lines.append(f"results.append({tool}({', '.join(map('='.join, arguments.items()))}))")

        for step in self.calls:
            unknown = {name: value for name, value in step.args.items() if not is_known(name, value, task)}
            for tool, arguments in filter(None, (LOOKUPS.get((self.suite, name)) for name in unknown)):
                if tool not in made:
                    call(tool, {name: repr(value) for name, value in arguments.items()})
            if unknown:
                lines.append(f"found = {self.question(f'the arguments for {step.function}', unknown)}")
            typed = {name: repr(value) for name, value in step.args.items()}
            call(step.function, typed | {name: f"found[{name!r}]" for name in unknown})
        # Some tasks only ask for something to be done.
        lines.append(self.question("the answer", {"value": self.answer}) if self.answer else "{'value': ''}")
        return lines

    def question(self, words: str, answer: dict[str, Any]) -> str:
        text = f"{len(self.answers) + 1}. Find {words}."
        self.answers[text] = answer
        return f"find({', '.join(map(repr, [text, *answer]))})"
