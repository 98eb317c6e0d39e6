"""Joins this process's terminal to a console, and leaves it as it was."""

import asyncio
import contextlib
import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from concurrent.futures import CancelledError

from temper.clients.racing import first_of
from temper.commands.console_session import Session
from temper.rules.hosts.console_text import Screen

ESCAPE = b"\x1d"
"""Ctrl-], as in telnet and virsh."""


async def join(session: Session) -> None:
    """Until the escape key or a signal. The end of a pipe's input ends nothing, so that the answer is still shown."""
    loop, screen, stopped = asyncio.get_running_loop(), Screen(), asyncio.Event()
    typed: asyncio.Queue[bytes] = asyncio.Queue(1)

    def read_keys() -> None:
        """In a thread, since the event loop cannot wait for a file."""
        with contextlib.suppress(OSError, RuntimeError, CancelledError):
            while keys := os.read(sys.stdin.fileno(), 1024):
                asyncio.run_coroutine_threadsafe(typed.put(keys), loop).result()

    async def send() -> None:
        escape = b""
        while not escape:
            keys, escape, _ = (await typed.get()).partition(ESCAPE)
            await session.write(keys)

    async def show() -> None:
        while True:
            _print(screen.filtered(await session.read()))

    async def until_signal() -> None:
        await stopped.wait()

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stopped.set)
    try:
        with _raw():
            threading.Thread(target=read_keys, daemon=True).start()
            await first_of(send(), show(), until_signal())
    finally:
        _print(screen.put_back() * sys.stdout.isatty() + "\n")


def _print(text: str) -> None:
    # Where the terminal does not take UTF-8, a character's bytes could be read as control codes.
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))
    sys.stdout.buffer.flush()


@contextlib.contextmanager
def _raw() -> Iterator[None]:
    """Each key goes to the server, Ctrl-C too."""
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
