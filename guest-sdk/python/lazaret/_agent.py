"""The `@agent` decorator: a function's types become its manifest."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from ._content import Document, File, Sealed, receive
from ._host import Failure
from ._types import decode, encode, schema_of

Function = TypeVar("Function", bound=Callable[..., object])

MODES: dict[object, str] = {Document: "text", File: "bytes", Sealed: "sealed"}
NEEDS_ONE_DOCUMENT = "needs_one_document"


@dataclass
class NoInput:
    pass


class Declared:
    def __init__(self, function: Callable[..., object], stated: dict[str, Any]) -> None:
        hints = get_type_hints(function, include_extras=True)
        names = [*inspect.signature(function).parameters, "return"]
        if len(names) not in (2, 3) or any(name not in hints for name in names):
            raise TypeError("an agent takes `(content)` or `(input, content)`, with every type annotated")
        if inspect.iscoroutinefunction(function):
            raise TypeError("an agent is a plain function: its calls block")
        *self.inputs, content, output = (hints[name] for name in names)
        self.function = function
        self.takes_many = get_origin(content) is list
        self.content = get_args(content)[0] if self.takes_many else content
        if self.content not in MODES:
            raise TypeError("an agent's content is a Document, a File, a Sealed, or a list of one of them")
        self.manifest: dict[str, Any] = stated | {
            "manifest_version": 1,
            "name": stated["name"] or function.__name__.replace("_", "-"),
            "description": " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split()),
            "content": MODES[self.content],
            "input_schema": schema_of(self.inputs[0] if self.inputs else NoInput),
            "output_schema": schema_of(output) or None,
            "failure_codes": stated["failure_codes"] + ([] if self.takes_many else [NEEDS_ONE_DOCUMENT]),
        }

    def run(self, given: str, handed: Sequence[Any]) -> str:
        if not self.takes_many and len(handed) != 1:
            raise Failure(NEEDS_ONE_DOCUMENT)
        documents = [receive(self.content, index, it.name, it.bytes) for index, it in enumerate(handed)]
        inputs = [decode(kind, given) for kind in self.inputs]
        return encode(self.function(*inputs, documents if self.takes_many else documents[0]))


declared: list[Declared] = []


def agent(
    *,
    version: str,
    name: str | None = None,
    capabilities: Sequence[str] = (),
    failures: Sequence[str] = (),
    limits: Mapping[str, int | float | str] | None = None,
) -> Callable[[Function], Function]:
    """Makes a function the agent. It takes its content, or its input and then its content.

    If it returns `Any`, the operator supplies the output schema.
    """

    def declare(function: Function) -> Function:
        stated = {
            "name": name,
            "version": version,
            "capabilities": list(capabilities),
            "failure_codes": list(failures),
            "limits": dict(limits or {}),
        }
        declared.append(Declared(function, stated))
        return function

    return declare
