"""OCR beside RapidOCR and Tesseract, on the same pages.

`RECEIPTS` can name a folder of real ones: each `NAME.jpg`, with its `total` and `date` in `NAME.json`.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

from beside_peers import PEERS
from measure import Used, not_measured, report, require, run

ROUNDS = 2
PAGES = 12
MOST_MEBIBYTES = 600


def found(pictures: list[Path], texts: list[str]) -> int:
    """How many totals and dates are in their page's text, white space and case aside."""

    def squeezed(text: str) -> str:
        return "".join(text.lower().split())

    labels = [json.loads(picture.with_suffix(".json").read_text()) for picture in pictures]
    pairs = zip(labels, texts, strict=True)
    return sum(squeezed(label[key]) in squeezed(text) for label, text in pairs for key in ("total", "date"))


def compare(lazaret: Path, python: Path, versions: dict[str, str], scratch: Path) -> None:
    """By CPU time, with each program's start-up and loading of models."""
    what, out = "OCR, lazaret / RapidOCR", scratch / "out.jsonl"
    if not {"rapidocr", "onnxruntime"} <= versions.keys():
        return not_measured(what, "the peer is not installed")
    folder = Path(os.environ.get("RECEIPTS") or scratch / "receipts")
    if not os.environ.get("RECEIPTS"):
        folder.mkdir()
        subprocess.run([python, PEERS / "scans.py", "write", folder, str(PAGES)], check=True)
    pictures = sorted(folder.glob("*.jpg"))
    require(bool(pictures), f"{folder} has no JPEG file")
    run([lazaret, "setup", "ocr"], out)
    # This compiles the decoder.
    run([lazaret, "run", "read", pictures[0]], out)

    used: dict[str, list[Used]] = {"lazaret": [], "RapidOCR": [], "Tesseract": []}
    texts: dict[str, list[str]] = {}
    for _ in range(ROUNDS):
        used["lazaret"].append(run([lazaret, "run", "read", *pictures], out))
        results = {it["source"]: it["output"]["text"] for it in map(json.loads, out.read_text().splitlines())}
        texts["lazaret"] = [results[str(picture)] for picture in pictures]
        used["RapidOCR"].append(run([python, PEERS / "scans.py", "read", folder], out))
        texts["RapidOCR"] = [json.loads(line) for line in out.read_text().splitlines()]
        if shutil.which("tesseract"):
            (listing := scratch / "pages.txt").write_text("\n".join(map(str, pictures)))
            command: list[str | Path] = ["env", "OMP_THREAD_LIMIT=1", "tesseract", listing, "-", "quiet"]
            used["Tesseract"].append(run(command, out))
            texts["Tesseract"] = out.read_text().split("\f")[: len(pictures)]

    each = {name: [1e3 * it.cpu_seconds / len(pictures) for it in runs] for name, runs in used.items()}
    report(f"{what}, {len(pictures)} pages", (each["lazaret"], each["RapidOCR"]), "ms a page", at_most=1.5)
    if "Tesseract" in texts:
        report("OCR, lazaret / Tesseract", (each["lazaret"], each["Tesseract"]), "ms a page")
    else:
        not_measured("OCR, lazaret / Tesseract", "the peer is not installed")
    counts = {name: found(pictures, pages) for name, pages in texts.items()}
    peaks = {name: max(it.peak_mebibytes for it in used[name]) for name in texts}
    for name in texts:
        print(f"  {name}: {counts[name]} of {2 * len(pictures)} totals and dates, {peaks[name]:,.0f} MiB")
    for target, is_met in (
        ("RapidOCR's accuracy", counts["lazaret"] >= counts["RapidOCR"]),
        (f"under {MOST_MEBIBYTES} MiB", peaks["lazaret"] < MOST_MEBIBYTES),
    ):
        print(f"  target {target}: {'met' if is_met else 'MISSED'}")
