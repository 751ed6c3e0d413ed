"""PDF to text: beside the fastest libraries, and at a first start."""

import itertools
import os
import re
import shutil
from pathlib import Path

import samples
from beside_peers import PEERS, ROUNDS, Sides, printed
from measure import not_measured, report, require, run
from scaling import results

FILES = 110


def words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text))


def invoices(lazaret: Path, python: Path, versions: dict[str, str], scratch: Path) -> None:
    """On the PDFs in `INVOICES`, repeated to make 110. Lazaret's start-up is counted, and a peer's is not."""
    originals = sorted(Path(os.environ["INVOICES"]).glob("*.pdf")) if "INVOICES" in os.environ else []
    (folder := scratch / "invoices").mkdir()
    for number, file in zip(range(FILES), itertools.cycle(originals), strict=False):
        shutil.copy(file, folder / f"{number:03}.pdf")
    for peer, target in (("pymupdf", 1), ("pypdfium2", None)):
        what, out = f"lazaret / {peer}, real invoices to text by CPU time", scratch / "out.jsonl"
        if not originals or peer not in versions:
            cause = "the peer is not installed" if originals else "set INVOICES to a folder of PDFs"
            not_measured(what, cause)
            continue
        times: Sides = ([], [])
        for _ in range(ROUNDS):
            times[0].append(run([lazaret, "run", "read", folder], out).cpu_seconds * 1e3 / FILES)
            theirs = printed(python, PEERS / "pdf_text.py", peer, folder)
            times[1].append(theirs["cpu_seconds"] * 1e3 / FILES)
            for own, text in zip(results(out), theirs["texts"], strict=True):
                shared = words(text) & words(own["output"]["text"])
                require(len(shared) > 0.9 * len(words(text)), f"{peer} reads other words in {own['source']}")
        report(what, times, "ms a file", at_most=target)


def first_read(lazaret: Path, scratch: Path) -> None:
    (file := scratch / "first.pdf").write_bytes(samples.pdf(1))
    times: Sides = ([], [])
    for number in range(2 * ROUNDS):
        command: list[str | Path] = [
            "env",
            f"LAZARET_HOME={scratch}/new-{number}",
            lazaret,
            "run",
            "read",
            file,
        ]
        for side in times:
            side.append(run(command, scratch / "out.jsonl").wall_seconds * 1e3)
            [result] = results(scratch / "out.jsonl")
            require(samples.closing(1) in result["output"]["text"], "the PDF was misread")
    report("the first read of a PDF in an empty home / the second", times, "ms", at_most=3)
