"""The package, against the program in LAZARET_PROGRAM. `make test-interop` runs these."""

import asyncio
import datetime
import json
import os
import signal
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import pytest
from pydantic import AwareDatetime, BaseModel, Field, NaiveDatetime, field_validator

import lazaret

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPTED = EXAMPLES / "scripted.toml"
MAIL = b"From: ana@example.com\nSubject: Refund\n\nPlease refund order 55107.\n"

DESK = """scope.allow = ["tool:act", "effect:read", "effect:write"]
agents.desk = { plan = "plan.py", allow = ["tool:act", "effect:read", "effect:write"], content = "text" }
"""


class Claim(BaseModel):
    wants: Literal["refund", "information"]
    order: str | None = Field(default=None, pattern="^[0-9]{5}$")
    note: str


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def desk(plan, *tools, **options):
    Path("lazaret.toml").write_text(DESK)
    Path("plan.py").write_text(plan)
    return lazaret.Runtime("lazaret.toml", tools=tools, **options)


def eventually(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


def test_bytes_paths_and_named_documents_need_no_config():
    Path(odd := 'a "ü"\n&b.eml').write_bytes(MAIL)
    with lazaret.Runtime() as runtime:
        for given in (MAIL, bytearray(MAIL), odd, Path(odd), lazaret.Document(odd, MAIL), [odd]):
            assert runtime.run("triage", given).output["topic"] == "refund"
            assert runtime.run("read", given, input={}).output["subject"] == "Refund"
        result = runtime.run("read", odd)
        assert (result.source, result.ok, result.error, result.caveats) == (odd, True, None, [])
        assert result.spend.fuel > 0 and result.run and "/text" in result.untrusted
        long = runtime.run("read", lazaret.Document("long.txt", b"word " * 400_000))
        assert len(long.output["text"]) > 1_900_000
    with pytest.raises(lazaret.LazaretError, match="closed"):
        runtime.run("read", MAIL)


def test_an_agent_is_given_several_documents_and_its_input():
    with desk("{'n': len(documents), 'text': documents[1]['text'], 'x': input['x']}", act) as runtime:
        result = runtime.run("desk", [MAIL, lazaret.Document("b.txt", b"--\r\n--")], input={"x": "é"})
    assert result.output == {"n": 2, "text": "--\n--", "x": "é"}


def test_a_schema_gives_the_callers_type_and_closed_leaves_text_out():
    class Strict(Claim):
        @field_validator("note")
        @classmethod
        def refuse(cls, note):
            raise ValueError(note)

    with lazaret.Runtime(SCRIPTED) as runtime:
        result = runtime.run("extract", MAIL, schema=Claim, instructions="Be brief.")
        assert result.output == Claim(wants="refund", order="55107", note="Two chairs arrived cracked.")
        assert result.closed() == {"wants": "refund", "order": "55107"}
        assert runtime.run("extract", MAIL, schema={"type": "object"}).closed() in (None, {})
        refused = runtime.run("extract", MAIL, schema=Strict)
    assert (refused.status, refused.error.code, refused.output) == ("failed", "invalid_output", None)
    assert "chairs" not in repr(refused) + json.dumps(refused.json)


def test_a_time_needs_an_offset_only_if_its_type_says_so():
    with desk("input['time']", act) as runtime:
        for kind, accepted in (
            (datetime.datetime, [True, True]),
            (NaiveDatetime, [True, False]),
            (AwareDatetime, [False, True]),
        ):
            times = ("2026-03-04T10:00:00", "2026-03-04T10:00:00+01:00")
            assert [runtime.run("desk", input={"time": it}, schema=kind).ok for it in times] == accepted


def test_a_failed_input_is_a_result_and_a_mistake_is_an_exception():
    Path("lazaret.toml").write_text("limits.input_size = '1MiB'")
    with lazaret.Runtime() as runtime:
        inputs = ["missing.eml", ".", b"x" * (30 << 20), b"\0\1\2", MAIL]
        codes = [it.error and it.error.code for it in runtime.run_all("read", inputs)]
        assert codes == ["invalid_input", "invalid_input", "limit_exceeded", "unsupported", None]
        assert asyncio.run(runtime.arun("read", inputs[2])).error.code == "limit_exceeded"
        with pytest.raises(lazaret.RequestError, match="raed"):
            runtime.run("raed", MAIL)
        with pytest.raises(lazaret.RequestError):
            runtime.run("read", MAIL, schema={"type": 1})
        with pytest.raises(TypeError, match="shema"):
            runtime.run("read", MAIL, shema=Claim)
        with pytest.raises(TypeError, match="iterable of inputs"):
            runtime.run_all("read", "inbox")
    Path("lazaret.toml").write_text("[limits]\nfule = 1")
    with pytest.raises(lazaret.ConfigError, match=r"lazaret\.toml:2.*fule"):
        lazaret.Runtime()
    with pytest.raises(lazaret.ConfigError, match=r"absent\.toml"):
        lazaret.Runtime("absent.toml")


def test_a_batch_is_lazy_and_in_order_and_threads_and_tasks_share_a_runtime():
    taken, numbers = [], [str(it) for it in range(100)]

    def mails():
        for number in numbers:
            taken.append(number)
            yield f"From: a@example.com\nSubject: {number}\n\nHello.\n".encode()

    async def concurrently(runtime):
        streamed = [it async for it in runtime.arun_all("read", mails(), jobs=7)]
        return streamed + await asyncio.gather(*(runtime.arun("read", it) for it in mails()))

    with lazaret.Runtime() as runtime, ThreadPoolExecutor(8) as threads:
        batch = runtime.run_all("read", mails(), jobs=4)
        results = [next(batch)]
        assert len(taken) == 4
        results += [*batch, *threads.map(lambda it: runtime.run("read", it), mails())]
        results += asyncio.run(concurrently(runtime))
    assert [it.output["subject"] for it in results] == numbers * 4


@lazaret.tool(effect="read")
def act(json: datetime.date, count: int = 2, _id: str | None = None) -> dict[str, str]:
    """Looks a day up."""
    if count == 404:
        raise lazaret.NotFound
    return {"day": json.strftime("%A") * (2 // count)}


def test_a_function_is_a_tool_with_its_hints_as_its_schema(caplog):
    assert act(datetime.date(2026, 3, 2)) == {"day": "Monday"}
    with desk("act(**input)", act) as runtime:
        result = runtime.run("desk", input={"json": "2026-03-02"})
        assert result.output == {"day": "Monday"} and result.untrusted
        for wrong, code in (
            ({"count": "many"}, "invalid_input"),
            ({"other": 1}, "invalid_input"),
            ({"count": 404}, "tool_failed"),
            ({"count": 0}, "tool_failed"),
        ):
            failed = runtime.run("desk", input={"json": "2026-03-02", **wrong})
            assert failed.error.code == code and "division" not in json.dumps(failed.json)
    assert "ZeroDivisionError" in caplog.text


def test_a_tool_must_state_its_effect_and_its_types():
    with pytest.raises(TypeError):
        lazaret.tool()
    with pytest.raises(lazaret.ConfigError, match="effect"):
        lazaret.Runtime(tools=[print])
    with pytest.raises(lazaret.ConfigError, match="type hint"):
        lazaret.tool(effect="read")(lambda order: order)
    for table, cause in (({"effect": "wirte"}, "wirte"), ({"effect": "read", "trustde": True}, "trustde")):
        with pytest.raises(lazaret.ConfigError, match=cause):
            lazaret.Runtime(tools=[lazaret.tool(**table)(act.function)])


def test_a_write_passes_the_gate_and_the_callback_answers_approvals():
    paid, asked = [], []

    @lazaret.tool(effect="write", name="act", bounds={"amount": {"maximum": 100}})
    def pay(amount: int) -> None:
        paid.append(amount)
        if amount == 13:
            raise RuntimeError

    def approve(question):
        asked.append(question)
        return {10: True, 13: True, 20: "yes"}[question.arguments["amount"]]

    plan = "documents[0]['text']\nact(amount=input['amount'])\n{}"
    with desk(plan, pay, approve=approve) as runtime:
        statuses = [runtime.run("desk", MAIL, input={"amount": it}).status for it in (10, 20, 30, 500, 13)]
    assert statuses == ["answered", "blocked", "blocked", "blocked", "outcome_unknown"]
    assert paid == [10, 13] and len(asked) == 4 and asked[0].tool == "act" and asked[0].tainted_by
    with desk(plan, pay) as runtime:
        assert runtime.run("desk", MAIL, input={"amount": 10}).status == "blocked"


def test_a_tool_falls_under_the_lock():
    desk("{}", act).close()
    assert lazaret.command("lock", tools=[act]) == lazaret.command("check", tools=[act]) == 0
    assert lazaret.command("inspect", tools=[act]) == 0
    desk("{}", act).close()
    wider = lazaret.tool(effect="read", trusted=True)(act.function)
    assert lazaret.command("check", tools=[wider]) == 1
    with pytest.raises(lazaret.ConfigError, match="lock"):
        desk("{}", wider)


def test_a_tool_falls_under_the_policy(monkeypatch):
    Path("policy.toml").write_text('forbid = ["trusted-results"]')
    monkeypatch.setenv("LAZARET_POLICY", "policy.toml")
    desk("{}", act).close()
    with pytest.raises(lazaret.ConfigError, match="a policy does not allow this"):
        desk("{}", lazaret.tool(effect="read", trusted=True)(act.function))


def test_an_async_tool_runs_on_the_callers_loop_and_cancelling_a_call_stops_its_run():
    loops, started = [], threading.Event()

    @lazaret.tool(effect="read", name="act")
    async def wait(seconds: float) -> int:
        loops.append(asyncio.get_running_loop())
        started.set()
        await asyncio.sleep(seconds)
        return 1

    async def main(runtime):
        call = asyncio.create_task(runtime.arun("desk", input={"seconds": 600}))
        await asyncio.to_thread(started.wait)
        assert loops == [asyncio.get_running_loop()]
        assert runtime.run("desk", input={"seconds": 0}).output == 1
        call.cancel()
        assert (await runtime.arun("desk", input={"seconds": 0})).output == 1
        command = [sys.executable, "-m", "lazaret", "runs", "--json", "--status", "cancelled"]
        await asyncio.to_thread(eventually, lambda: b'"caller":"python"' in subprocess.check_output(command))

    with desk("act(**input)", wait) as runtime:
        asyncio.run(main(runtime))
        assert runtime.run("desk", input={"seconds": 0}).output == 1


def test_if_the_process_dies_pending_calls_raise_and_the_next_starts_another():
    @lazaret.tool(effect="read", name="act")
    def kill() -> None:
        os.kill(runtime._process._child.pid, signal.SIGKILL)

    with desk("act()", kill) as runtime:
        for call in (
            lambda: runtime.run("desk"),
            lambda: asyncio.run(runtime.arun("desk")),
            lambda: list(runtime.run_all("desk", [(), ()])),
        ):
            folder = runtime._process.folder
            with pytest.raises(lazaret.ProcessError, match="-9"):
                call()
            assert runtime.run("read", MAIL).ok and not folder.exists()


def test_the_process_is_private_and_ends_with_its_parent_even_if_a_fork_lives_on():
    script = f"""import lazaret, os, sys
runtime = lazaret.Runtime()
if os.fork():
    print(runtime._process._child.pid, runtime._process.folder, flush=True)
else:
    print(runtime.run("read", {MAIL!r}).status, file=sys.stderr, flush=True)
sys.stdin.read()"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as parent:
        pid, folder = parent.stdout.readline().split()
        assert parent.stderr.readline() == "answered\n"
        assert stat.S_IMODE(Path(folder).stat().st_mode) == 0o700
        parent.kill()
        eventually(lambda: has_ended(pid))
        assert not Path(folder).exists()


def test_the_pydantic_ai_example_passes_on_no_text_of_the_mail():
    mail = EXAMPLES / "inbox/01-refund.eml"
    command = [sys.executable, EXAMPLES / "python/quarantine.py", "test", SCRIPTED, mail]
    # That model calls each tool, and answers with what it was given.
    assert json.loads(subprocess.check_output(command)) == {
        "read_mail": {"order": "55107", "wants": "refund"}
    }
