"""Runs a command on a terminal, types an answer to each question, and prints what was on the screen.

usage: at_terminal.py TYPED_AHEAD ANSWER,ANSWER... COMMAND...
An answer that starts with `late:` is typed two seconds after its question.
"""

import contextlib
import os
import pty
import sys
import time

pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[3], sys.argv[3:])

os.write(terminal, f"{sys.argv[1]}\n".encode())
answers, screen, answered = sys.argv[2].split(","), b"", 0
# Linux reports the end of a terminal as an error.
with contextlib.suppress(OSError):
    while chunk := os.read(terminal, 4096):
        screen += chunk
        if screen.count(b"[y/N]") > answered:
            if answers[answered].startswith("late:"):
                time.sleep(2)
            os.write(terminal, f"{answers[answered].removeprefix('late:')}\n".encode())
            answered += 1
os.waitpid(pid, 0)
sys.stdout.buffer.write(screen)
