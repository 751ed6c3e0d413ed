"""Lazaret beside the limits, and beside the tools that people use with no sandbox."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import samples
from measure import not_measured, report, require, run
from scaling import check_mail, results

ROUNDS = 5
PEERS = Path(__file__).with_name("peers")
DOCUMENTS = 40

Sides = tuple[list[float], list[float]]


def printed(*command: str | Path | int) -> Any:
    environment = os.environ | {"PYTHONPATH": str(PEERS.parent)}
    return json.loads(subprocess.check_output([str(part) for part in command], env=environment))


def install(folder: Path) -> dict[str, str]:
    """Gives the version of each peer that could be installed and imported."""
    if not (folder / "bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    lines = (PEERS / "requirements.txt").read_text().splitlines()
    wanted = [line for line in lines if not line.startswith("#")]
    for peer in wanted:
        subprocess.run([folder / "bin/pip", "install", "--quiet", peer], capture_output=True, check=False)
    names = {"extism-sys", *(peer.partition("[")[0] for peer in wanted)}
    installed = printed(folder / "bin/pip", "list", "--format=json", "--disable-pip-version-check")
    versions = {it["name"].lower().replace("_", "-"): it["version"] for it in installed}
    versions = {name: version for name, version in versions.items() if name in names}
    for name in versions.keys() - {"extism-sys"}:
        module = name.removeprefix("python-")
        if subprocess.run([folder / "bin/python", "-c", f"import {module}"], capture_output=True).returncode:
            del versions[name]
    if shutil.which("bwrap"):
        versions["bubblewrap"] = subprocess.check_output(["bwrap", "--version"], text=True).split()[-1]
    return versions


def bubblewrapped(runs: int) -> float | None:
    """The least that it can be: a small program, with no /proc or /dev, which is handed the document."""
    command = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "/bin/echo", '{"ok":true}']
    started = time.perf_counter()
    for _ in range(runs):
        done = subprocess.run(command, input=b"x" * 1_024, capture_output=True, check=False)
        if done.stdout != b'{"ok":true}\n':
            return None
    return (time.perf_counter() - started) * 1e6 / runs


def fresh_child(binaries: Path, python: Path, versions: dict[str, str]) -> None:
    own: dict[str, list[float]] = {"bare": [], "governed": [], "audited": []}
    extism, bubblewrap = [], []
    for _ in range(3 * ROUNDS):
        for side, microseconds in printed(binaries / "library", "child-cost").items():
            own[side].append(microseconds)
        if "extism" in versions:
            peer = printed(python, PEERS / "fresh_extism.py", 300)
            require(peer["output"] == {"ok": True}, "Extism gave a wrong answer")
            extism.append(peer["microseconds"])
        if "bubblewrap" in versions and (each := bubblewrapped(30)):
            bubblewrap.append(each)
    report(
        "a governed fresh child / a bare instance and call", (own["governed"], own["bare"]), "µs", at_most=1.5
    )
    report("the same child with the audit / without", (own["audited"], own["governed"]), "µs")
    for what, times, side, target in (
        ("a fresh Extism instance / a governed child", extism, "governed", 5),
        ("a process under bubblewrap / an audited child", bubblewrap, "audited", 100),
    ):
        if len(times) == len(own[side]):
            report(what, (times, own[side]), "µs", at_least=target)
        else:
            not_measured(what, "the peer is not installed, or cannot run here")


def parsing(binaries: Path, scratch: Path) -> None:
    for what, mail, runs, target in (
        ("short mail", samples.small_mail(1), 4_000, 3.5),
        ("HTML mail", samples.html_mail(), 100, 2.5),
        ("mail with attachments", samples.mail_with_attachments(), 50, 2.5),
    ):
        (file := scratch / "one.eml").write_bytes(mail)
        times: Sides = ([], [])
        for _ in range(2 * ROUNDS):
            both = [
                printed(binaries / "library", "sandboxed-read", file, runs),
                printed(binaries / "native-read", file, runs),
            ]
            whole, (own, *parts) = both[0]["output"], both[1]["outputs"]
            attached = [part["text"] for part in whole["attachments"]]
            is_right = whole | {"attachments": []} == own and attached == [part["text"] for part in parts]
            is_right &= "Regards" in own["text"]
            require(is_right, f"the two readers disagree on the {what}")
            for side, measured in zip(times, both, strict=True):
                side.append(measured["microseconds"])
        report(f"{what} of {len(mail) / 1e3:.0f} KB, in the sandbox / native", times, "µs", at_most=target)


def small_mail(lazaret: Path, inbox: Path, out: Path) -> None:
    mails = len(list(inbox.iterdir()))
    (alone := inbox.with_name("alone")).mkdir()
    shutil.copy(inbox / "000000.eml", alone)

    def compare(folder: Path, count: int, rounds: int, measure: str, policy: str = "compat32") -> Sides:
        commands: list[list[str | Path]] = [
            [sys.executable, "-I", "-S", PEERS / "python_email.py", folder, policy],
            [lazaret, "run", "read", folder],
        ]
        times: Sides = ([], [])
        for _ in range(rounds):
            for command, side in zip(commands, times, strict=True):
                side.append(getattr(run(command, out), measure) * 1e3 / count)
                check_mail(out, count)
        return times

    for policy, target in (("compat32", 3), ("default", None)):
        python, own = compare(inbox, mails, ROUNDS, "cpu_seconds", policy)
        times = ([1e3 * it for it in python], [1e3 * it for it in own])
        report(
            f"Python's email ({policy}) / lazaret, {mails:,} mails by CPU time",
            times,
            "µs a mail",
            at_least=target,
        )
    report(
        "Python's email / lazaret, one mail with start-up",
        compare(alone, 1, 30, "wall_seconds"),
        "ms",
        at_least=1,
    )


def real_mail(lazaret: Path, scratch: Path) -> None:
    """On copies of the mail that `MAIL` names."""
    what, copies = "Python's email (default) / lazaret, a real mail by CPU time", 1_000
    if "MAIL" not in os.environ:
        return not_measured(what, "set MAIL to the path of an .eml file")
    (folder := scratch / "copies").mkdir()
    for number in range(copies):
        shutil.copy(os.environ["MAIL"], folder / f"{number}.eml")
    commands: list[list[str | Path]] = [
        [sys.executable, "-I", "-S", PEERS / "python_email.py", folder, "default"],
        [lazaret, "run", "read", folder],
    ]
    times: Sides = ([], [])
    for _ in range(ROUNDS):
        subjects = []
        for command, side in zip(commands, times, strict=True):
            side.append(run(command, scratch / "out.jsonl").cpu_seconds * 1e6 / copies)
            subjects.append([it["output"]["subject"] for it in results(scratch / "out.jsonl")])
        require(subjects[0] == subjects[1] and len(subjects[0]) == copies, "the two read other subjects")
    return report(what, times, "µs a mail", at_least=12)


def documents(lazaret: Path, python: Path, versions: dict[str, str], scratch: Path) -> None:
    """By CPU time. Lazaret's start-up is counted, and markitdown's is not."""
    out = scratch / "out.jsonl"
    for kind in ("pdf", "docx", "xlsx"):
        what, folder = f"markitdown / lazaret, {kind.upper()} to text", scratch / kind
        if not {"markitdown", "python-docx", "reportlab"} <= versions.keys():
            not_measured(what, "the peer is not installed")
            continue
        environment = os.environ | {"PYTHONPATH": str(PEERS.parent)}
        subprocess.run(
            [python, PEERS / "documents.py", "write", folder, str(DOCUMENTS)], env=environment, check=True
        )
        run([lazaret, "run", "read", folder], out)
        times: Sides = ([], [])
        for _ in range(3):
            peer = printed(python, PEERS / "documents.py", "read", folder)
            times[0].append(peer["cpu_seconds"] * 1e3 / DOCUMENTS)
            times[1].append(run([lazaret, "run", "read", folder], out).cpu_seconds * 1e3 / DOCUMENTS)
            for texts in (peer["texts"], [result["output"]["text"] for result in results(out)]):
                words = [" ".join(text.replace("|", " ").split()) for text in texts]
                is_right = [
                    samples.closing(number) in text and "INV-000019" in text
                    for number, text in enumerate(words)
                ]
                require(is_right == [True] * DOCUMENTS, f"a {kind} was misread")
        report(what, times, "ms a file", at_least=5)


def cores(lazaret: Path, inbox: Path, out: Path) -> None:
    """The inbox is read five times over, so that start-up is a small part."""
    what, usable = "a batch on two cores / on one", [str(core) for core in sorted(os.sched_getaffinity(0))]
    if len(usable) < 2:
        return not_measured(what, "there is one core")
    mails = len(list(inbox.iterdir()))

    def rate(*core_lists: str) -> float:
        """One batch for each list, all at once. Nothing watches them, since that takes a core's time."""
        outs = [out.with_suffix(f".{number}") for number in range(len(core_lists))]
        started, batches = time.perf_counter(), []
        for core_list, file in zip(core_lists, outs, strict=True):
            with file.open("wb") as sink:
                command = ["taskset", "--cpu-list", core_list, str(lazaret), "run", "read", *[str(inbox)] * 5]
                batches.append(subprocess.Popen(command, stdout=sink))
        require([batch.wait() for batch in batches] == [0] * len(batches), "a batch failed")
        seconds = time.perf_counter() - started
        for file in outs:
            check_mail(file, 5 * mails, mails)
        return 5 * mails * len(outs) / seconds

    rounds = [(rate(",".join(usable[:2])), rate(usable[0]), rate(*usable[:2])) for _ in range(2 * ROUNDS)]
    two, one, apart = zip(*rounds, strict=True)
    report(what, (two, one), "mails a second", at_least=1.8)
    return report("a separate batch on each core, which is the limit / one", (apart, one), "mails a second")
