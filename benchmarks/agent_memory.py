"""The agent's peak memory while it writes a 2 GiB image that comes over TLS and has nothing to compress or skip."""

import http.server
import json
import os
import random
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import Console

from temper.agent import stream
from temper.agent.disks import EFI_SYSTEM
from temper.agent.stamp import MIB
from temper.lab import credentials, tools
from temper.lab.folder import LOOPBACK, Folder

IMAGE_MIB = 2048
LIMIT_MIB = 100


class Gateway(http.server.HTTPServer):
    """Gives one order to write, and dismisses the agent once it has the result."""

    def __init__(self, folder: Folder, digest: str) -> None:
        super().__init__((LOOPBACK, 0), Handler)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(folder / "pki/server.crt", folder / "pki/server.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.stream, self.digest = folder / "stream", digest
        self.received: dict[str, Any] = {}

    def order(self) -> dict[str, Any]:
        (disk,) = self.received["/v1/agent/report"]["disks"]
        order = {"id": "1", "action": "Write", "disk": disk["path"], "expect": disk["content"]["fingerprint"]}
        return order | {"install": str(uuid.uuid4()), "image": {"size": IMAGE_MIB * MIB, "content": self.digest}}


class Handler(http.server.BaseHTTPRequestHandler):
    server: Gateway

    def do_POST(self) -> None:
        self.server.received[self.path] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._begin(410 if self.path.endswith("/result") else 200)

    do_PUT = do_POST

    def do_GET(self) -> None:
        self._begin(200)
        if self.path.endswith("/image"):
            with self.server.stream.open("rb") as file:
                shutil.copyfileobj(file, self.wfile)
        else:
            self.wfile.write(json.dumps(self.server.order()).encode())  # it will do for a seed as well

    def log_message(self, *_: Any) -> None:
        pass

    def _begin(self, status: int) -> None:
        self.send_response(status)
        self.end_headers()


def _block(number: int) -> bytes:
    return random.Random(number).randbytes(MIB)


def _blocks(disk: Path) -> Iterator[stream.Block]:
    """The image's blocks. sfdisk makes the partition table on the target disk, which is then blanked again."""
    disk.touch()
    os.truncate(disk, IMAGE_MIB * MIB)
    command = [str(tools.program("sfdisk")), "--quiet", "--no-reread", "--no-tell-kernel", str(disk)]
    subprocess.run(command, input=f"label: gpt\ntype={EFI_SYSTEM}\n", text=True, check=True)
    with disk.open("r+b") as file:
        yield 0, file.read(MIB)
        file.truncate(0)
        file.truncate((IMAGE_MIB + 64) * MIB)
    yield from ((number * MIB, _block(number)) for number in range(1, IMAGE_MIB))


def measure(folder: Folder) -> tuple[float, float]:
    """The agent's peak memory in MiB, and the seconds that it took."""
    folder.start_afresh(1, 1)
    credentials.create(folder)
    disk, digest = folder / "disk", stream.Digest()
    with (folder / "stream").open("wb") as file:
        file.writelines(stream.frames(_blocks(disk), digest))
    with Gateway(folder, str(digest)) as gateway:
        threading.Thread(target=gateway.serve_forever, daemon=True).start()
        url, ca = f"https://{LOOPBACK}:{gateway.server_port}", (folder / "pki/ca.crt").read_text()
        began = time.monotonic()
        kibibytes = subprocess.check_output(
            [sys.executable, "-m", "benchmarks.measured_agent", disk],
            input=json.dumps({"url": url, "ca": ca, "token": "t"}).encode(),
            env=os.environ | {"PATH": str(tools.program("sfdisk").parent)},
        )
        seconds = time.monotonic() - began
        gateway.shutdown()
    if error := gateway.received["/v1/agent/result"]["error"]:
        sys.exit(f"The agent failed: {error}")
    with disk.open("rb") as file:
        if any(os.pread(file.fileno(), MIB, number * MIB) != _block(number) for number in range(1, IMAGE_MIB)):
            sys.exit("The disk does not hold the image.")
    return int(kibibytes) / 1024, seconds


if __name__ == "__main__":
    tools.fetch(Console())
    with tempfile.TemporaryDirectory() as work:
        peak, seconds = measure(Folder(Path(work)))
    print(f"Wrote {IMAGE_MIB} MiB in {seconds:.0f} s. The agent's peak resident memory: {peak:.1f} MiB.")
    sys.exit(f"That is not under {LIMIT_MIB} MiB." if peak >= LIMIT_MIB else 0)
