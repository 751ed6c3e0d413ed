"""What `make demo-desk` runs: a fresh desk on the sample mail, with a pretend mail server and shop.

usage: start.py LAZARET SCRATCH_FOLDER [ADDRESS]
"""

import contextlib
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from imap_server import Server

HERE = Path(__file__).resolve().parent


def prepare(scratch: Path) -> Path:
    """Starts the mail server, and gives a copy of the config that names it. Only compiled code is kept."""
    for old in [scratch / "mail", *scratch.glob("home/journal.sqlite*")]:
        shutil.rmtree(old, ignore_errors=True)
        old.unlink(missing_ok=True)
    for name in ("desk", "refunds"):
        shutil.copytree(HERE.with_name(name), scratch / name, dirs_exist_ok=True)
    config, port = scratch / "desk/lazaret.toml", Server(scratch / "mail").server_address[1]
    config.write_text(config.read_text().replace(":8143", f":{port}"))
    return config


def main(lazaret: str, folder: str, listen: str = "127.0.0.1:8750") -> int:
    scratch, token = Path(folder).resolve(), secrets.token_hex(16)
    command: list[str | Path] = [lazaret, "serve", "--config", prepare(scratch), "--listen", listen]
    variables = {"LAZARET_HOME": str(scratch / "home"), "MAIL_PASSWORD": "any", "LEAD_TOKEN": token}
    print("Starting the desk. The first start compiles its agents, which takes a minute.", flush=True)
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as desk:
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: desk.terminate())
        for line in desk.stderr or []:
            entry = {"message": line.strip()}
            with contextlib.suppress(ValueError):
                entry = json.loads(line)
            if "address" in entry:
                for sample in sorted((HERE / "inbox").iterdir()):
                    shutil.copy(sample, scratch / "mail/arriving")
                    (scratch / "mail/arriving").rename(scratch / "mail/INBOX" / sample.name)
                print(f"\nThe console is at  http://{entry['address']}/console\nSign in with       {token}\n")
                print(f"Replies are drafted in {scratch / 'mail/Drafts'}.")
                print(f"To send the desk a mail, put an .eml file in {scratch / 'mail/INBOX'}.")
                print("Stop with Ctrl-C.\n", flush=True)
            elif entry["message"] == "ended":
                print(f"run {entry['run']}: {entry['status']}", flush=True)
            elif entry.get("level") != "INFO":
                print(entry["message"], file=sys.stderr)
    return desk.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
