"""The kernel's log: the way to every console at once, and the only place that tells why a disk or a NIC failed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from temper.agent.log import Log

KMSG = Path("/dev/kmsg")
ERROR = 3
"""The kernel's own messages have priorities 0 to 7, the gravest first. Those of programs are higher."""


def show(line: str) -> None:
    with KMSG.open("wb", buffering=0) as kmsg:
        kmsg.write(f"<{ERROR}>temper: {line}".encode(errors="replace")[:900] + b"\n")


def follow(log: Log) -> None:
    for priority, text in _messages():
        if priority <= ERROR:
            log.say(f"kernel: {text}")


def on_console() -> Iterator[str]:
    """What a console has shown since the boot, and goes on to show: the kernel's errors, and the agent's log."""
    return (text for priority, text in _messages() if priority % 8 <= ERROR)


def _messages() -> Iterator[tuple[int, str]]:
    with KMSG.open("rb", buffering=0) as kmsg:
        while True:
            with contextlib.suppress(BrokenPipeError):  # messages were overwritten before they were read
                head, _, text = kmsg.read(8192).decode(errors="replace").partition(";")
                yield int(head.partition(",")[0]), text.partition("\n")[0]
