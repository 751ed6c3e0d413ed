"""Runs agents on untrusted mail and uploads, each in a sandbox of another process."""

from ._errors import ConfigError, LazaretError, ProcessError, RequestError
from ._functions import NotFound, Question, Refused, Tool, tool
from ._process import command
from ._request import Document
from ._result import Caveat, Failure, Result, Spend
from ._runtime import Runtime

__all__ = [
    "Caveat",
    "ConfigError",
    "Document",
    "Failure",
    "LazaretError",
    "NotFound",
    "ProcessError",
    "Question",
    "Refused",
    "RequestError",
    "Result",
    "Runtime",
    "Spend",
    "Tool",
    "command",
    "tool",
]
