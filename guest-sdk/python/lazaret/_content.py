"""The three forms in which an agent can take a document."""

import json
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Address:
    """A sender or recipient."""

    name: str | None = None
    address: str | None = None

    def __str__(self) -> str:
        if self.name and self.address:
            return f"{self.name} <{self.address}>"
        return self.name or self.address or ""


@dataclass
class Notice:
    """A warning or an error: a stable code, and the cause in plain words."""

    code: str
    message: str


@dataclass
class Link:
    """The words that a person clicks on, and where they lead."""

    text: str
    url: str


@dataclass
class Picture:
    """A picture or a scanned page that a model can be shown. The host keeps its pixels."""

    id: str
    page: int


# A newsletter has hundreds of long links, so a prompt gets only the first few short ones.
LINKS_SHOWN = 20
LONGEST_URL_SHOWN = 500


@dataclass
class Document:
    """A file as the built-in reader saw it. Everything in it was written by the sender.

    `str()` gives all of it as plain text, attachments included, fit for a prompt.
    """

    name: str | None = None
    kind: str = ""
    text: str = ""
    warnings: list[Notice] = field(default_factory=list)
    attachments: list["Attachment"] = field(default_factory=list)
    subject: str | None = None
    sender: Address | None = None
    to: list[Address] = field(default_factory=list)
    cc: list[Address] = field(default_factory=list)
    bcc: list[Address] = field(default_factory=list)
    reply_to: list[Address] = field(default_factory=list)
    date: str | None = None
    message_id: str | None = None
    in_reply_to: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list, kw_only=True)
    pictures: list[Picture] = field(default_factory=list, kw_only=True)

    def __str__(self) -> str:
        headers = {
            "From": str(self.sender or ""),
            "Reply-To": ", ".join(map(str, self.reply_to)),
            "To": ", ".join(map(str, self.to)),
            "Cc": ", ".join(map(str, self.cc)),
            "Date": self.date,
            "Subject": self.subject,
        }
        head = "".join(f"{name}: {value}\n" for name, value in headers.items() if value)
        parts = [f"{head}\n{self.text}" if head else self.text]
        for link in self.links[:LINKS_SHOWN]:
            if len(link.url) <= LONGEST_URL_SHOWN and link.url not in self.text:
                parts[0] += f"\n[Link: {link.text} <{link.url}>]"
        for it in self.attachments:
            name = it.name or it.content_type
            read = f"[Attachment: {name}]\n{it}\n[End of attachment]"
            why = "a picture whose text was not read" if it.pictures else "not read"
            parts.append(f"[Attachment, {why}: {name}]" if it.error else read)
        return "\n\n".join(parts)


@dataclass
class Attachment(Document):
    """A file inside a document. `error` says why it was not read, if it was not."""

    content_type: str = ""
    size: int = 0
    inline: bool = False
    error: Notice | None = None


@dataclass
class File:
    """A file exactly as it arrived."""

    name: str
    bytes: bytes


@dataclass
class Sealed:
    """A document that the agent cannot read, and can pass to a child."""

    index: int
    handle: str


def receive(kind: type, index: int, name: str, content: bytes) -> object:
    if kind is File:
        return File(name, content)
    if kind is Sealed:
        return Sealed(index, json.loads(content))
    return _read(Document, json.loads(content) | {"name": name})


def _read(kind: Any, read: dict[str, Any]) -> Any:
    """The reader may gain fields, so unknown ones are left out."""
    # `from` is a keyword.
    read = read | {"sender": read.get("from")}
    known = {key: it for key, it in read.items() if key in kind.__dataclass_fields__ and it is not None}
    for key in known.keys() & INNER.keys():
        value, inner = known[key], INNER[key]
        known[key] = [_read(inner, it) for it in value] if isinstance(value, list) else _read(inner, value)
    return kind(**known)


INNER: dict[str, type] = {
    **dict.fromkeys(["sender", "to", "cc", "bcc", "reply_to"], Address),
    **dict.fromkeys(["warnings", "error"], Notice),
    "attachments": Attachment,
    "links": Link,
    "pictures": Picture,
}
