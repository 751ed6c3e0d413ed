"""The caller's own functions: those that are tools, and the one that answers approvals."""

import inspect
import json
import logging
import typing
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, ParamSpec, TypeAlias, TypeVar

from ._errors import ConfigError

P = ParamSpec("P")
R = TypeVar("R")
Effect: TypeAlias = Literal["read", "write", "host"]

log = logging.getLogger("lazaret")


class NotFound(Exception):
    """A tool raises this if there is no such record, and it has changed nothing."""


class Refused(Exception):
    """A tool raises this if it will not do what was asked, and it has changed nothing."""


@dataclass(frozen=True)
class Question:
    """A call that needs approval. A document's author may have chosen its `arguments`."""

    source: str
    run: str
    agent: str
    tool: str
    arguments: dict[str, Any]
    tainted_by: str | None
    reasons: list[str]


Approver: TypeAlias = Callable[[Question], bool | Awaitable[bool]]


class Tool(Generic[P, R]):
    """A function that agents can be given. It can still be called as before."""

    def __init__(self, function: Callable[P, R], name: str, table: dict[str, Any]) -> None:
        from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model

        from ._schemas import Generator

        self.function, self.name, self.__doc__ = function, name, function.__doc__
        hints, fields = typing.get_type_hints(function, include_extras=True), {}
        for number, it in enumerate(inspect.signature(function).parameters.values()):
            if it.name not in hints or it.kind not in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY):
                raise ConfigError(
                    f"the tool `{name}`: `{it.name}` must be a named parameter with a type hint"
                )
            # A model cannot have a field with a name such as `json` or `_id`.
            hint = typing.cast(Any, typing.Annotated)[hints[it.name], Field(alias=it.name)]
            fields[f"argument_{number}"] = (hint, ... if it.default is it.empty else it.default)
        try:
            config = ConfigDict(extra="forbid")
            self._arguments = create_model(name, __config__=config, **typing.cast(Any, fields))
            self._returned: TypeAdapter[Any] = TypeAdapter(hints.get("return", Any))
            self._schemas = {
                "input_schema": self._arguments.model_json_schema(schema_generator=Generator),
                "output_schema": self._returned.json_schema(mode="serialization", schema_generator=Generator),
            }
        except PydanticUserError as error:
            raise ConfigError(f"the tool `{name}`: its type hints give no JSON Schema") from error
        self._table = {"description": inspect.getdoc(function) or "", **table}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def _answer(self, arguments: Any, finish: Callable[[Any], Any]) -> object:
        """An exception's text goes to the log, and never to the agent."""
        has_begun = False
        try:
            checked = self._arguments.model_validate_json(json.dumps(arguments))
            named = {it.alias: getattr(checked, key) for key, it in type(checked).model_fields.items()}
            has_begun = True
            returned = finish(typing.cast(Any, self.function)(**named))
            return {"result": json.loads(self._returned.dump_json(returned, by_alias=True, warnings=False))}
        except NotFound:
            return "not_found"
        except Refused:
            return "failed"
        except Exception:
            log.exception("the tool `%s` failed", self.name)
            return "unconfirmed" if has_begun and self._table["effect"] != "read" else "failed"


def tool(*, effect: Effect, name: str | None = None, **table: Any) -> Callable[[Callable[P, R]], Tool[P, R]]:
    """Makes a function a tool. `table` takes the other keys of `[tools.NAME]`, such as `rules`."""
    return lambda function: Tool(function, name or function.__name__, {"effect": effect, **table})


class Functions:
    def __init__(self, tools: Iterable[Tool[..., Any]], approve: Approver | None) -> None:
        self.tools: dict[str, Tool[..., Any]] = {}
        self.approve = approve
        for it in tools:
            if not isinstance(it, Tool):
                raise ConfigError("each tool must state its effect, with `@lazaret.tool(effect=...)`")
            if self.tools.setdefault(it.name, it) is not it:
                raise ConfigError(f"the tool `{it.name}` is defined twice")

    def describe_in(self, folder: Path) -> None:
        """Writes what Lazaret adds to its config. Schemas go in files, since TOML has no null."""
        tables = {}
        for number, it in enumerate(self.tools.values()):
            files = {}
            for key, schema in it._schemas.items():
                if schema := it._table.get(key, schema):
                    files[key] = str(folder / f"{number}.{key}.functions.json")
                    Path(files[key]).write_text(json.dumps(schema))
            tables[it.name] = {
                key: value for key, value in {**it._table, **files}.items() if value is not None
            }
        described = {"tools": tables, "has_approver": self.approve is not None}
        (folder / "functions.json").write_text(json.dumps(described))

    def answer(self, request: dict[str, Any], finish: Callable[[Any], Any]) -> object:
        """`finish` waits for what an async function returns."""
        if "tool" in request:
            return self.tools[request["tool"]]._answer(request["arguments"], finish)
        try:
            return {
                "result": self.approve is not None
                and finish(self.approve(Question(**request["question"]))) is True
            }
        except Exception:
            log.exception("`approve` failed, so the call is refused")
            return "failed"
