"""Keeps modules in memory. The sandbox has no files, and much code imports at its first use."""

import ast
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from pathlib import Path
from types import ModuleType

# These need a screen, a terminal or other processes.
LEFT_OUT = {"_pyrepl", "curses", "ensurepip", "idlelib", "pydoc_data", "tkinter", "turtledemo", "venv"}


class Library(MetaPathFinder, SourceLoader):  # type: ignore[misc]  # Its bases' own stubs disagree.
    def __init__(self) -> None:
        self.paths: dict[str, str] = {}
        self.sources: dict[str, bytes] = {}

    def keep(self, entries: Iterable[Path], package: str = "") -> None:
        for entry in entries:
            name = package + entry.name.removesuffix(".py")
            if name in LEFT_OUT or not name.rpartition(".")[2].replace("-", "_").isidentifier():
                continue
            source = entry if entry.suffix == ".py" else entry / "__init__.py"
            if name not in self.paths and entry.name != "__init__.py" and source.is_file():
                self.paths[name] = str(source)
                self.sources[str(source)] = zlib.compress(source.read_bytes())
                if entry.is_dir():
                    self.keep(entry.iterdir(), f"{name}.")

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return spec_from_loader(fullname, self) if fullname in self.paths else None

    def get_filename(self, fullname: str) -> str:
        return self.paths[fullname]

    def get_data(self, path: str) -> bytes:
        if path not in self.sources:
            raise FileNotFoundError(path)
        return zlib.decompress(self.sources[path])


def keep_for_later(project: Path) -> None:
    """Takes what the agent uses of the project, the standard library, and each imported package."""
    library = Library()
    library.keep(_used_by_the_agent(project))
    library.keep(Path(str(sys.modules["random"].__file__)).parent.iterdir())
    library.keep(_imported_packages())
    sys.meta_path.append(library)
    # A traceback asks a module's loader for its lines.
    for name, module in sys.modules.items():
        if module.__dict__.get("__file__") == library.paths.get(name, "") and module.__spec__:
            module.__spec__.loader = module.__loader__ = library


def _used_by_the_agent(project: Path) -> Iterator[Path]:
    """Any other script beside the agent is not the author's to ship, and may hold a secret."""
    unused = {entry.name.removesuffix(".py"): entry for entry in project.iterdir() if _sources(entry)}
    names = [name for name in unused if name in sys.modules]
    while names:
        if entry := unused.pop(names.pop(), None):
            yield entry
            names += (name.partition(".")[0] for source in _sources(entry) for name in _imports(source))


def _sources(entry: Path) -> list[Path]:
    if (entry / "__init__.py").is_file():
        return list(entry.rglob("*.py"))
    return [entry] if entry.suffix == ".py" else []


def _imports(source: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(source.read_bytes(), source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def _imported_packages() -> Iterator[Path]:
    for name, module in list(sys.modules.items()):
        if "." not in name:
            yield from map(Path, module.__dict__.get("__path__", []))
