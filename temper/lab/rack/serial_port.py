"""A simulated server's serial port. What it says waits for the BMC, and what is typed comes back as at a prompt."""

import asyncio

BUFFER_BYTES = 8192
PANIC = """\
[    1.912204] /dev/root: Can't open blockdev
[    1.912871] VFS: Cannot open root device "LABEL=root" or unknown-block(0,0): error -6
[    1.913530] Kernel panic - not syncing: VFS: Unable to mount root fs on unknown-block(0,0)
[    1.914102] Call Trace:
[    1.914355]  panic+0x118/0x2f4
[    1.914620]  mount_block_root+0x1d3/0x1e6
[    1.914918]  kernel_init+0x16/0x130
[    1.915377] ---[ end Kernel panic - not syncing: VFS: Unable to mount root fs on unknown-block(0,0) ]---
"""


class SerialPort:
    def __init__(self) -> None:
        self.unread = bytearray()
        self.news = asyncio.Event()
        self._prompt: str | None = None

    def say(self, text: str) -> None:
        self.unread += text.replace("\n", "\r\n").encode()
        del self.unread[:-BUFFER_BYTES]
        self.news.set()

    def show_prompt(self, prompt: str) -> None:
        self._prompt = prompt
        self.say(f"\n{prompt}")

    def type(self, keys: bytes) -> None:
        if self._prompt:
            self.say(keys.decode(errors="replace").replace("\r", f"\n{self._prompt}"))

    def lose_power(self) -> None:
        self._prompt = None
        self.unread.clear()
