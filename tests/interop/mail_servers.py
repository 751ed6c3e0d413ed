"""Starts Dovecot, an SMTP server and an OAuth token server on loopback, until standard input is closed.

It prints their ports as JSON. Dovecot serves IMAP, and relays submitted mail to the SMTP server, which is
aiosmtpd. The certificate is `server.pem` in the current folder. Tests watch and steer through these files:

sent.jsonl    each mail that the SMTP server was given
tokens.jsonl  each request for a token
hold-rcpt     while it exists, the SMTP server does not answer RCPT; it then makes `held`
hold-data     the same, for the end of a mail that it has stored
reject        while it exists, the SMTP server refuses every recipient
defer         the same, and it asks for the mail again later
revoke        Dovecot's next token is revoked, and the file is removed
"""

import asyncio
import contextlib
import email
import email.policy
import grp
import http.server
import json
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope, Session

USER, PASSWORD = "help@shop.example", 'pass "wörd"'

DOVECOT = """
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
protocols = imap submission
listen = 127.0.0.1, 127.0.0.2
hostname = mx.shop.example
default_login_user = {owner}
default_internal_user = {owner}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:{root}/mail
mail_max_userip_connections = 200
mail_fsync = never
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.key
disable_plaintext_auth = no
auth_mechanisms = plain login xoauth2
auth_failure_delay = 0
submission_relay_host = 127.0.0.1
submission_relay_port = {smtp}
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {root}/oauth.conf
}}
passdb {{
  driver = passwd-file
  mechanisms = plain login
  args = {root}/passwords
}}
userdb {{
  driver = static
  args = uid={owner} gid={group} home={root}/mail
}}
namespace inbox {{
  inbox = yes
  mailbox Entwürfe {{
    auto = create
    special_use = \\Drafts
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap}
  }}
  inet_listener imaps {{
    port = {imaps}
  }}
}}
service submission-login {{
  chroot =
  inet_listener submission {{
    port = {submission}
  }}
  inet_listener submissions {{
    port = {submissions}
    ssl = yes
  }}
}}
"""

OAUTH = """
introspection_mode = post
introspection_url = http://127.0.0.1:{oauth}/introspect
username_attribute = email
active_attribute = active
active_value = true
"""


def note(file: str, entry: object) -> None:
    with Path(file).open("a") as lines:
        lines.write(json.dumps(entry) + "\n")


async def hold(file: str) -> None:
    if Path(file).exists():
        Path("held").touch()
    while Path(file).exists():
        await asyncio.sleep(0.02)


class Recorder:
    async def handle_RCPT(self, _: SMTP, __: Session, envelope: Envelope, to: str, ___: list[str]) -> str:
        await hold("hold-rcpt")
        if Path("reject").exists():
            return "550 5.1.1 no such user"
        if Path("defer").exists():
            return "451 4.7.1 try again later"
        envelope.rcpt_tos.append(to)
        return "250 OK"

    async def handle_DATA(self, _: SMTP, __: Session, envelope: Envelope) -> str:
        mail = email.message_from_bytes(envelope.original_content or b"", policy=email.policy.default)
        headers = [[name.lower(), str(value)] for name, value in mail.items()]
        text = mail.get_content().replace("\r\n", "\n")
        note(
            "sent.jsonl",
            {"from": envelope.mail_from, "to": envelope.rcpt_tos, "headers": headers, "text": text},
        )
        await hold("hold-data")
        return "250 OK"


class Tokens(http.server.BaseHTTPRequestHandler):
    """Like Microsoft's, it replaces a refresh token each time that one is used."""

    refresh_token, access_token = "first-refresh-token", ""

    def do_POST(self) -> None:
        form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        status, answer = self.introspect(form) if self.path == "/introspect" else self.grant(form)
        body = json.dumps(answer).encode()
        head = f"HTTP/1.0 {status} -\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)

    def introspect(self, form: dict[str, str]) -> tuple[int, object]:
        with contextlib.suppress(FileNotFoundError):
            Path("revoke").unlink()
            Tokens.access_token = "revoked"
        return 200, {"active": str(form.get("token") == Tokens.access_token).lower(), "email": USER}

    def grant(self, form: dict[str, str]) -> tuple[int, object]:
        note("tokens.jsonl", form)
        is_refresh = form["grant_type"] == "refresh_token"
        if (form.get("client_id"), form.get("client_secret")) != ("desk", "client secret"):
            return 401, {"error": "invalid_client"}
        if is_refresh and form["refresh_token"] != Tokens.refresh_token:
            return 400, {"error": "invalid_grant", "error_description": "The token has expired."}
        Tokens.access_token = secrets.token_hex(8)
        answer = {"access_token": Tokens.access_token, "expires_in": 3599}
        if is_refresh:
            answer["refresh_token"] = Tokens.refresh_token = secrets.token_hex(8)
        return 200, answer


def free_ports(*names: str) -> dict[str, int]:
    with contextlib.ExitStack() as sockets:
        return {
            it: sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for it in names
        }


def start_dovecot(root: Path, ports: dict[str, int]) -> subprocess.Popen[bytes]:
    """It runs as an ordinary user, even if this does not."""
    owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    names = {"root": root, "owner": owner.pw_name, "group": grp.getgrgid(owner.pw_gid).gr_name, **ports}
    (root / "dovecot.conf").write_text(DOVECOT.format_map(names))
    (root / "oauth.conf").write_text(OAUTH.format_map(names))
    (root / "passwords").write_text(f"{USER}:{{PLAIN}}{PASSWORD}\n")
    for file in ("server.pem", "server.key"):
        shutil.copy(file, root)
    for path in [root, *root.iterdir()]:
        os.chown(path, owner.pw_uid, owner.pw_gid)
    command: list[str | Path] = ["dovecot", "-F", "-c", root / "dovecot.conf"]
    others: list[int] | None = [] if os.geteuid() == 0 else None
    dovecot = subprocess.Popen(command, user=owner.pw_uid, group=owner.pw_gid, extra_groups=others, cwd=root)
    while dovecot.poll() is None:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", ports["imap"])):
            return dovecot
        time.sleep(0.02)
    raise SystemExit("Dovecot did not start")


def main() -> None:
    ports = free_ports("imap", "imaps", "submission", "submissions", "smtp", "oauth")
    for address in ("127.0.0.1", "127.0.0.2"):
        Controller(
            Recorder(), hostname=address, port=ports["smtp"], server_hostname="relay.shop.example"
        ).start()
    tokens = http.server.ThreadingHTTPServer(("127.0.0.1", ports["oauth"]), Tokens)
    threading.Thread(target=tokens.serve_forever, daemon=True).start()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        start_dovecot(Path(folder), ports) as dovecot,
    ):
        try:
            print(json.dumps({"root": folder, **ports}), flush=True)
            sys.stdin.read()
        finally:
            dovecot.terminate()


if __name__ == "__main__":
    main()
