"""The service on loopback: throughput, memory, one tenant beside another, and the workers' overhead."""

import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measure import not_measured, report, require, run
from scaling import check_mail

ROUNDS = 5
CLIENTS = 32

TENANTS = """limits = { fuel = "1000000G", timeout = "10m" }
agents.spin.wasm = "spin.wasm"
tokens.quiet.token_env = "QUIET"
tokens.noisy.token_env = "NOISY"
"""
SLOW_MODEL = """scope.allow = ["model:default"]
models.default = { api = "scripted", replies = [{ text = '{"summary": "A summary."}', delay = "500ms" }] }
"""
TOKENS = {"QUIET": "q" * 32, "NOISY": "n" * 32}


@contextlib.contextmanager
def started(command: list[str | Path], ready: str, log: Path) -> Iterator[tuple[int, re.Match[str]]]:
    """Gives its process's id, and the part of its log that says it is ready."""
    with log.open("wb") as sink, subprocess.Popen(command, stderr=sink, env=os.environ | TOKENS) as process:
        try:
            while not (found := re.search(ready, log.read_text())):
                require(process.poll() is None, f"{command[0]} did not start: {log.read_text()}")
                time.sleep(0.05)
            yield process.pid, found
        finally:
            process.kill()


@contextlib.contextmanager
def serving(lazaret: Path, scratch: Path, *flags: str | Path) -> Iterator[tuple[int, str]]:
    command: list[str | Path] = [lazaret, "serve", "--listen", "127.0.0.1:0", *flags]
    with started(command, r'"address":"([^"]+)"', scratch / "serve.log") as (pid, found):
        yield pid, found[1]


def load(binaries: Path, address: str, inbox: Path, clients: int, requests: int) -> dict[str, Any]:
    command = [binaries / "load", address, inbox, clients, requests, TOKENS["QUIET"]]
    figures: dict[str, Any] = json.loads(subprocess.check_output([str(part) for part in command]))
    require(figures["answered"] == requests, f"only {figures['answered']} of {requests} were answered")
    return figures


def call(address: str, path: str, method: str = "GET") -> str:
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        headers = {"Authorization": f"Bearer {TOKENS['NOISY']}", "Prefer": "respond-async"}
        connection.request(method, path, headers=headers)
        return connection.getresponse().read().decode()


def level(address: str, name: str) -> int:
    return int(call(address, "/metrics").partition(f"\nlazaret_{name} ")[2].split()[0])


def resident_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def throughput_and_memory(binaries: Path, inbox: Path, scratch: Path) -> None:
    lazaret, mails, out = binaries / "lazaret", len(list(inbox.iterdir())), scratch / "out.jsonl"
    with serving(lazaret, scratch) as (_, address):
        load(binaries, address, inbox, CLIENTS, 1_000)
        print(f"{CLIENTS} clients, with default settings\n  1,000 answers and no refusal: met")
        rates: tuple[list[float], list[float]] = ([], [])
        for _ in range(ROUNDS):
            rates[0].append(mails / load(binaries, address, inbox, CLIENTS, mails)["seconds"])
            rates[1].append(mails / run([lazaret, "run", "read", inbox], out).wall_seconds)
            check_mail(out, mails)
        report("the service / the batch command, on the same mail", rates, "a second", at_least=0.5)
    with serving(lazaret, scratch) as (pid, address):
        sizes = []
        for requests in (10_000, 90_000):
            load(binaries, address, inbox, CLIENTS, requests)
            sizes.append([resident_mebibytes(pid)])
        report("its memory after 100,000 requests / 10,000", (sizes[1], sizes[0]), "MiB", at_most=1.2)
        left = level(address, "live_instances")
        print(f"  live instances afterwards {left}; target 0: {'MISSED' if left else 'met'}")


def neighbours(binaries: Path, inbox: Path, scratch: Path) -> None:
    (scratch / "tenants.toml").write_text(TENANTS)
    (scratch / "spin.wasm").write_bytes(subprocess.check_output([binaries / "load", "spinner"]))
    times: tuple[list[float], list[float]] = ([], [])
    with serving(binaries / "lazaret", scratch, "--config", scratch / "tenants.toml") as (_, address):
        for _ in range(ROUNDS):
            times[1].append(load(binaries, address, inbox, 1, 2_000)["p99_ms"])
            spinning = [
                json.loads(call(address, "/v1/agents/spin/runs?input=true", "POST")) for _ in range(16)
            ]
            times[0].append(load(binaries, address, inbox, 1, 2_000)["p99_ms"])
            require(level(address, "live_instances") == len(spinning), "the guests did not keep spinning")
            for accepted in spinning:
                call(address, f"/v1/runs/{accepted['run']}/cancel", "POST")
    report("a tenant's p99 beside 16 spinning guests of another / alone", times, "ms", at_most=3)


@contextlib.contextmanager
def cluster(lazaret: Path, store: Path, count: int, *flags: str | Path) -> Iterator[str]:
    """A new NATS server with `count` workers. Gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = str(unused.getsockname()[1])
    server: list[str | Path] = ["nats-server", "-js", "-a", "127.0.0.1", "-p", port, "-sd", store]
    url = f"nats://127.0.0.1:{port}"
    with contextlib.ExitStack() as running:
        running.enter_context(started(server, "Server is ready", store.with_suffix(".log")))
        for number in range(count):
            log = store.with_suffix(f".{number}.log")
            running.enter_context(started([lazaret, "worker", "--nats", url, *flags], "ready", log))
        yield url


def workers(lazaret: Path, inbox: Path, scratch: Path) -> None:
    if not shutil.which("nats-server"):
        not_measured("workers", "nats-server is not installed")
        return
    mails, out = len(list(inbox.iterdir())), scratch / "out.jsonl"
    times: tuple[list[float], list[float]] = ([], [])
    stores = [scratch / f"nats-{number}" for number in range(3)]
    for store in stores:
        with cluster(lazaret, store, 1) as url:
            for flags, side in zip((["--nats", url], []), times, strict=True):
                side.append(run([lazaret, "run", "read", inbox, *flags], out).wall_seconds * 1e6 / mails)
                check_mail(out, mails)
    report("a mail through NATS and a worker / a local run", times, "µs a mail", at_most=5)
    stored = [sum(it.stat().st_size for it in store.rglob("*.blk")) for store in stores]
    print(f"  NATS stores {statistics.median(stored) / mails:,.0f} bytes a mail", flush=True)

    (config := scratch / "slow-model.toml").write_text(SLOW_MODEL)
    some = sorted(inbox.iterdir())[:120]

    def rate(count: int, turn: int) -> float:
        with cluster(lazaret, scratch / f"slow-{count}-{turn}", count, "--config", config) as url:
            used = run([lazaret, "run", "summarize", *some, "--config", config, "--nats", url], out)
        require(out.read_text().count("A summary.") == len(some), "a summary is missing")
        return len(some) / used.wall_seconds

    rates = [rate(3, turn) for turn in range(3)], [rate(1, turn) for turn in range(3)]
    report("three workers / one, on a model that takes 500 ms", rates, "mails a second")
