"""The Python package, and workbooks."""

import json
import os
import statistics
import subprocess
import sys
import zipfile
from pathlib import Path

from measure import report, require, run

ROUNDS = 9
LINES = 100


def python(lazaret: Path, inbox: Path, out: Path) -> None:
    bench = Path(__file__).parent
    variables = os.environ | {"LAZARET_PROGRAM": str(lazaret), "PYTHONPATH": str(bench.with_name("python"))}
    command: list[str | Path] = [sys.executable, "-B", bench / "client_calls.py", inbox, out]
    rounds = [json.loads(subprocess.check_output(command, env=variables)) for _ in range(ROUNDS)]
    rates = [1 / it["batch"] for it in rounds], [1 / it["command"] for it in rounds]
    report("a batch from Python / the command", rates, "a second", at_least=0.8)
    added = sorted((it["call"] - it["command, singly"]) * 1e3 for it in rounds)
    call, median = statistics.median(it["call"] for it in rounds) * 1e3, statistics.median(added)
    print("what a warm call from Python adds to a small mail, over the command with --jobs 1")
    figures = f"{median:.2f} ms ({added[0]:.2f} to {added[-1]:.2f}) of {call:.2f}"
    print(f"  {figures}; target at most 1: {'met' if median <= 1 else 'MISSED'}")


def workbook(lazaret: Path, scratch: Path) -> None:
    """Each mail's result has 100 lines, and no two cells of text are the same."""
    config, schema = scratch / "workbook.toml", scratch / "workbook.json"
    config.write_text('agents.lines = { plan = "workbook.py", content = "text" }')
    line = '{"item": f"{documents[0][\'subject\']}, line {it}", "amount": it / 4}'
    (scratch / "workbook.py").write_text(f'{{"lines": [{line} for it in range({LINES})]}}')
    schema.write_text(
        json.dumps({"properties": {"lines": {"items": {"properties": {"item": {}, "amount": {}}}}}})
    )

    def peak(rows: int) -> float:
        mails, book = scratch / f"rows{rows}", scratch / "rows.xlsx"
        mails.mkdir(exist_ok=True)
        for number in range(rows // LINES):
            (mails / f"{number}.eml").write_text(
                f"From: a@example.com\nSubject: Invoice {number}\n\nHello.\n"
            )
        flags: list[str | Path] = ["--config", config, "--schema", schema, "--rows", "/lines", "--out", book]
        used = run([lazaret, "run", "lines", mails, *flags], scratch / "out.jsonl")
        with zipfile.ZipFile(book) as parts:
            require(parts.read("xl/worksheets/sheet1.xml").count(b"<row ") == rows + 1, "a row was lost")
        for file in scratch.glob("rows.xlsx*"):
            file.unlink()
        return used.peak_mebibytes

    peak(LINES)
    many, few = zip(*((peak(100_000), peak(10_000)) for _ in range(3)), strict=True)
    report("peak memory, a workbook of 100,000 rows / of 10,000", (many, few), "MiB", at_most=1.2)
