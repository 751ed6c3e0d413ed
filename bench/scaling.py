"""How memory and time grow with the job. Everything here runs with default limits."""

import base64
import json
import random
from pathlib import Path
from typing import Any

import samples
from measure import Used, report, require, run

ROUNDS = 3
FEW, MANY = 2_000, 20_000

# Ten times the work may take this many times as long and still count as linear.
LINEAR = 12


def results(out: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in out.read_text(encoding="utf-8").splitlines()]


def check_mail(out: Path, count: int, distinct: int = MANY) -> None:
    outputs = [result["output"] for result in results(out)]
    require(len(outputs) == count, f"{len(outputs)} results for {count} mails")
    for index, output in enumerate(outputs):
        number = index % distinct
        is_right = output["subject"] == samples.subject(number) and samples.closing(number) in output["text"]
        require(is_right and len(output["attachments"]) == (number % 10 == 0), f"mail {index} was misread")


def many_messages(lazaret: Path, scratch: Path) -> None:
    mails = [samples.small_mail(number) for number in range(FEW)]
    for count in (FEW, MANY):
        (scratch / f"folder-{count}").mkdir()
        with (scratch / f"mbox-{count}").open("wb") as mbox:
            for index in range(count):
                (scratch / f"folder-{count}" / f"{index:06}.eml").write_bytes(mails[index % FEW])
                mbox.write(
                    b"From customer@example.com Tue Mar  3 08:15:00 2026\n" + mails[index % FEW] + b"\n"
                )

    def read(form: str, count: int) -> Used:
        used = run([lazaret, "run", "read", scratch / f"{form}-{count}"], scratch / "out.jsonl")
        check_mail(scratch / "out.jsonl", count, FEW)
        return used

    for form in ("folder", "mbox"):
        rounds = [(read(form, MANY), read(form, FEW)) for _ in range(ROUNDS)]
        what = f"{MANY:,} / {FEW:,} messages in one {form}"
        peaks = [many.peak_mebibytes for many, _ in rounds], [few.peak_mebibytes for _, few in rounds]
        times = [many.cpu_seconds * 1e3 for many, _ in rounds], [few.cpu_seconds * 1e3 for _, few in rounds]
        report(f"{what}: peak memory", peaks, "MiB", at_most=1.2)
        report(f"{what}: CPU time", times, "ms", at_most=LINEAR)


def large_documents(lazaret: Path, scratch: Path) -> None:
    def read(file: Path, size: int) -> tuple[float, int]:
        used = run([lazaret, "run", "read", file], scratch / "out.jsonl")
        [result] = results(scratch / "out.jsonl")
        require(result["output"]["text"].endswith(samples.closing(size)), f"{file.name} was misread")
        return used.cpu_seconds * 1e3, result["spend"]["fuel"]

    for make, size, unit in (
        (samples.pdf, 200, "pages"),
        (samples.docx, 100_000, "paragraphs"),
        (samples.xlsx, 100_000, "rows"),
    ):
        large, usual = scratch / f"large.{make.__name__}", scratch / f"usual.{make.__name__}"
        large.write_bytes(make(size))
        usual.write_bytes(make(size // 10))
        _, fuel = read(large, size)
        rounds = [(read(large, size)[0], read(usual, size // 10)[0]) for _ in range(ROUNDS)]
        what = f"{make.__name__} of {size:,} {unit} ({fuel / 1e9:.1f}G fuel) / a tenth of that: CPU time"
        report(what, ([first for first, _ in rounds], [second for _, second in rounds]), "ms", at_most=LINEAR)


def one_slow_input(lazaret: Path, inbox: Path, scratch: Path) -> None:
    """The PDF is a few times the work of all the mail after it, which should not wait for it."""
    slow, out = scratch / "slow.pdf", scratch / "out.jsonl"
    slow.write_bytes(samples.pdf(600))
    run([lazaret, "run", "read", slow, inbox], out)
    pdf, *mails = [result["run"] for result in results(out)]
    require(len(mails) == len(list(inbox.iterdir())), "a result is missing")
    run([lazaret, "audit", "export"], out)
    ends = [line["entry"]["run"] for line in results(out) if line["entry"]["event"] == "ended"]
    sooner = len(set(ends[: ends.index(pdf)]) & set(mails))
    verdict = "met" if sooner == len(mails) else "MISSED"
    print("mail that is behind a 600-page PDF, and ends before it")
    print(f"  {sooner:,} of {len(mails):,}; target all: {verdict}")


def large_mails(lazaret: Path, scratch: Path) -> None:
    head = b"Subject: Large\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nHello\n--b\n"
    head += b"Content-Type: application/octet-stream\nContent-Transfer-Encoding: base64\n\n"
    mail, out = scratch / "large.eml", scratch / "out.jsonl"
    mail.write_bytes(head + base64.encodebytes(random.Random(0).randbytes(51_800_000)) + b"--b--\n")
    peaks = [run([lazaret, "run", "read", *[mail] * 8], out).peak_mebibytes for _ in range(ROUNDS)]
    sizes = [result["output"]["attachments"][0]["size"] for result in results(out)]
    require(sizes == [51_800_000] * 8, "a large mail was misread")
    report("peak memory for eight mails of 70 MB / 600 MiB", (peaks, [600] * ROUNDS), "MiB", at_most=1)


def long_tables(lazaret: Path, scratch: Path) -> None:
    row = "<tr><td>INV-{:06}</td><td>shipped</td><td>7</td><td>12.50 EUR</td></tr>\n"
    html = f"Subject: Orders\nContent-Type: text/html\n\n<table>{''.join(map(row.format, range(150_000)))}"
    for what, name, content in (
        ("a sheet of 450,000 rows", "long.xlsx", samples.xlsx(450_000)),
        ("an HTML table of 150,000 rows", "long.eml", html.encode()),
    ):
        (scratch / name).write_bytes(content)
        used = run([lazaret, "run", "triage", scratch / name], scratch / "out.jsonl", may_fail=True)
        [result] = results(scratch / "out.jsonl")
        if "error" in result:
            print(f"`triage` on {what}\n  {result['error']['code']}; target answered: MISSED", flush=True)
            continue
        require(result["output"]["topic"] == "shipping", f"{what} was misread")
        fuel = result["spend"]["fuel"] / 1e9
        print(
            f"`triage` on {what}\n  answered in {used.wall_seconds:.1f} s, with {fuel:.0f}G fuel", flush=True
        )
