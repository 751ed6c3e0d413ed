"""The child process, and the private folder through which it is reached."""

import collections
import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ._errors import ConfigError, ProcessError
from ._functions import Functions, Tool, log
from ._request import read_head

# The exit status for a mistake in the config.
MISUSED = 2
# A socket's whole path must fit in about 100 bytes.
LONGEST_TEMPORARY_FOLDER = 60


def program() -> str:
    return os.environ.get("LAZARET_PROGRAM") or str(Path(__file__).with_name("bin") / "lazaret")


def private_folder(functions: Functions) -> Path:
    """Only this user can enter it, so nobody else can reach the sockets in it."""
    is_short = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMPORARY_FOLDER
    folder = Path(tempfile.mkdtemp(prefix="lazaret-", dir=None if is_short else "/tmp"))
    try:
        functions.describe_in(folder)
    except (TypeError, ValueError) as error:
        shutil.rmtree(folder)
        raise ConfigError(f"a tool has a setting that is not JSON: {error}") from error
    return folder


def command(*arguments: str | os.PathLike[str], tools: Iterable[Tool[..., Any]] = ()) -> int:
    """Runs `lock`, `check` or `inspect` on a config together with its Python tools. Gives the exit status."""
    folder = private_folder(Functions(tools, None))
    try:
        return subprocess.call([program(), *arguments, "--parent", folder])
    finally:
        shutil.rmtree(folder)


class Process:
    """It ends when its standard input is closed, which happens however this program ends."""

    def __init__(
        self, arguments: list[str], cwd: Path, functions: Functions, finish: Callable[[Any], Any]
    ) -> None:
        self.folder, self.is_inherited = private_folder(functions), False
        self.address = str(self.folder / "lazaret.sock")
        self._idle: list[socket.socket] = []
        self._last_words: collections.deque[str] = collections.deque(maxlen=20)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self.folder / "parent.sock"))
        self._listener.listen(socket.SOMAXCONN)
        try:
            # In a session of its own, it is not stopped by a Ctrl-C that the caller handles.
            self._child = subprocess.Popen(
                [program(), "serve", "--parent", self.folder, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                cwd=cwd,
                start_new_session=True,
            )
        except OSError as error:
            self._clean_up()
            raise ProcessError(f"Lazaret's program cannot be started: {error}") from error
        RUNNING.add(self)
        self._logging = threading.Thread(target=self._log, daemon=True)
        self._logging.start()
        threading.Thread(target=self._accept, args=(functions, finish), daemon=True).start()
        try:
            if not self._child.stdout or self._child.stdout.readline() != b"ready\n":
                ended = self.ended()
                message = "\n".join(self._last_words).replace("error: ", "", 1)
                raise ConfigError(message) if self._child.returncode == MISUSED else ended
        except BaseException:
            self.stop()
            raise

    def is_usable(self) -> bool:
        return not self.is_inherited and self._child.poll() is None

    def send(self, request: bytes) -> socket.socket:
        """Gives the connection on which the response will come. Closing that cancels the run."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(None)
            if connection.connect_ex(self.address):
                connection.close()
                raise self.ended() from None
        try:
            connection.sendall(request)
        except ConnectionError:
            # A request that is too large is answered before it is all sent.
            return connection
        except BaseException:
            connection.close()
            raise
        return connection

    def receive(self, connection: socket.socket) -> tuple[int, bytes]:
        """The response's status and body."""
        status = 0
        try:
            received = bytearray()
            while (end := received.find(b"\r\n\r\n")) < 0:
                received += self._more(connection)
            code, length = read_head(bytes(received[: end + 2]))
            while len(received) < end + 4 + length:
                received += self._more(connection)
            status = code
            return status, bytes(received[end + 4 :])
        finally:
            if status == 200:
                self._idle.append(connection)
            else:
                connection.close()

    def ended(self) -> ProcessError:
        """The error for a lost connection. This waits, so that the next call finds the process gone."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout=2)
            self._logging.join(timeout=2)
        words = "".join(f"\n{line}" for line in self._last_words)
        return ProcessError(f"Lazaret's process ended, with status {self._child.returncode}{words}")

    def stop(self) -> None:
        if self.is_inherited:
            return
        self._close_pipes()
        try:
            self._child.wait(timeout=10)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._clean_up()

    def disown(self) -> None:
        """For a fork of this program, whose copy of the pipe would keep the process alive."""
        self.is_inherited = True
        self._close_pipes()
        self._listener.close()

    def _more(self, connection: socket.socket) -> bytes:
        try:
            chunk = connection.recv(1 << 16)
        except ConnectionError:
            chunk = b""
        if not chunk:
            raise self.ended()
        return chunk

    def _close_pipes(self) -> None:
        for pipe in filter(None, (self._child.stdin, self._child.stdout)):
            pipe.close()

    def _clean_up(self) -> None:
        # Only this wakes a thread that waits for a connection.
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        for it in (self._listener, *self._idle):
            it.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _log(self) -> None:
        if self._child.stderr:
            with self._child.stderr as lines:
                for line in lines:
                    self._last_words.append(text := line.decode(errors="replace").rstrip())
                    if not text.startswith("error: "):
                        log.warning("%s", text.removeprefix("warning: "))

    def _accept(self, functions: Functions, finish: Callable[[Any], Any]) -> None:
        def answer(connection: socket.socket) -> None:
            # The run may have been stopped meanwhile.
            with contextlib.suppress(ConnectionError), connection, connection.makefile("rb") as lines:
                if (line := lines.readline()).endswith(b"\n"):
                    connection.sendall(json.dumps(functions.answer(json.loads(line), finish)).encode())
                    connection.shutdown(socket.SHUT_WR)

        with contextlib.suppress(OSError):
            self._listener.settimeout(None)
            while True:
                threading.Thread(target=answer, args=(self._listener.accept()[0],), daemon=True).start()


RUNNING: "weakref.WeakSet[Process]" = weakref.WeakSet()


def disown_all() -> None:
    for process in RUNNING:
        process.disown()


os.register_at_fork(after_in_child=disown_all)
