"""`make bench`: each pair of sides on the same inputs, in one run, with both answers checked.

usage: run.py FOLDER_WITH_THE_RELEASE_BINARIES
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import journal
import languages
import samples
import scaling
import service
from measure import report, run
from scaling import check_mail

MAILS = 3_000
ROUNDS = 5


def child_cost(binaries: Path) -> None:
    times = json.loads(subprocess.check_output([binaries / "child-cost"]))
    report(
        "a governed fresh child / a bare tuned instance and call",
        (times["governed"], times["bare"]),
        "µs",
        at_most=3,
    )
    report("the same child with the audit / without", (times["audited"], times["governed"]), "µs")


def trees(binaries: Path) -> None:
    figures = json.loads(subprocess.check_output([binaries / "trees"]))
    for what, unit, first, second in (
        ("eight branches / one, on a model that takes 250 ms", "ms", "8 slow", "1 slow"),
        ("a child of 1,000 / of 10 in a tree, in turn", "µs", "1000 in turn", "10 in turn"),
        ("a child of 1,000 / of 10 in a tree, at once", "µs", "1000 at once", "10 at once"),
        ("the host's heap for each of 32 children: a 16 MiB document / 1 KiB", "KiB", "large", "small"),
    ):
        report(what, (figures[f"{unit}, {first}"], figures[f"{unit}, {second}"]), unit, at_most=1.2)


def sealing(binaries: Path) -> None:
    times = json.loads(subprocess.check_output([binaries / "sealing"]))
    report("a child that returns 1 KB, sealed / not", (times["sealed"], times["plain"]), "µs", at_most=1.1)


def small_mail(lazaret: Path, inbox: Path, out: Path) -> None:
    peer = Path(__file__).with_name("python_email.py")
    commands: list[list[str | Path]] = [[sys.executable, peer, inbox], [lazaret, "run", "read", inbox]]
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(ROUNDS):
        for command, side in zip(commands, times, strict=True):
            side.append(run(command, out).cpu_seconds * 1e6 / MAILS)
            check_mail(out, MAILS)
    report(
        f"{MAILS:,} small mails, CPU time with start-up: Python's email / lazaret run read",
        times,
        "µs a mail",
        at_least=5,
    )


def starts(lazaret: Path, mail: Path) -> None:
    """This goes first, while the cache is empty."""

    def compilations() -> int:
        command: list[str | Path] = [lazaret, "run", "triage", mail]
        log = subprocess.run(
            command, env=os.environ | {"LAZARET_LOG": "debug"}, capture_output=True, check=True
        )
        return log.stderr.count(b" compiled agent=")

    first, second = compilations(), compilations()
    verdict = "met" if first > 0 and second == 0 else "MISSED"
    print("components compiled")
    print(f"  first start {first}, second start {second}; target none in the second: {verdict}")


def main() -> None:
    binaries = Path(sys.argv[1])
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print("Medians, with the range of the ratio over the rounds.\n")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LAZARET_HOME"] = str(Path(scratch, "home"))
        inbox, out = Path(scratch, "inbox"), Path(scratch, "out.jsonl")
        inbox.mkdir()
        for number in range(MAILS):
            (inbox / f"{number:06}.eml").write_bytes(samples.small_mail(number))
        starts(binaries / "lazaret", inbox / "000000.eml")
        child_cost(binaries)
        trees(binaries)
        sealing(binaries)
        small_mail(binaries / "lazaret", inbox, out)
        scaling.many_messages(binaries / "lazaret", Path(scratch))
        scaling.large_documents(binaries / "lazaret", Path(scratch))
        scaling.one_slow_input(binaries / "lazaret", inbox, Path(scratch))
        journal.audit_cost(binaries / "lazaret", inbox, out)
        journal.growth(binaries / "lazaret", inbox, Path(scratch))
        service.throughput_and_memory(binaries, inbox, Path(scratch))
        service.neighbours(binaries, inbox, Path(scratch))
        service.workers(binaries / "lazaret", inbox, Path(scratch))
        languages.compare(binaries / "lazaret", Path(scratch))


if __name__ == "__main__":
    main()
