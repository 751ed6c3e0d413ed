"""Times the Python package. It prints seconds as JSON.

usage: client_calls.py INBOX OUT
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import lazaret


def main(inbox: Path, out: Path) -> None:
    files, times = sorted(inbox.iterdir()), dict[str, float]()
    mails = [file.read_bytes() for file in files[:1_000]]
    for name, flags in (("command", []), ("command, singly", ["--jobs", "1"])):
        started = time.perf_counter()
        with out.open("wb") as sink:
            subprocess.check_call([os.environ["LAZARET_PROGRAM"], "run", "read", inbox, *flags], stdout=sink)
        times[name] = (time.perf_counter() - started) / len(files)

    # The batch's time includes the start of its process, as the command's does.
    started = time.perf_counter()
    with lazaret.Runtime() as runtime:
        subjects = [it.output and it.output["subject"] for it in runtime.run_all("read", files)]
        times["batch"] = (time.perf_counter() - started) / len(files)
        calls = []
        for mail, subject in zip(mails, subjects, strict=False):
            started = time.perf_counter()
            result = runtime.run("read", mail)
            calls.append(time.perf_counter() - started)
            if not result.output or result.output["subject"] != subject:
                raise SystemExit("a call gave another answer than the batch")
    if subjects != [json.loads(line)["output"]["subject"] for line in out.read_text().splitlines()]:
        raise SystemExit("the batch gave other answers than the command")
    print(json.dumps({**times, "call": statistics.mean(calls)}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
