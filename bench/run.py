"""`make bench`: each pair of sides on the same inputs, in one run, with both answers checked.

usage: run.py FOLDER_WITH_THE_RELEASE_BINARIES [PART]...
"""

import functools
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import beside_peers
import chart
import desk
import journal
import languages
import ocr
import pdf
import review
import samples
import scaling
import service
import teams
import waiting
from measure import RATIOS, report

MAILS = 3_000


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
    times = json.loads(subprocess.check_output([binaries / "library", "sealing"]))
    report("a child that returns 1 KB, sealed / not", (times["sealed"], times["plain"]), "µs", at_most=1.1)


def rules(binaries: Path) -> None:
    times = json.loads(subprocess.check_output([binaries / "library", "rules"]))
    what = "a write with two rules and a quota of a million keys / with none"
    report(what, (times["ruled"], times["plain"]), "µs", at_most=1.2)


def plans(binaries: Path, scratch: Path) -> None:
    lazaret, project, guest = binaries / "lazaret", scratch / "compiled", scratch / "compiled.wasm"
    subprocess.run([lazaret, "new", project, "--lang", "python"], check=True, capture_output=True)
    shutil.copy(Path(__file__).with_name("ten_lines_compiled.py"), project / "agent.py")
    subprocess.run([lazaret, "build", project, "--out", guest], check=True, capture_output=True)
    times = json.loads(subprocess.check_output([binaries / "library", "plans", guest]))
    report("a ten-line plan / a compiled Python guest", (times["plan"], times["compiled"]), "µs", at_most=0.5)
    one_run = statistics.median(times["plan"])
    verdict = "met" if one_run <= 1_000 else "MISSED"
    print(f"  one run of the plan {one_run:.0f} µs; target at most 1,000: {verdict}")
    many, few = ([time / rows for time in times[f"{rows} rows"]] for rows in (10_000, 1_000))
    report("selecting from a row of 10,000 / of 1,000", (many, few), "µs", at_most=1.2)


def parts(binaries: Path, scratch: Path) -> dict[str, Callable[[], None]]:
    peers = binaries.with_name("tools") / "peers"
    lazaret, python = binaries / "lazaret", peers / "bin/python"
    inbox, out = scratch / "inbox", scratch / "out.jsonl"

    @functools.cache
    def versions() -> dict[str, str]:
        """Installs the peers when the first part needs them."""
        found = beside_peers.install(peers)
        print("Peers:", ", ".join(f"{name} {version}" for name, version in sorted(found.items())) or "none")
        return found

    return {
        "child": lambda: beside_peers.fresh_child(binaries, python, versions()),
        "parsing": lambda: beside_peers.parsing(binaries, scratch),
        "mail": lambda: beside_peers.small_mail(lazaret, inbox, out),
        "documents": lambda: beside_peers.documents(lazaret, python, versions(), scratch),
        "real-mail": lambda: beside_peers.real_mail(lazaret, scratch),
        "invoices": lambda: pdf.invoices(lazaret, python, versions(), scratch),
        "first": lambda: pdf.first_read(lazaret, scratch),
        "cores": lambda: beside_peers.cores(lazaret, inbox, out),
        "waiting": lambda: waiting.memory(lazaret, inbox, scratch),
        "chart": lambda: draw(binaries / "performance.svg"),
        "trees": lambda: trees(binaries),
        "sealing": lambda: sealing(binaries),
        "rules": lambda: rules(binaries),
        "plans": lambda: plans(binaries, scratch),
        "messages": lambda: scaling.many_messages(lazaret, scratch),
        "large": lambda: scaling.large_documents(lazaret, scratch),
        "large-mails": lambda: scaling.large_mails(lazaret, scratch),
        "tables": lambda: scaling.long_tables(lazaret, scratch),
        "slow": lambda: scaling.one_slow_input(lazaret, inbox, scratch),
        "audit": lambda: journal.audit_cost(lazaret, inbox, out),
        "growth": lambda: journal.growth(lazaret, inbox, scratch),
        "service": lambda: service.throughput_and_memory(binaries, inbox, scratch),
        "tenants": lambda: service.neighbours(binaries, inbox, scratch),
        "workers": lambda: service.workers(lazaret, inbox, scratch),
        "arrival": lambda: desk.arrival(lazaret, scratch),
        "backlog": lambda: desk.backlog(lazaret, scratch),
        "console": lambda: desk.console(binaries, inbox, scratch),
        "python": lambda: teams.python(lazaret, inbox, out),
        "workbook": lambda: teams.workbook(lazaret, scratch),
        "policy": lambda: review.policy(lazaret, inbox / "000000.eml", scratch),
        "languages": lambda: languages.compare(lazaret, scratch),
        "ocr": lambda: ocr.compare(lazaret, python, versions(), scratch),
    }


def draw(file: Path) -> None:
    file.write_text(chart.svg(RATIOS))
    print(f"the chart of these, for docs/performance.svg, is {file}")


def main() -> None:
    binaries, chosen = Path(sys.argv[1]), sys.argv[2:]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        known = parts(binaries, scratch)
        if unknown := [name for name in chosen if name not in known]:
            raise SystemExit(f"`{unknown[0]}` is not one of the parts: {' '.join(known)}")
        print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
        print("Medians, with the range of the ratio over the rounds.\n")
        os.environ["LAZARET_HOME"] = str(scratch / "home")
        (inbox := scratch / "inbox").mkdir()
        for number in range(MAILS):
            (inbox / f"{number:06}.eml").write_bytes(samples.small_mail(number))
        for name, part in known.items():
            if name in chosen or not chosen:
                part()


if __name__ == "__main__":
    main()
