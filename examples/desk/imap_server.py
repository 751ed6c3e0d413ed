"""A pretend IMAP server on loopback. Each folder is a directory of `.eml` files, and any password will do.

It knows only what a watcher needs. Run by itself, it prints its port and serves until it is stopped.
If its input is a pipe it also stops when that closes, so that it does not outlive a program that started it.

usage: imap_server.py DIRECTORY [PORT]
"""

import contextlib
import email
import imaplib
import os
import re
import socketserver
import stat
import sys
import threading
from pathlib import Path


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True

    def __init__(self, root: Path, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Connection)
        self.root, self.lock = root, threading.Lock()
        self.known: dict[str, list[Path]] = {}
        for folder in ("INBOX", "Drafts"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def mails(self, folder: str) -> dict[int, Path]:
        """By UID, which is the order in which the files were first seen."""
        with self.lock:
            known = self.known.setdefault(folder, [])
            known.extend(sorted(set((self.root / folder).glob("*.eml")) - set(known)))
            return {uid: file for uid, file in enumerate(known, 1) if file.exists()}


def content(file: Path) -> bytes:
    return re.sub(rb"\r?\n", b"\r\n", file.read_bytes())


class Connection(socketserver.StreamRequestHandler):
    server: Server
    folder = "INBOX"

    def say(self, line: str, literal: bytes = b"") -> None:
        self.wfile.write(line.encode() + b"\r\n" + literal)

    def handle(self) -> None:
        self.say("* OK ready")
        for line in self.rfile:
            tag, verb, rest = [*line.decode().strip().replace("UID ", "", 1).split(" ", 2), ""][:3]
            try:
                self.do(verb, rest)
            except (OSError, ValueError):
                self.say(f"{tag} NO that cannot be done")
            else:
                self.say(f"{tag} OK done")

    def do(self, verb: str, rest: str) -> None:
        if verb == "CAPABILITY":
            self.say("* CAPABILITY IMAP4rev1")
        elif verb == "LIST":
            for folder in self.server.root.iterdir():
                self.say(f'* LIST () "/" "{folder.name}"')
        elif verb in ("SELECT", "EXAMINE"):
            self.folder = rest.strip('"')
            self.say(f"* {len(self.server.mails(self.folder))} EXISTS")
            self.say("* OK [UIDVALIDITY 1] valid")
        elif verb == "SEARCH":
            self.say(" ".join(["* SEARCH", *map(str, self.search(rest))]))
        elif verb == "FETCH":
            self.fetch(*rest.split(" ", 1))
        elif verb == "APPEND":
            self.say("+ go on")
            mail = self.rfile.read(int(rest.rpartition("{")[2].rstrip("}")) + 2)[:-2]
            with self.server.lock:
                folder = self.server.root / rest.split('"')[1]
                (folder / f"{len(list(folder.iterdir())) + 1}.eml").write_bytes(mail)
        elif verb not in ("LOGIN", "LOGOUT", "NOOP"):
            raise ValueError(verb)

    def search(self, query: str) -> list[int]:
        """Any query but one for headers matches every mail."""
        wanted = re.findall(r'HEADER (\S+) "(.*?)"', query)

        def matches(file: Path) -> bool:
            mail = email.message_from_bytes(content(file))
            return any(value in mail.get(header, "") for header, value in wanted)

        mails = self.server.mails(self.folder).items()
        return [uid for uid, file in mails if not wanted or (file.is_file() and matches(file))]

    def fetch(self, uids: str, items: str) -> None:
        ranges = [[int(end) for end in part.split(":")] for part in uids.split(",")]
        for uid, file in self.server.mails(self.folder).items():
            if not any(ends[0] <= uid <= ends[-1] for ends in ranges):
                continue
            mail, arrived = content(file), imaplib.Time2Internaldate(file.stat().st_mtime)
            facts = f"* {uid} FETCH (UID {uid} RFC822.SIZE {len(mail)} INTERNALDATE {arrived}"
            if section := re.search(r"BODY.PEEK(\[.*\])", items):
                part = b"".join(mail.partition(b"\r\n\r\n")[:2]) if "HEADER" in section[1] else mail
                self.say(f"{facts} BODY{section[1]}<0> {{{len(part)}}}", part + b")\r\n")
            else:
                self.say(f"{facts})")


if __name__ == "__main__":
    print(Server(Path(sys.argv[1]), *map(int, sys.argv[2:])).server_address[1], flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        if stat.S_ISFIFO(os.fstat(0).st_mode):
            sys.stdin.read()
        else:
            threading.Event().wait()
