"""`Runtime`, which sends each call to one long-lived child process."""

import asyncio
import collections
import contextlib
import inspect
import os
import socket
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack, overload

from ._errors import LazaretError
from ._functions import Approver, Functions, Tool
from ._process import Process
from ._request import Call, Document, Input, JsonSchema, Options, read_head
from ._result import Result

T = TypeVar("T")


class Loops:
    """The event loops on which a call is under way. A sync call blocks its loop, if it has one."""

    def __init__(self) -> None:
        self.waiting: list[asyncio.AbstractEventLoop] = []
        self.blocked: list[asyncio.AbstractEventLoop] = []

    def finish(self, returned: Any) -> Any:
        """Waits for an async function. It runs on the caller's loop, where its connections belong."""

        async def wait(awaitable: Awaitable[Any]) -> Any:
            return await awaitable

        if not inspect.isawaitable(returned):
            return returned
        for loop in [it for it in self.waiting if it not in self.blocked][-1:]:
            return asyncio.run_coroutine_threadsafe(wait(returned), loop).result()
        return asyncio.run(wait(returned))


class Runtime:
    """Starts Lazaret under a config, or else under the `lazaret.toml` in this folder, if there is one.

    Threads and event loops can share it. `approve` is asked about each call that needs approval, and must
    return True to allow it.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        *,
        tools: Iterable[Tool[..., Any]] = (),
        approve: Approver | None = None,
    ) -> None:
        self._arguments = [] if config is None else [f"--config={os.fspath(config)}"]
        self._cwd, self._functions, self._loops = Path.cwd(), Functions(tools, approve), Loops()
        self._lock, self._is_closed = threading.Lock(), False
        self._start()

    def close(self) -> None:
        """Ends the process, which cancels the runs that are under way."""
        with self._lock:
            self._is_closed = True
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    @overload
    def run(
        self, agent: str, documents: Input = (), *, schema: type[T], **options: Unpack[Options]
    ) -> Result[T]: ...
    @overload
    def run(
        self,
        agent: str,
        documents: Input = (),
        *,
        schema: JsonSchema | None = None,
        **options: Unpack[Options],
    ) -> Result[Any]: ...
    def run(
        self,
        agent: str,
        documents: Input = (),
        *,
        schema: type | JsonSchema | None = None,
        **options: Unpack[Options],
    ) -> Result[Any]:
        """Runs an agent on one input: bytes, a path, a `Document`, or a list of those. A string is a path."""
        [result] = self._results(Call(agent, schema, options), [documents], 1)
        return result

    @overload
    def run_all(
        self,
        agent: str,
        inputs: Iterable[Input],
        *,
        schema: type[T],
        jobs: int = 32,
        **options: Unpack[Options],
    ) -> Iterator[Result[T]]: ...
    @overload
    def run_all(
        self,
        agent: str,
        inputs: Iterable[Input],
        *,
        schema: JsonSchema | None = None,
        jobs: int = 32,
        **options: Unpack[Options],
    ) -> Iterator[Result[Any]]: ...
    def run_all(
        self,
        agent: str,
        inputs: Iterable[Input],
        *,
        schema: type | JsonSchema | None = None,
        jobs: int = 32,
        **options: Unpack[Options],
    ) -> Iterator[Result[Any]]:
        """Gives a result for each input, in order. At most `jobs` are taken ahead of the results."""
        return self._results(Call(agent, schema, options), checked(inputs, jobs), jobs)

    @overload
    async def arun(
        self, agent: str, documents: Input = (), *, schema: type[T], **options: Unpack[Options]
    ) -> Result[T]: ...
    @overload
    async def arun(
        self,
        agent: str,
        documents: Input = (),
        *,
        schema: JsonSchema | None = None,
        **options: Unpack[Options],
    ) -> Result[Any]: ...
    async def arun(
        self,
        agent: str,
        documents: Input = (),
        *,
        schema: type | JsonSchema | None = None,
        **options: Unpack[Options],
    ) -> Result[Any]:
        """Like `run`. Cancelling it cancels the run."""
        return await self._result(Call(agent, schema, options), documents)

    @overload
    def arun_all(
        self,
        agent: str,
        inputs: Iterable[Input],
        *,
        schema: type[T],
        jobs: int = 32,
        **options: Unpack[Options],
    ) -> AsyncIterator[Result[T]]: ...
    @overload
    def arun_all(
        self,
        agent: str,
        inputs: Iterable[Input],
        *,
        schema: JsonSchema | None = None,
        jobs: int = 32,
        **options: Unpack[Options],
    ) -> AsyncIterator[Result[Any]]: ...
    async def arun_all(
        self,
        agent: str,
        inputs: Iterable[Input],
        *,
        schema: type | JsonSchema | None = None,
        jobs: int = 32,
        **options: Unpack[Options],
    ) -> AsyncIterator[Result[Any]]:
        """Like `run_all`, for `async for`."""
        call, pending = Call(agent, schema, options), collections.deque[asyncio.Task[Result[Any]]]()
        try:
            for documents in checked(inputs, jobs):
                pending.append(asyncio.create_task(self._result(call, documents)))
                if len(pending) == jobs:
                    yield await pending.popleft()
            while pending:
                yield await pending.popleft()
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    def _start(self) -> None:
        self._process = Process(self._arguments, self._cwd, self._functions, self._loops.finish)
        self._stop = weakref.finalize(self, self._process.stop)

    def _running(self) -> Process:
        with self._lock:
            if self._is_closed:
                raise LazaretError("the runtime is closed")
            if not self._process.is_usable():
                self._stop()
                self._start()
            return self._process

    def _results(self, call: Call, inputs: Iterable[Input], jobs: int) -> Iterator[Result[Any]]:
        pending = collections.deque[tuple[str, socket.socket | Result[Any]]]()
        process, loop = self._running(), None
        with contextlib.suppress(RuntimeError):
            self._loops.blocked.append(loop := asyncio.get_running_loop())

        def oldest() -> Result[Any]:
            name, sent = pending.popleft()
            return sent if isinstance(sent, Result) else call.result(name, *process.receive(sent))

        try:
            for documents in inputs:
                name, request = call.request(documents)
                pending.append((name, request if isinstance(request, Result) else process.send(request)))
                if len(pending) == jobs:
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            if loop:
                self._loops.blocked.remove(loop)
            for _, sent in pending:
                if isinstance(sent, socket.socket):
                    sent.close()

    async def _result(self, call: Call, documents: Input) -> Result[Any]:
        def send() -> tuple[Process, str, socket.socket | Result[Any]]:
            process, (name, request) = self._running(), call.request(documents)
            return process, name, request if isinstance(request, Result) else process.send(request)

        with contextlib.ExitStack() as leaving:
            self._loops.waiting.append(loop := asyncio.get_running_loop())
            leaving.callback(self._loops.waiting.remove, loop)
            process, name, sent = await asyncio.to_thread(send)
            if isinstance(sent, Result):
                return sent
            reader, writer = await asyncio.open_unix_connection(sock=sent)
            leaving.callback(writer.close)
            try:
                status, length = read_head(await reader.readuntil(b"\r\n\r\n"))
                return call.result(name, status, await reader.readexactly(length))
            except (ConnectionError, asyncio.IncompleteReadError):
                raise await asyncio.to_thread(process.ended) from None


def checked(inputs: Iterable[Input], jobs: int) -> Iterable[Input]:
    if isinstance(inputs, str | bytes | os.PathLike | Document):
        raise TypeError("`inputs` is an iterable of inputs, such as Path('inbox').glob('*.eml')")
    if not 1 <= jobs <= 512:
        raise ValueError("`jobs` is from 1 to 512")
    return inputs
