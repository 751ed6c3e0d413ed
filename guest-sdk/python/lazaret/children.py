"""Hands work to other agents. Needs `agent:delegate`, and `agent:NAME` for each.

A start that leaves the scope or passes a bound does not return: it ends this run.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

from ._content import Notice, Sealed
from ._host import Failure, Interface, attempt, unwrap
from ._offer import Offer
from ._types import decode, encode, from_json

T = TypeVar("T")

_host = Interface("children")


@dataclass
class Child:
    """A request for one child. Whatever it asks for, it gets no more than this run has."""

    agent: str
    input: object = None
    allow: Sequence[str] | None = None
    accounts: Sequence[str] | None = None
    classifications: Sequence[str] | None = None
    documents: Sequence[Sealed | int] | None = None
    limits: Mapping[str, int | float | str] | None = None
    weight: int | None = None
    assumptions: object = None
    tool_call: str | None = None
    # A further question for a prompt agent that has answered, in place of an input.
    follow_up: str | None = None
    # Which of its runs is asked: a run id, or a place among them from 0. The default is the latest.
    follows: str | int | None = None

    def _json(self) -> str:
        stated = {it.name: getattr(self, it.name) for it in fields(self)}
        if self.documents is not None:
            stated["documents"] = [it.handle if isinstance(it, Sealed) else it for it in self.documents]
        return encode({key: value for key, value in stated.items() if value is not None})


@dataclass
class Branch(Generic[T]):
    """What came of one branch or alternative. Of alternatives, only the winner has an `output`."""

    name: str
    run: str
    status: str
    spend: dict[str, int]
    output: T | None = None
    error: Notice | None = None
    assumptions_sha256: str | None = None
    verdict: str | None = None


@dataclass
class Race(Generic[T]):
    """What came of a race. `winner` is the index of the alternative that was promoted, if one was."""

    winner: int | None
    alternatives: list[Branch[T]]


@dataclass
class Denial:
    """A background child's call that was denied for want of approval."""

    run: str
    tool: str


class Running:
    """A child that was spawned, or started in the background."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner
        self.id: str = inner.id()

    def poll(self, kind: type[T]) -> T | None:
        """Its output, if it has ended. Its failure is raised."""
        result = self._inner.poll()
        return None if result is None else decode(kind, unwrap(result))

    def join(self, kind: type[T]) -> T:
        """Waits for its output."""
        return decode(kind, attempt(self._inner.join))

    def cancel(self) -> None:
        """Tells it to stop. A spawned child's parent then fails with it."""
        self._inner.cancel()


def offers() -> list[Offer]:
    """The agents that this run may start."""
    return [Offer(it.name, it.description, it.input_schema, it.background) for it in _host.offers()]


def call(child: Child, kind: type[T]) -> T:
    """Runs one child as a tool. If it gives no answer, this run ends, unless the child is optional."""
    return decode(kind, unwrap(_host.call([child._json()])[0]))


def call_all(children: Sequence[Child], kind: type[T]) -> list[T | Failure]:
    """Like `call`, for several at once."""
    results = [it.value for it in _host.call([it._json() for it in children])]
    return [decode(kind, it) if isinstance(it, str) else Failure(it.code, it.message) for it in results]


def check(child: Child) -> None:
    """Fails as `call` would if the child's input does not fit, and starts nothing."""
    attempt(_host.check, child._json())


def spawn(child: Child) -> Running:
    """Starts a child that this run depends on. This run ends only after it, and fails if it fails."""
    return Running(_host.spawn(child._json()))


def background(child: Child) -> Running:
    """Starts a child that this run can do without. It is cancelled if this run ends first."""
    return Running(_host.background(child._json()))


def branches(children: Sequence[Child], kind: type[T], agree: Sequence[str] = ()) -> list[Branch[T]]:
    """Runs children at once, each on its own part of the budget.

    The result gets a caveat if one fails, or if outputs differ at a JSON pointer in `agree`.
    """
    ended = json.loads(_host.branches([it._json() for it in children], list(agree)))
    return [_branch(it, kind) for it in ended]


def speculate(
    alternatives: Sequence[Child], verifier: Child, kind: type[T], verifier_ms: int | None = None
) -> Race[T]:
    """Races one to eight alternatives, and promotes the first that `verifier` answers with `true`."""
    race = json.loads(_host.speculate([it._json() for it in alternatives], verifier._json(), verifier_ms))
    return Race(race["winner"], [_branch(it, kind) for it in race["alternatives"]])


def denials() -> list[Denial]:
    """Takes what background children were denied, where the operator's policy is `parent`."""
    return [Denial(it.run, it.tool) for it in _host.denials()]


def _branch(ended: dict[str, Any], kind: type[T]) -> Branch[T]:
    branch: Branch[T] = from_json(Branch, ended | {"output": None})
    branch.output = from_json(kind, ended["output"]) if "output" in ended else None
    return branch
