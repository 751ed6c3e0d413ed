"""Holds requests and replies to the types of the providers' own SDKs, and lists what does not fit.

usage: provider_types.py < MESSAGES

MESSAGES is a JSON list of {"api", "kind", "body"}, where "kind" is "request" or "reply". The output is
a JSON list that has, for each of them, the places that do not fit.
"""

import json
import sys
import types
import typing
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from anthropic.types import Message
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import BaseModel, ValidationError
from typing_extensions import get_type_hints, is_typeddict

REQUESTS: dict[str, Any] = {
    "openai-chat": CompletionCreateParamsNonStreaming,
    "openai-responses": ResponseCreateParamsNonStreaming,
    "anthropic": MessageCreateParamsNonStreaming,
}
REPLIES: dict[str, type[BaseModel]] = {
    "openai-chat": ChatCompletion,
    "openai-responses": Response,
    "anthropic": Message,
}

# DeepSeek and Gemini add these to OpenAI's format, and want them back.
OTHER_PROVIDERS_FIELDS = {"reasoning_content", "extra_content"}


def misfits(value: Any, wanted: Any, place: str) -> Iterator[str]:
    """The SDKs never check a request, and pydantic would pass over unknown keys and lazy lists."""
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        yield from misfits(value, arguments[0], place)
    elif origin in (typing.Union, types.UnionType):
        tries = [list(misfits(value, choice, place)) for choice in arguments]
        # The choice that got deepest is the one that was meant.
        yield from min(tries, key=lambda found: (bool(found), -min(map(len, found), default=0)))
    elif is_typeddict(wanted) and isinstance(value, dict):
        yield from misfits_of_fields(value, wanted, place)
    elif origin is dict and isinstance(value, dict):
        for key, member in value.items():
            yield from misfits(member, arguments[1], f"{place}.{key}")
    elif origin is Literal:
        if value not in arguments:
            yield place
    elif origin not in (None, dict) and issubclass(origin, Iterable) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from misfits(item, arguments[0], f"{place}[{index}]")
    elif wanted not in (object, type(value)) and (wanted, type(value)) != (float, int):
        yield place


def misfits_of_fields(value: dict[str, Any], wanted: Any, place: str) -> Iterator[str]:
    fields = get_type_hints(wanted, include_extras=True)
    for name, field in fields.items():
        origin: object = typing.get_origin(field)
        if name in value:
            yield from misfits(value[name], field, f"{place}.{name}")
        elif origin is typing.Required:
            yield f"{place}.{name}"
    further = getattr(wanted, "__extra_items__", None)
    if further is not object:
        yield from (f"{place}.{name}" for name in value.keys() - fields.keys() - OTHER_PROVIDERS_FIELDS)


def misfits_of_reply(body: Any, wanted: type[BaseModel]) -> Iterator[str]:
    try:
        wanted.model_validate_json(json.dumps(body), strict=True)
    except ValidationError as error:
        yield from ("".join(f".{step}" for step in fault["loc"]) for fault in error.errors())


def check(api: str, kind: str, body: Any) -> list[str]:
    found = misfits(body, REQUESTS[api], "") if kind == "request" else misfits_of_reply(body, REPLIES[api])
    return sorted(found)


if __name__ == "__main__":
    json.dump([check(**message) for message in json.load(sys.stdin)], sys.stdout)
