"""Writes the wheel, which is the Python package with the program inside it."""

import base64
import hashlib
import platform
import re
import sysconfig
import zipfile
from pathlib import Path

METADATA = """Metadata-Version: 2.4
Name: lazaret
Version: {version}
Summary: Runs agents on untrusted mail and uploads, each in a sandbox
License-Expression: Apache-2.0
License-File: LICENSE
License-File: THIRD-PARTY-LICENSES
Requires-Python: >=3.11
Requires-Dist: pydantic>=2.7
Description-Content-Type: text/markdown

"""


def platform_tag() -> str:
    """The program needs the C library that it was built with, or a later one."""
    library, version = platform.libc_ver()
    tag = f"manylinux_{version}_{platform.machine()}" if library == "glibc" else sysconfig.get_platform()
    return re.sub(r"[-.]", "_", tag)


def write(program: Path, version: str, third_party: str, folder: Path) -> Path:
    tag, about = f"py3-none-{platform_tag()}", f"lazaret-{version}.dist-info"
    sources = sorted(it for it in Path("python/lazaret").iterdir() if it.is_file())
    files = {f"lazaret/{it.name}": it.read_bytes() for it in sources}
    files["lazaret/bin/lazaret"] = program.read_bytes()
    for name, text in {
        "METADATA": METADATA.format(version=version) + Path("docs/guides/python.md").read_text(),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: lazaret\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": "[console_scripts]\nlazaret = lazaret.__main__:main\n",
        "licenses/LICENSE": Path("LICENSE").read_text(),
        "licenses/THIRD-PARTY-LICENSES": third_party,
    }.items():
        files[f"{about}/{name}"] = text.encode()
    record = "".join(f"{name},sha256={digest(content)},{len(content)}\n" for name, content in files.items())
    files[f"{about}/RECORD"] = f"{record}{about}/RECORD,,\n".encode()

    file = folder / f"lazaret-{version}-{tag}.whl"
    with zipfile.ZipFile(file, "w") as packed:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if "/bin/" in name else 0o100644) << 16
            packed.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return file


def digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
