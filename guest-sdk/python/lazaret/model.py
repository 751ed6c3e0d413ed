"""Calls to a language model. Needs the capability `model:NAME`."""

import json
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from ._content import Document
from ._host import Failure, Interface, attempt
from ._offer import Offer
from ._types import decode, encode, schema_of

T = TypeVar("T")

_host = Interface("model")


@dataclass
class ToolCall:
    """A model's request for a tool. `arguments` should be JSON, and is unchecked."""

    id: str
    name: str
    arguments: str


class Reply:
    """A model's whole answer."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner
        self.text: str = inner.text()
        self.tool_calls = [ToolCall(it.id, it.name, it.arguments) for it in inner.tool_calls()]

    def fault(self) -> str | None:
        """Why the text does not fit the expected schema, in words fit to send back to the model."""
        fault: str | None = self._inner.fault()
        return fault


class Request:
    """A conversation with the model in one slot."""

    def __init__(self, slot: str = "default") -> None:
        self._inner = _host.Request(slot)

    def instruct(self, text: str) -> Self:
        """Adds to the system prompt."""
        self._inner.instruct(text)
        return self

    def user(self, text: object) -> Self:
        """Adds a user's turn: a string, or a whole `Document`."""
        self._inner.add_user(str(text))
        return self

    def pictures(self, document: Document) -> Self:
        """Shows the model a document's pictures and scanned pages, and those of its attachments.

        Call it before `user`. It does nothing unless the operator has set `images = true` for the model.
        """
        self._add_pictures(document, "the document")
        return self

    def _add_pictures(self, document: Document, name: str) -> None:
        for picture in document.pictures:
            self._inner.add_picture(picture.id, f"[Picture: page {picture.page} of {name}]")
        for attachment in document.attachments:
            self._add_pictures(attachment, attachment.name or "an attachment")

    def reply(self, reply: Reply) -> Self:
        """Adds an earlier reply as the model's turn."""
        self._inner.add_reply(reply._inner)
        return self

    def tool(self, name: str, description: str, arguments: type) -> Self:
        """Lets the model ask for a tool whose arguments are of this type."""
        self._inner.offer_tool(name, description, encode(schema_of(arguments)))
        return self

    def offer(self, offer: Offer) -> Self:
        """Lets the model ask for one of the operator's tools or agents."""
        self._inner.offer_tool(offer.name, offer.description, offer.input_schema)
        return self

    def tool_result(self, call: ToolCall, content: str) -> Self:
        """Adds the result of a tool call."""
        self._inner.add_tool_result(call.id, content)
        return self

    def expect_output(self) -> Self:
        """Asks that a reply with no tool call be JSON that fits this run's output schema."""
        self._inner.expect_output()
        return self

    def send(self) -> Reply:
        """Makes one call."""
        return Reply(attempt(self._inner.send))

    def answer(self, kind: type[T]) -> T:
        """Asks for a value of a type. An answer that does not fit gets one repair call."""
        self._inner.expect_json(encode(schema_of(kind)))
        return decode(kind, self._fitting_text())

    def answer_as_output(self) -> Any:
        """Like `answer`, for this run's own output schema."""
        return json.loads(self.expect_output()._fitting_text())

    def _fitting_text(self) -> str:
        reply = self.send()
        if fault := reply.fault():
            repair = f"That does not fit the schema: {fault}. Reply with the corrected JSON alone."
            reply = self.reply(reply).user(repair).send()
        if fault := reply.fault():
            raise Failure("invalid_output", fault)
        return reply.text
