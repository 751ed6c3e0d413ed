"""The peer: reads a folder of mail with Python's `email` module, and prints one JSON line each.

It takes the plain body where Lazaret renders the HTML one, which is less work.
"""

import json
import sys
from email import message_from_bytes, policy
from pathlib import Path


def main() -> None:
    for path in sorted(Path(sys.argv[1]).iterdir()):
        mail = message_from_bytes(path.read_bytes(), policy=policy.default)
        body = mail.get_body(("plain", "html"))
        output = {
            "subject": str(mail["subject"]),
            "from": {"address": mail["from"].addresses[0].addr_spec},
            "to": [address.addr_spec for address in mail["to"].addresses],
            "date": mail["date"].datetime.isoformat(),
            "message_id": str(mail["message-id"]),
            "text": body.get_content() if body else "",
            "attachments": [part.get_filename() for part in mail.iter_attachments()],
        }
        print(json.dumps({"output": output}))


if __name__ == "__main__":
    main()
