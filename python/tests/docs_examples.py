"""Runs the examples of docs/guides/python.md in order. A comment after `print` is what it has to print."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "examples").symlink_to(REPOSITORY / "examples")
    blocks = re.findall(
        r"^```(\w+)\n(.*?)^```", (REPOSITORY / "docs/guides/python.md").read_text(), re.M | re.S
    )
    for language, block in blocks:
        if language == "toml":
            Path(folder, "lazaret.toml").write_text(block)
            continue
        printed = subprocess.check_output([sys.executable, "-c", block], cwd=folder, text=True).splitlines()
        expected = re.findall(r"print\(.*\)  # (.*)", block)
        assert expected and set(expected) <= set(printed), (expected, printed)
print(len(blocks), "blocks were run")
