"""The peer: reads a folder of mail with Python's `email` module, and prints one JSON line each.

usage: python_email.py FOLDER compat32|default

`compat32` is the module's fastest policy, and `default` the one that its manual recommends. Both take the
plain body where Lazaret renders the HTML one, and only name the attachments, which is less work.
"""

import json
import sys
from email import header, message_from_bytes, utils
from pathlib import Path


def with_compat32(source: bytes) -> dict[str, object]:
    mail = message_from_bytes(source)
    parts = list(mail.walk())
    body = next(part for part in parts if part.get_content_type() == "text/plain")
    content = body.get_payload(decode=True)
    return {
        "subject": str(header.make_header(header.decode_header(mail["subject"]))),
        "from": {"address": utils.parseaddr(mail["from"])[1]},
        "to": [address for _, address in utils.getaddresses(mail.get_all("to", []))],
        "date": utils.parsedate_to_datetime(mail["date"]).isoformat(),
        "message_id": mail["message-id"],
        "text": content.decode(body.get_content_charset("ascii")) if isinstance(content, bytes) else "",
        "attachments": [name for part in parts if (name := part.get_filename())],
    }


def with_default(source: bytes) -> dict[str, object]:
    # Importing this is slow, and the other policy should not pay for it.
    from email import policy

    mail = message_from_bytes(source, policy=policy.default)
    body = mail.get_body(("plain", "html"))
    return {
        "subject": str(mail["subject"]),
        "from": {"address": mail["from"].addresses[0].addr_spec},
        "to": [address.addr_spec for address in mail["to"].addresses],
        "date": mail["date"].datetime.isoformat(),
        "message_id": str(mail["message-id"]),
        "text": body.get_content() if body else "",
        "attachments": [part.get_filename() for part in mail.iter_attachments()],
    }


def main() -> None:
    read = {"compat32": with_compat32, "default": with_default}[sys.argv[2]]
    for path in sorted(Path(sys.argv[1]).iterdir()):
        print(json.dumps({"output": read(path.read_bytes())}))


if __name__ == "__main__":
    main()
