"""Runs a command and reports what it used, and prints a comparison against its target."""

import contextlib
import os
import re
import statistics
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Used:
    cpu_seconds: float
    wall_seconds: float
    peak_mebibytes: float


@dataclass(frozen=True)
class Ratio:
    what: str
    lowest: float
    median: float
    highest: float
    target: float
    is_ceiling: bool

    def margin(self, value: float) -> float:
        """How many times better than the target it is."""
        return self.target / value if self.is_ceiling else value / self.target


# Each that has been reported with a target.
RATIOS: list[Ratio] = []


def run(command: Sequence[str | Path], out: Path, *, may_fail: bool = False) -> Used:
    """Runs to the end with standard output in `out`. CPU time is user plus system, on all threads."""
    with out.open("wb") as sink:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=sink)
        peaks = [0.0]
        watcher = threading.Thread(target=watch_memory, args=(process.pid, peaks))
        watcher.start()
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - started
    watcher.join()
    process.returncode = os.waitstatus_to_exitcode(status)
    require(process.returncode in (0, int(may_fail)), f"{command[0]} exited with {process.returncode}")
    return Used(usage.ru_utime + usage.ru_stime, wall_seconds, peaks[-1])


def watch_memory(pid: int, peaks: list[float]) -> None:
    """The peak that `wait4` gives starts from this process's own, so Linux is asked while it runs."""
    with contextlib.suppress(OSError):
        while found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            peaks.append(int(found[1]) / 1024)
            time.sleep(0.005)


def require(condition: bool, otherwise: str) -> None:
    """A wrong answer voids the measurement."""
    if not condition:
        raise SystemExit(f"bench: {otherwise}")


def not_measured(what: str, cause: str) -> None:
    print(f"{what}\n  not measured: {cause}", flush=True)


def report(
    what: str,
    sides: tuple[Sequence[float], Sequence[float]],
    unit: str,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> None:
    """Prints the median of the first side over the second, taken round by round, with its range."""
    ratios = sorted(first / second for first, second in zip(*sides, strict=True))
    ratio = statistics.median(ratios)
    first, second = (statistics.median(side) for side in sides)
    verdict = ""
    if at_most is not None:
        verdict = f"; target at most {at_most:g}x: {'met' if ratio <= at_most else 'MISSED'}"
    if at_least is not None:
        verdict = f"; target at least {at_least:g}x: {'met' if ratio >= at_least else 'MISSED'}"
    if target := at_most or at_least:
        RATIOS.append(Ratio(what, ratios[0], ratio, ratios[-1], target, is_ceiling=at_most is not None))
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    print(f"{what}\n  {first:,.1f} / {second:,.1f} {unit} = {ratio:.2f}x ({spread}){verdict}", flush=True)
