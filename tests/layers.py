"""Fails if a crate under host/ has an import cycle, or if the kernel has gained a forbidden dependency.

A cycle is between top-level modules, and is found from `crate::` and `super::` paths outside tests.
"""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

FORBIDDEN_IN_THE_KERNEL = {
    "axum",
    "cel",
    "http",
    "hyper",
    "libsqlite3-sys",
    "reqwest",
    "rmcp",
    "rusqlite",
    "toml",
}

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.S)
PATH = re.compile(r"\b(crate::|(?:super::)+)(\w+|\{)")


def code_of(file: Path) -> str:
    text = file.read_text(encoding="utf-8").partition("#[cfg(test)]\nmod tests {")[0]
    return COMMENT_OR_LITERAL.sub(" ", text)


def first_names(group: str) -> Iterator[str]:
    """The first name of each member of a `use` group. `group` begins just after its brace."""
    depth, is_first = 0, True
    for match in re.finditer(r"\w+|[{},]", group):
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if depth < 0:
            return
        if is_first and match[0] not in "{},":
            yield match[0]
        is_first = depth == 0 and match[0] == ","


def names_from_the_root(module: tuple[str, ...], code: str) -> Iterator[str]:
    for path in PATH.finditer(code):
        if path[1] == "crate::" or path[1].count("super") >= len(module):
            yield from first_names(code[path.end() :]) if path[2] == "{" else [path[2]]


def imports_of(source: Path) -> dict[str, set[str]]:
    """Each top-level module, with the others that it uses."""
    root = code_of(next(file for file in (source / "lib.rs", source / "main.rs") if file.exists()))
    modules = {path.stem for path in source.iterdir()} - {"lib", "main"}
    homes = {module: module for module in modules}
    for module, names in re.findall(r"\buse (?:self::|crate::)?(\w+)::([^;]*);", root):
        if module in modules:
            homes = dict.fromkeys(re.findall(r"\w+", names), module) | homes
    graph: dict[str, set[str]] = {module: set() for module in modules}
    for file in source.rglob("*.rs"):
        module = tuple(part for part in file.relative_to(source).with_suffix("").parts if part != "mod")
        if module[0] in graph:
            used = {homes[name] for name in names_from_the_root(module, code_of(file)) if name in homes}
            graph[module[0]] |= used - {module[0]}
    return graph


def faults() -> Iterator[str]:
    for source in sorted(Path("host").glob("*/src")):
        try:
            graphlib.TopologicalSorter(imports_of(source)).prepare()
        except graphlib.CycleError as cycle:
            yield f"{source} has a cycle: {' uses '.join(reversed(cycle.args[1]))}"
    command = "cargo tree --locked --package lazaret-kernel --edges normal --prefix none"
    crates = {line.split()[0] for line in subprocess.check_output(command.split(), text=True).splitlines()}
    yield from (f"the kernel depends on `{name}`" for name in sorted(crates & FORBIDDEN_IN_THE_KERNEL))


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
