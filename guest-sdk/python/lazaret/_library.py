"""Keeps modules in memory. The sandbox has no files, and much code imports at its first use."""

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


class Library(MetaPathFinder, SourceLoader):
    def __init__(self) -> None:
        self.paths: dict[str, str] = {}
        self.sources: dict[str, bytes] = {}

    def keep(self, entries: Iterable[Path], package: str = "") -> None:
        for entry in entries:
            name = package + entry.name.removesuffix(".py")
            if name in LEFT_OUT or not name.rpartition(".")[2].isidentifier():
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
    """Takes the project, the standard library, and each package that has been imported."""
    library = Library()
    library.keep(project.iterdir())
    library.keep(Path(str(sys.modules["random"].__file__)).parent.iterdir())
    library.keep(_imported_packages())
    sys.meta_path.append(library)
    # A traceback asks a module's loader for its lines.
    for name, module in sys.modules.items():
        if module.__dict__.get("__file__") == library.paths.get(name, "") and module.__spec__:
            module.__spec__.loader = module.__loader__ = library


def _imported_packages() -> Iterator[Path]:
    for name, module in list(sys.modules.items()):
        if "." not in name:
            yield from map(Path, module.__dict__.get("__path__", []))
