"""A mailbox on Dovecot, and the console with many runs behind it."""

import contextlib
import http.client
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import samples
from measure import Used, report, require, run
from scaling import results
from service import TOKENS, load, serving

ROUNDS = 5
NUMBERS = itertools.count()

CERTIFICATE = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=mail
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
    -keyout server.key -out server.pem"""

MAILBOX = """[mailboxes.support]
imap = "imaps://127.0.0.1:{port}"
password_env = "MAIL_PASSWORD"
address = "help@shop.example"
folder = "{folder}"
agent = "{agent}"
"""

# Each of its mails waits for approval.
DESK = """scope.allow = ["tool:reply", "effect:write"]
journal.keep_sources = true
agents.desk = { plan = "desk.py", allow = ["tool:reply", "effect:write"] }
tokens.quiet.token_env = "QUIET"
tokens.lead = { token_env = "NOISY", agents = [], approves = ["support"], reads = ["support", "quiet"] }
[tools.reply]
effect = "write"
mailbox = "support"
draft = true
approval = "always"
unverified_senders = true
"""


@dataclass(frozen=True)
class Dovecot:
    root: Path
    port: int

    def folder(self, name: str) -> Path:
        path = self.root / "mail" / f".{name}"
        for part in (path.parent, path, path / "tmp", path / "new", path / "cur"):
            part.mkdir(exist_ok=True)
            self.hand_over(part)
        return path

    def hand_over(self, path: Path) -> None:
        os.chown(path, self.root.stat().st_uid, self.root.stat().st_gid)

    def deliver(self, folder: Path, mail: bytes) -> None:
        (staged := folder / "tmp" / f"{next(NUMBERS):010}.mail").write_bytes(mail)
        self.hand_over(staged)
        staged.rename(folder / "new" / staged.name)

    def config(self, folder: Path, agent: str) -> str:
        return MAILBOX.format(port=self.port, folder=folder.name[1:], agent=agent)


@contextlib.contextmanager
def dovecot(lazaret: Path, scratch: Path) -> Iterator[Dovecot]:
    subprocess.run(CERTIFICATE.split(), cwd=scratch, check=True, capture_output=True)
    python, script = lazaret.parents[1] / "tools/venv/bin/python", "../tests/interop/mail_servers.py"
    command = [python, Path(sys.path[0], script)]
    variables = {"MAIL_PASSWORD": 'pass "wörd"', "SSL_CERT_FILE": str(scratch / "server.pem")}
    with subprocess.Popen(command, cwd=scratch, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as servers:
        about, before = json.loads(next(iter(servers.stdout or []))), dict(os.environ)
        os.environ.update(variables)
        yield Dovecot(Path(about["root"]), about["imaps"])
        os.environ.clear()
        os.environ.update(before)


def arrival(lazaret: Path, scratch: Path) -> None:
    config, waits = scratch / "arrival.toml", []
    with dovecot(lazaret, scratch) as server:
        config.write_text(server.config(folder := server.folder("Arrivals"), "triage"))
        command: list[str | Path] = [lazaret, "watch", "support", "--config", config]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watcher:
            require(b"Watching" in next(iter(watcher.stderr or [])), "the watcher did not start")
            for number in range(40):
                time.sleep(0.1 + number % 7 / 10)
                delivered = time.perf_counter()
                server.deliver(folder, samples.small_mail(number))
                line = next(iter(watcher.stdout or []))
                waits.append((time.perf_counter() - delivered) * 1e3)
                require(json.loads(line)["status"] == "answered", "a mail was not answered")
            watcher.terminate()
    verdict = "met" if max(waits) <= 1_000 else "MISSED"
    print("from a mail's delivery to its result, over 40 mails")
    figures = f"median {statistics.median(waits):.0f} ms, slowest {max(waits):.0f}"
    print(f"  {figures}; target at most 1,000: {verdict}")


def backlog(lazaret: Path, scratch: Path) -> None:
    config, out, files = scratch / "backlog.toml", scratch / "out.jsonl", scratch / "backlog"
    mails = [samples.small_mail(number) for number in range(10_000)]
    files.mkdir()
    for number, mail in enumerate(mails):
        (files / f"{number:06}.eml").write_bytes(mail)

    def checked(command: list[str | Path], count: int) -> Used:
        used = run(command, out)
        subjects = sorted(line["output"]["subject"] for line in results(out))
        require(subjects == sorted(map(samples.subject, range(count))), "a mail was lost or read twice")
        return used

    def watched(server: Dovecot, count: int, is_new: bool) -> Used:
        """The server has not seen any of the mails before, so it has to index them too."""
        config.write_text(server.config(folder := server.folder(f"Backlog{next(NUMBERS)}"), "read"))
        command: list[str | Path] = [lazaret, "watch", "support", "--once", "--config", config]
        if not is_new:
            checked(command, 0)
        for mail in mails[:count]:
            server.deliver(folder, mail)
        used = checked([*command, "--since", "1d"] if is_new else command, count)
        shutil.rmtree(folder)
        return used

    with dovecot(lazaret, scratch) as server:
        rounds = [
            (
                checked([lazaret, "run", "read", files], len(mails)),
                watched(server, len(mails), is_new=False),
                watched(server, len(mails), is_new=True),
                watched(server, len(mails) // 10, is_new=False),
            )
            for _ in range(ROUNDS)
        ]
    on_files, returning, new, tenth = zip(*rounds, strict=True)
    for what, side in (("a watcher that was stopped", returning), ("a new watcher with --since", new)):
        rates = [[len(mails) / used.wall_seconds for used in it] for it in (side, on_files)]
        report(
            f"a backlog of 10,000, for {what} / the same files",
            (rates[0], rates[1]),
            "a second",
            at_least=0.5,
        )
    peaks = [[used.peak_mebibytes for used in it] for it in (returning, tenth)]
    report("peak memory, a backlog of 10,000 / of 1,000", (peaks[0], peaks[1]), "MiB", at_most=1.2)


class Approver:
    """Signed in to one service's console."""

    def __init__(self, address: str) -> None:
        self.connection, self.cookie = http.client.HTTPConnection(address), ""
        self.request("/console/sign-in", f"token={TOKENS['NOISY']}")

    def request(self, path: str, form: str | None = None) -> str:
        headers = {"Cookie": self.cookie, "Authorization": f"Bearer {TOKENS['NOISY']}"}
        self.connection.request("GET" if form is None else "POST", path, form, headers)
        response = self.connection.getresponse()
        self.cookie = response.getheader("set-cookie", self.cookie).partition(";")[0]
        require(response.status in (200, 303), f"{path} gave {response.status}")
        return response.read().decode()

    def wait_for(self, calls: int) -> None:
        while json.loads(self.request("/v1/overview"))["suspended"] < calls:
            time.sleep(0.1)

    def milliseconds(self) -> dict[str, float]:
        call = json.loads(self.request("/v1/approvals?limit=1"))["approvals"][0]
        page, times = f"/console/approvals/{call['call']}", {}
        for what, path, expected in (
            ("the queue", "/console/approvals", page),
            ("a call", page, "Your answer"),
            ("the list of runs", "/console/runs", "Older"),
            ("the list, by status", "/console/runs?status=suspended", "Waiting"),
            ("the list, with no match", "/console/runs?status=failed&agent=read", "No run matches"),
            ("a search for a rare word", "/console/runs?search=customer7%40example.com", "customer7@"),
            ("a search for a common word", "/console/runs?search=example.com", "@example.com"),
            ("a run", f"/console/runs/{call['run']}", "What it did"),
            ("the overview", "/console/overview", "Watching"),
        ):
            started = time.perf_counter()
            require(all(expected in self.request(path) for _ in range(10)), f"{path} lacks `{expected}`")
            times[what] = (time.perf_counter() - started) * 100
        form = "action=approve&guard=" + re.findall(r'name="guard" value="(\w+)"', self.request(page))[0]
        started = time.perf_counter()
        self.request(page, form)
        times["an approval, to the end of its run"] = (time.perf_counter() - started) * 1e3
        require(
            json.loads(self.request(f"/v1/runs/{call['run']}"))["status"] == "answered", "it did not reply"
        )
        return times


