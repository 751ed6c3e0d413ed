"""What an agent costs in each language: the project that `lazaret new` makes, on its sample mail."""

import json
import os
import shutil
import statistics
import subprocess
from pathlib import Path

from measure import report, require, run

ROUNDS = 3
MAILS = 200
ANSWER = {"topic": "refund", "orders": ["55107"]}


def compare(lazaret: Path, scratch: Path) -> None:
    for language in ("rust", "python", "js"):
        project, agent = scratch / language, scratch / f"{language}.wasm"
        for command in (["new", project, "--lang", language], ["build", project, "--out", agent]):
            subprocess.run([lazaret, *map(str, command)], check=True, capture_output=True)
        print(f"{language}: {agent.stat().st_size / 2**20:.1f} MiB")
        measure(lazaret, agent, project / "samples/refund.eml", scratch)


def measure(lazaret: Path, agent: Path, mail: Path, scratch: Path) -> None:
    out, inbox = scratch / "out.jsonl", scratch / f"{agent.stem}-inbox"
    inbox.mkdir()
    for number in range(MAILS):
        shutil.copy(mail, inbox / f"{number}.eml")
    cache = Path(os.environ["LAZARET_HOME"], "cache")
    run([lazaret, "run", "read", mail], out)
    others = set(cache.iterdir())

    def compilations(file: Path) -> int:
        command: list[str | Path] = [lazaret, "run", file, inbox]
        log = subprocess.run(
            command, env=os.environ | {"LAZARET_LOG": "debug"}, capture_output=True, check=True
        )
        return log.stderr.count(b" compiled agent=")

    counts = [compilations(agent), compilations(Path(shutil.copy(agent, scratch / "renamed.wasm")))]
    print(f"  compiled for {MAILS} mails {counts[0]} time, and under another name {counts[1]}", end="")
    print(f"; target once a digest: {'met' if counts == [1, 0] else 'MISSED'}")

    inspecting, compiling, starts, batches = [], [], [], []
    for _ in range(ROUNDS):
        for entry in set(cache.iterdir()) - others:
            entry.unlink()
        inspecting.append(run([lazaret, "inspect", agent], out).wall_seconds * 1e3)
        cold = run([lazaret, "run", agent, mail], out)
        starts.append(run([lazaret, "run", agent, mail], out))
        compiling.append((cold.wall_seconds - starts[-1].wall_seconds) * 1e3)
        batches.append(run([lazaret, "run", agent, inbox, "--jobs", "1"], out).wall_seconds)
        lines = [json.loads(line) for line in out.read_text().splitlines()]
        require([line["output"] for line in lines] == [ANSWER] * MAILS, f"{agent.name} gave a wrong answer")
    report("  inspecting / compiling", (inspecting, compiling), "ms", at_most=0.1)
    start = statistics.median(used.wall_seconds for used in starts)
    each = (statistics.median(batches) - start) / (MAILS - 1)
    peak = statistics.median(used.peak_mebibytes for used in starts)
    print(f"  one mail from a warm cache {start * 1e3:.0f} ms and {peak:.0f} MiB at the peak", end="")
    print(f"; each further mail {each * 1e3:.2f} ms and {lines[0]['spend']['fuel']:,} fuel", flush=True)
