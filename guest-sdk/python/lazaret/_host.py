"""The way to the host's imports."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any

# Each interface, with how its capability starts.
CAPABILITIES = {
    "model": "model:",
    "tools": "tool:",
    "files": "files:",
    "children": "agent:delegate",
    "sealed": "text:unseal",
    "selection": "text:select",
    "log": "log",
    "clock": "clock",
    "random": "random",
}

used: set[str] = set()
linked: dict[str, Any] = {}


class Failure(Exception):
    """Why an agent gave no answer. Only its code leaves the sandbox.

    Raise one with a code from `@agent(failures=[...])`, or let an import's own pass.
    """

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(message or code)
        self.code = code


def asked_for(capabilities: Iterable[str]) -> set[str]:
    return {name for it in capabilities for name, start in CAPABILITIES.items() if it.startswith(start)}


def bindings(interface: str, caller: str) -> Any:
    if interface not in linked:
        capability = CAPABILITIES[interface] + "NAME" * CAPABILITIES[interface].endswith(":")
        raise PermissionError(
            f"{caller} needs the capability `{capability}`, and works only while the agent runs"
        )
    return linked[interface]


class Interface:
    """One import. Making this tells the build that the agent needs it."""

    def __init__(self, name: str) -> None:
        used.add(name)
        self._name = name

    def __getattr__(self, member: str) -> Any:
        return getattr(bindings(self._name, f"lazaret.{self._name}"), member)


def attempt(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls a function of the host that can give a `failure`."""
    try:
        return function(*arguments)
    except importlib.import_module("componentize_py_types").Err as error:
        raise Failure(error.value.code, error.value.message) from None


def unwrap(result: Any) -> str:
    """For a `result` inside a list or an option, which the bindings do not raise."""
    if isinstance(result.value, str):
        return result.value
    raise Failure(result.value.code, result.value.message)
