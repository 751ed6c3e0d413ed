"""What `lazaret build` hands to componentize-py. It runs at build time, and its memory is kept."""

import importlib
import json
import os
import posix
import random
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _host, _library
from ._agent import declared
from ._host import Failure

# The first folder on the path is the build's own.
OUT = Path("/0/agent.json")
PROJECT = Path(__file__).parent.parent


def urandom(size: int, /) -> bytes:
    return bytes(_host.bindings("random", "os.urandom").bytes(size))


def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    """With no argument the real one reads WASI's fixed stream."""
    seed_with(self, urandom(32) if a is None and "random" in _host.linked else a, version)


seed_with = random.Random.seed
setattr(random.Random, "seed", seed)  # noqa: B010
random.seed = vars(random)["_inst"].seed

# Before the agent is imported, so that it cannot keep the real one, or a secret made by that.
os.urandom = posix.urandom = vars(random)["_urandom"] = urandom
random.seed(0)
sys.dont_write_bytecode = True

importlib.import_module("agent")
if len(declared) != 1:
    raise TypeError(f"agent.py has {len(declared)} agents; put `@agent(...)` on one function")

IMPORTS = _host.used | _host.asked_for(declared[0].manifest["capabilities"])
OUT.write_text(json.dumps({"manifest": declared[0].manifest, "imports": sorted(IMPORTS)}))
_library.keep_for_later(PROJECT)
# The bindings are files that exist only now.
BINDINGS = {name: importlib.import_module(f"wit_world.imports.{name}") for name in IMPORTS}


class Agent:
    def run(self, given: str, documents: Sequence[Any]) -> str:
        _host.linked.update(BINDINGS)
        if "random" in IMPORTS:
            random.seed()
        try:
            return declared[0].run(given, documents)
        except Failure as failure:
            raise importlib.import_module("componentize_py_types").Err(failure.code) from None
        except BaseException:
            traceback.print_exc()
            os.abort()
