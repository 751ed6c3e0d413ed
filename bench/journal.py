"""What the journal costs, and whether that grows with it."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import Used, report, require, run
from scaling import check_mail, results

ROUNDS = 15
FEW, MANY = 10_000, 100_000

# With ten times the runs stored, this many times as long still counts as flat.
FLAT = 1.2


def journal_file() -> Path:
    return Path(os.environ["LAZARET_HOME"], "journal.sqlite")


@contextlib.contextmanager
def journal_of(stored: Path | None) -> Iterator[None]:
    """Puts a copy of a journal in place, or none."""
    journal_file().unlink(missing_ok=True)
    if stored:
        shutil.copy(stored, journal_file())
        os.sync()
    yield
    with contextlib.closing(sqlite3.connect(journal_file())) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def read(lazaret: Path, inbox: Path, out: Path, *flags: str) -> Used:
    used = run([lazaret, "run", "read", inbox, *flags], out)
    check_mail(out, len(list(inbox.iterdir())))
    return used


def both_ways(lazaret: Path, inbox: Path, out: Path, turn: int) -> tuple[Used, Used]:
    """With the audit and without. Each side goes first in every other round."""
    sides: list[tuple[str, ...]] = [(), ("--no-journal",)]
    used = {flags: read(lazaret, inbox, out, *flags) for flags in (sides if turn % 2 else reversed(sides))}
    return used[sides[0]], used[sides[1]]


def audit_cost(lazaret: Path, inbox: Path, out: Path) -> None:
    mails = len(list(inbox.iterdir()))
    with journal_of(None):
        rounds = [both_ways(lazaret, inbox, out, turn) for turn in range(ROUNDS)]
    verified = json.loads(subprocess.check_output([lazaret, "audit", "verify", "--json"]))
    require(verified["entries"] == 2 * mails * ROUNDS, "the audit lacks entries")
    what = f"{mails:,} small mails with the audit / without"
    for kind, field in (("CPU time", "cpu_seconds"), ("time on the clock", "wall_seconds")):
        on, off = ([getattr(used, field) * 1e3 for used in side] for side in zip(*rounds, strict=True))
        report(f"{what}: {kind}", (on, off), "ms", at_most=1.15)
    audited = journal_file().stat().st_size / (mails * ROUNDS)

    with journal_of(None):
        read(lazaret, inbox, out, "--record")
    before = journal_file().stat().st_size
    with journal_of(journal_file().rename(out.with_name("recorded.sqlite"))):
        read(lazaret, inbox, out, "--record")
    recorded = (journal_file().stat().st_size - before) / mails
    size = sum(mail.stat().st_size for mail in inbox.iterdir()) / mails
    print(f"an audited mail in the journal\n  {audited:,.0f} bytes")
    report("a recorded mail in the journal / its size", ([recorded], [size]), "bytes", at_most=2)


def growth(lazaret: Path, inbox: Path, scratch: Path) -> None:
    out, filler = scratch / "out.jsonl", scratch / "filler.mbox"
    middle_runs: dict[int, str] = {}
    for count in (FEW, MANY):
        filler.write_bytes(b"From a@example.com Tue Mar  3 08:15:00 2026\nSubject: Hi\n\nHi.\n\n" * count)
        with journal_of(None):
            run([lazaret, "run", "read", filler], out)
        middle_runs[count] = results(out)[count // 2]["run"]
        journal_file().rename(scratch / f"{count}.sqlite")

    def looking(expected: str, *arguments: str) -> float:
        times = [run([lazaret, *arguments], out).cpu_seconds for _ in range(10)]
        require(expected in out.read_text(encoding="utf-8"), f"`{arguments[0]}` did not say `{expected}`")
        return sum(times) * 100

    def measured(count: int) -> dict[str, float]:
        with journal_of(scratch / f"{count}.sqlite"):
            return {
                "`runs`": looking("50 runs", "runs"),
                "`runs --status failed`": looking("0 runs", "runs", "--status", "failed"),
                "`show`": looking("answered", "show", middle_runs[count]),
                "a batch of small mail": read(lazaret, inbox, out).cpu_seconds * 1e3,
            }

    def listing_all(count: int) -> float:
        with journal_of(scratch / f"{count}.sqlite"):
            peak = run([lazaret, "runs", "--all", "--json"], out).peak_mebibytes
        require(len(results(out)[0]["runs"]) == count, "`runs --all` left some out")
        return peak

    peaks = [listing_all(MANY) for _ in range(3)], [listing_all(FEW) for _ in range(3)]
    report(f"`runs --all --json`, peak memory with {MANY:,} / {FEW:,} runs", peaks, "MiB", at_most=FLAT)

    rounds = [(measured(MANY), measured(FEW)) for _ in range(ROUNDS)]
    for what in rounds[0][0]:
        sides = [many[what] for many, _ in rounds], [few[what] for _, few in rounds]
        report(f"{what}, CPU time with {MANY:,} / {FEW:,} runs stored", sides, "ms", at_most=FLAT)
