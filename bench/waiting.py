"""The memory that many runs take while they wait on a model."""

import asyncio
import json
import resource
from pathlib import Path

from measure import report, require, run
from scaling import results

RUNS = 2_000

CONFIG = """scope.allow = ["model:default"]
limits.timeout = "5m"
models.default = {{ api = "openai-chat", base_url = "http://127.0.0.1:{port}/v1", model = "slow" }}
"""
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
REPLY = json.dumps({"choices": [{"message": {"content": '{"ok": true}'}, "finish_reason": "stop"}]}).encode()


async def peak_mebibytes(lazaret: Path, mails: list[Path], scratch: Path) -> float:
    """The model answers nobody until every run has asked."""
    everyone = asyncio.Barrier(RUNS)

    async def model(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(head.lower().partition(b"content-length:")[2].split()[0]))
        await everyone.wait()
        writer.write(
            b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%s" % (len(REPLY), REPLY)
        )
        writer.close()

    async with await asyncio.start_server(model, "127.0.0.1", backlog=RUNS) as server:
        config, schema, out = scratch / "slow.toml", scratch / "ok.json", scratch / "out.jsonl"
        config.write_text(CONFIG.format(port=server.sockets[0].getsockname()[1]))
        schema.write_text(json.dumps(SCHEMA))
        flags: list[str | Path] = ["--config", config, "--schema", schema, "--jobs", str(RUNS)]
        used = await asyncio.to_thread(run, [lazaret, "run", "extract", *mails, *flags], out)
    require(
        [it["output"] for it in results(out)] == [{"ok": True}] * RUNS, "a waiting run gave a wrong answer"
    )
    return used.peak_mebibytes


def memory(lazaret: Path, inbox: Path, scratch: Path) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * RUNS), most))
    peaks = [asyncio.run(peak_mebibytes(lazaret, sorted(inbox.iterdir())[:RUNS], scratch)) for _ in range(3)]
    report(f"{RUNS:,} runs that wait on a model / 1 GiB", (peaks, [1_024] * len(peaks)), "MiB", at_most=1)
