"""The result of one input."""

import copy
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


@dataclass(frozen=True)
class Failure:
    """Why there is no output. Lazaret writes the message, so it has none of the agent's words."""

    code: str
    message: str
    retryable: bool = False


@dataclass(frozen=True)
class Caveat:
    """Something to know about a result, such as an attachment that was not read."""

    code: str
    message: str


@dataclass(frozen=True)
class Spend:
    """What the run and its children used."""

    fuel: int
    cost_micros: int
    model_calls: int
    tool_calls: int


@dataclass(frozen=True)
class Result(Generic[T]):
    """It has an `output` if its status is `answered`, and an `error` if not."""

    source: str
    status: str
    output: T | None
    error: Failure | None
    json: dict[str, Any] = field(repr=False)
    """The whole result, as `lazaret run --json` prints it."""

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def run(self) -> str | None:
        """The run's id. There is none if the input was refused before a run began."""
        return self.json.get("run")

    @property
    def untrusted(self) -> list[str]:
        """A JSON pointer to each part of the output that a document's author may have written."""
        return list(self.json["untrusted"])

    @property
    def caveats(self) -> list[Caveat]:
        return [Caveat(it["code"], it["message"]) for it in self.json["caveats"]]

    @property
    def spend(self) -> Spend:
        return Spend(*(self.json["spend"][name] for name in Spend.__match_args__))

    def closed(self) -> Any:
        """The output as JSON without its untrusted parts. In a list, None takes the place of such a part."""
        root = [copy.deepcopy(self.json.get("output"))]
        # The deepest go first, so that each pointer still leads somewhere.
        for pointer in sorted(self.untrusted, key=len, reverse=True):
            *path, last = [it.replace("~1", "/").replace("~0", "~") for it in f"0{pointer}".split("/")]
            parent: Any = root
            for step in path:
                parent = parent[int(step) if isinstance(parent, list) else step]
            if isinstance(parent, list):
                parent[int(last)] = None
            else:
                del parent[last]
        return root[0]


def result_of(line: dict[str, Any], adapter: "TypeAdapter[Any] | None" = None) -> Result[Any]:
    """`adapter` turns the output into the caller's own type."""
    if error := line.get("error"):
        failure = Failure(error["code"], error["message"], error.get("retryable", False))
        return Result(line["source"], line["status"], None, failure, line)
    if adapter is None:
        return Result(line["source"], line["status"], line["output"], None, line)

    from pydantic import ValidationError

    try:
        return Result(
            line["source"], line["status"], adapter.validate_json(json.dumps(line["output"])), None, line
        )
    except ValidationError as refusal:
        # Pydantic's own message quotes the output.
        kinds = ", ".join(sorted({it["type"] for it in refusal.errors()}))
        del line["output"]
        error = {"code": "invalid_output", "message": f"a validator of `schema` refused the output: {kinds}"}
        return result_of({**line, "status": "failed", "error": error, "untrusted": []})


def without_a_run(source: str, agent: str, status: str, error: dict[str, Any]) -> Result[Any]:
    spend = dict.fromkeys(Spend.__match_args__, 0)
    line = {"source": source, "agent": agent, "status": status, "error": error}
    return result_of({**line, "untrusted": [], "caveats": [], "spend": spend})
