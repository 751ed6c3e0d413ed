"""Turns a call into a request of Lazaret's HTTP API, and the response into a result."""

import functools
import io
import json
import os
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict
from urllib.parse import quote, urlencode

from ._errors import RequestError
from ._result import Result, result_of, without_a_run

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@dataclass(frozen=True)
class Document:
    """Bytes with a name, whose extension helps to tell their kind."""

    name: str
    content: bytes


Source: TypeAlias = bytes | bytearray | memoryview | str | os.PathLike[str] | Document
Input: TypeAlias = Source | Sequence[Source]
JsonSchema: TypeAlias = Mapping[str, Any]

PATHS = (str, os.PathLike)
SINGLE = (bytes, *PATHS, bytearray, memoryview, Document)


class Options(TypedDict, total=False):
    input: Any
    """The agent's input, as anything that `json.dumps` takes."""
    instructions: str
    """What else `extract` should tell its model."""
    model: str
    """The model of the config to use in every slot."""
    accounts: Iterable[str]
    """The only accounts that the run may act on."""


@functools.lru_cache(maxsize=256)
def adapted(kind: Any) -> "tuple[TypeAdapter[Any], str]":
    from pydantic import TypeAdapter

    from ._schemas import Generator

    adapter: TypeAdapter[Any] = TypeAdapter(kind)
    return adapter, json.dumps(adapter.json_schema(schema_generator=Generator))


class Call:
    """All that the requests of one batch have in common."""

    def __init__(self, agent: str, schema: type | JsonSchema | None, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"there is no option `{min(unknown)}`")
        self.agent, self.adapter, self.fields = agent, None, {}
        if isinstance(schema, Mapping):
            self.fields["schema"] = json.dumps(schema)
        elif isinstance(schema, str | os.PathLike):
            raise TypeError("`schema` is a type or a dict; read a file with `json.loads` first")
        elif schema is not None:
            self.adapter, self.fields["schema"] = adapted(schema)
        if "instructions" in options:
            if agent != "extract" or "input" in options:
                raise RequestError("`instructions` is for `extract`, and is the whole of its input")
            self.fields["input"] = json.dumps({"instructions": options["instructions"]})
        elif "input" in options:
            self.fields["input"] = json.dumps(options["input"], allow_nan=False)
        query = {"model": options["model"]} if "model" in options else {}
        if "accounts" in options:
            accounts = list(options["accounts"])
            if isinstance(options["accounts"], str) or any("," in it for it in accounts):
                raise RequestError("`accounts` is a list of names, and none can have a comma")
            query["accounts"] = ",".join(accounts)
        self.target = f"/v1/agents/{quote(agent, safe='')}/runs?{urlencode(query)}"

    def request(self, given: Input) -> tuple[str, bytes | Result[Any]]:
        """The input's name, and its request. If a file cannot be read, that is its result instead."""
        sources = [given] if isinstance(given, SINGLE) else given
        name = name_of(sources[0]) if sources else ""
        try:
            documents = [(name_of(it).encode(errors="replace"), content_of(it)) for it in sources]
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "that is not a path"
            failure = {"code": "invalid_input", "message": f"a file cannot be read: {cause}"}
            return name, without_a_run(name, self.agent, "failed", failure)
        if len(documents) == 1 and not self.fields:
            [(file, body)] = documents
            target, kind = f"{self.target}&name={quote(file)}", "application/octet-stream"
        else:
            boundary = secrets.token_hex(16)
            target, kind = self.target, f"multipart/form-data; boundary={boundary}"
            body = form(boundary.encode(), {"input": "{}", **self.fields}, documents)
        headers = f"Host: localhost\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}"
        return name, f"POST {target} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body

    def result(self, name: str, status: int, body: bytes) -> Result[Any]:
        answer = json.loads(body.decode())
        if status == 200:
            answer["source"] = name
            return result_of(answer, self.adapter)
        error = answer["error"]
        if status == 413:
            return without_a_run(name, self.agent, "halted", {**error, "code": "limit_exceeded"})
        if status in (429, 503):
            return without_a_run(name, self.agent, "failed", error)
        raise RequestError(error["message"].replace("a form's `schema`", "`schema`"))


def name_of(source: Source) -> str:
    if isinstance(source, Document):
        return source.name
    return os.fspath(source) if isinstance(source, PATHS) else "-"


def content_of(source: Source) -> bytes:
    if isinstance(source, PATHS):
        # This takes half as long as `Path.read_bytes`, which shows in a batch of small mails.
        with io.FileIO(source) as file:
            return file.readall()
    return bytes(memoryview(source.content if isinstance(source, Document) else source))


def form(boundary: bytes, fields: dict[str, str], documents: list[tuple[bytes, bytes]]) -> bytes:
    parts = [(b'name="%b"' % name.encode(), value.encode()) for name, value in fields.items()]
    for name, content in documents:
        file = re.sub(rb'[\x00-\x1f\x7f"\\]', b"_", name.rpartition(b"/")[2]) or b"-"
        parts.append((b'name="document"; filename="%b"' % file, content))
    each = b"--%b\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n"
    return b"".join([*(each % (boundary, *part) for part in parts), b"--%b--\r\n" % boundary])


def read_head(head: bytes) -> tuple[int, int]:
    """A response's status, and the length of its body."""
    return int(head[9:12]), int(head.partition(b"\r\ncontent-length:")[2].partition(b"\r")[0])
