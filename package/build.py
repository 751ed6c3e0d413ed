"""`make package`: the wheel, the release archive, and crates that build with no wasm target.

usage: build.py FOLDER [--only-wheel]. It is run from the root of the repository.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import wheel_file

SHELLS = {"bash": "lazaret.bash", "fish": "lazaret.fish", "zsh": "_lazaret"}
NOTICES = ("licen", "copying", "notice", "unlicense", "copyright")


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, text=True, cwd=cwd)


def build() -> tuple[Path, Path]:
    """Gives the program, and the folder of the agents that are in it."""
    command = "cargo build --locked --release --package lazaret-cli --message-format json-render-diagnostics"
    messages = [json.loads(line) for line in output(*command.split()).splitlines()]
    settings = dict(pair for message in messages for pair in message.get("env", []))
    [program] = [message["executable"] for message in messages if message.get("executable")]
    output(program, "precompile", program)
    return Path(program), Path(settings["LAZARET_AGENTS"])


def notices(packages: list[dict[str, Any]], host: str) -> str:
    """Of each crate that is in the program or in its agents. A text that several share stands once."""
    linked: set[tuple[str, ...]] = set()
    for pattern, target in (("lazaret-cli", host), ("lazaret-agent-*", "wasm32-wasip1")):
        tree = output(
            "cargo", "tree", "--locked", "-e", "normal", "--prefix", "none", "-p", pattern, "--target", target
        )
        linked |= {tuple(line.split()[:2]) for line in tree.splitlines()}
    users: dict[str, list[str]] = {}
    for package in packages:
        if package["source"] and (package["name"], f"v{package['version']}") in linked:
            found = sorted(Path(package["manifest_path"]).parent.rglob("*"))
            files = [
                it
                for it in found
                if it.is_file() and it.name.lower().startswith(NOTICES) and it.suffix != ".rs"
            ]
            texts = [file.read_text(errors="replace").strip() for file in files]
            authors = ", ".join(package["authors"]) or "its authors"
            for text in texts or [f"By {authors}. The crate names its licence, and has no copy of it."]:
                users.setdefault(text, []).append(
                    f"{package['name']} {package['version']} ({package['license']})"
                )
    return "".join(f"{'=' * 80}\n{chr(10).join(names)}\n\n{text}\n\n" for text, names in users.items())


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def archive(program: Path, third_party: str, file: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for folder in ("completions", "man"):
            (root / folder).mkdir()
        for source in (program, "LICENSE", "README.md", "SECURITY.md"):
            shutil.copy(source, root)
        shutil.copytree("docs", root / "docs")
        shutil.copytree("examples", root / "examples")
        # With these the demo runs from the archive, with no build.
        environment = os.environ | {"CARGO_TARGET_DIR": str(program.parent.with_name("guests"))}
        for agent in ("examples/agents/curious", "examples/agents/runaway"):
            subprocess.run(
                [program, "build", agent, "--out", root / f"{agent}.wasm"], env=environment, check=True
            )
        (root / "THIRD-PARTY-LICENSES").write_text(third_party)
        for shell, name in SHELLS.items():
            (root / "completions" / name).write_text(output(program, "completions", shell))
        output(program, "manual", root / "man")
        root.chmod(0o755)
        with tarfile.open(file, "w:gz") as packed:
            packed.add(root, file.name.removesuffix(".tar.gz"), filter=without_owner)


def redirect(file: Path, old: str, new: str) -> None:
    if old not in (text := file.read_text()):
        raise SystemExit(f"package: {file} no longer has `{old}`")
    file.write_text(text.replace(old, new))


def crates(members: list[dict[str, Any]], agents: Path, out: Path) -> None:
    """A crate can hold nothing from outside its folder, so such files are put there in a copy."""
    with tempfile.TemporaryDirectory() as scratch:
        stage = Path(scratch)
        for name in output("git", "ls-files").splitlines():
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, stage / name)
        for name in ("guest-sdk", "wit"):
            # Cargo leaves out any folder that has a manifest.
            shutil.copytree(
                stage / name,
                stage / "host/toolchain/carried" / name,
                ignore=shutil.ignore_patterns("Cargo.toml"),
            )
        for name in ("build.rs", "src/project.rs"):
            redirect(stage / "host/toolchain" / name, "../../", "carried/")
        shutil.copytree("wit", stage / "guest-sdk/wit")
        redirect(stage / "guest-sdk/src/lib.rs", '"../wit"', '"wit"')
        shutil.copytree(agents, stage / "host/engine/built", ignore=shutil.ignore_patterns("guests"))
        shutil.copy(out / "THIRD-PARTY-LICENSES", stage / "host/engine/built")

        for member in members:
            shutil.copy("LICENSE", stage / Path(member["manifest_path"]).parent.relative_to(Path.cwd()))
        # Outside a repository Cargo would leave out hidden files, and a template has one.
        output("git", "init", "--quiet", cwd=stage)
        output("git", "add", "--force", ".", cwd=stage)
        chosen = [f"--package={member['name']}" for member in members]
        output(
            "cargo",
            "package",
            "--quiet",
            "--no-verify",
            "--allow-dirty",
            "--target-dir=made",
            *chosen,
            cwd=stage,
        )
        for crate in (stage / "made/package").glob("*.crate"):
            shutil.copy(crate, out)


def main() -> None:
    out, (program, agents) = Path(sys.argv[1]), build()
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    packages = json.loads(output("cargo", "metadata", "--locked", "--format-version", "1"))["packages"]
    members = [package for package in packages if not package["source"] and package["publish"] != []]
    host = output("rustc", "--print", "host-tuple").strip()
    third_party = notices(packages, host)
    wheel_file.write(program, members[0]["version"], third_party, out)
    if "--only-wheel" not in sys.argv:
        (out / "THIRD-PARTY-LICENSES").write_text(third_party)
        archive(program, third_party, out / f"lazaret-{members[0]['version']}-{host}.tar.gz")
        crates(members, agents, out)
    print(*sorted(out.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