def console(binaries: Path, inbox: Path, scratch: Path) -> None:
    lazaret, home, sides = binaries / "lazaret", os.environ["LAZARET_HOME"], []
    (scratch / "desk.py").write_text('reply(text="Thank you.")\n{}')
    with dovecot(lazaret, scratch) as server, contextlib.ExitStack() as services:
        for runs, calls in ((100_000, 2_000), (1_000, 20)):
            folder, own = server.folder(f"Desk{runs}"), scratch / f"desk{runs}"
            (config := scratch / f"desk{runs}.toml").write_text(DESK + server.config(folder, "desk"))
            own.mkdir()
            os.environ["LAZARET_HOME"] = str(own / "home")
            _, address = services.enter_context(serving(lazaret, own, "--config", config))
            os.environ["LAZARET_HOME"] = home
            for number in range(calls):
                server.deliver(folder, samples.small_mail(number))
            Approver(address).wait_for(calls)
            load(binaries, address, inbox, 32, runs - calls)
            sides.append((address, folder, calls))

        def measured(turn: int, address: str, folder: Path, calls: int) -> dict[str, float]:
            times = (approver := Approver(address)).milliseconds()
            server.deliver(folder, samples.small_mail(calls + turn))
            approver.wait_for(calls)
            return times

        rounds = [[measured(turn, *side) for side in sides] for turn in range(3 * ROUNDS)]
    for what in rounds[0][0]:
        times = [many[what] for many, _ in rounds], [few[what] for _, few in rounds]
        report(f"{what}, with 100,000 runs and 2,000 waiting calls / a hundredth", times, "ms", at_most=2)
