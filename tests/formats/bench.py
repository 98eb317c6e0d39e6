"""The real agent, on a small disk, with a scripted stand-in for the gateway."""

import contextlib
import io
import json
import lzma

from temper.agent import main as agent
from temper.agent.link import Dismissed
from temper.agent.log import Log
from temper.agent.stamp import MIB
from tests.unit.agent.test_agent import Machine
from tests.unit.builders import UUID

DISK_BYTES = 16 * MIB
INSTALL = "0b5ac1de-5eed-4c0d-9e57-000000000001"
PATH = "/dev/sda"


class Server(Machine):
    def __init__(self, file, packed=None, lasts=float("inf")):
        file.write_bytes(lzma.decompress(packed) if packed else bytes(DISK_BYTES))
        super().__init__(file, lasts)

    def identity(self):
        return {"bootId": "boot", "systemUuid": UUID, "macs": ["00:00:5e:00:53:07"]}

    def disks(self):
        names = {"serial": "S1", "wwn": "0x5000000000000001", "hctl": "0:0:0:0", "model": "Disk", "vendor": "Example"}
        how = {"rotational": True, "links": ["/dev/disk/by-id/ata-S1"], "attachment": "Local", "sectorSize": 512}
        return [{"path": PATH, "size": self.size, **names, **how}]

    def run(self, *command, stdin=""):
        output = super().run(*(self.path if word == PATH else word for word in command), stdin=stdin)
        return output.replace(self.path, PATH)

    def content(self):
        return self.read(0, self.size)


class ScriptedLink:
    """Stands in for the agent's link to the gateway: it gives one order, and records what the agent sends."""

    def __init__(self, order, stream):
        self.log, self.heard = Log(), {}
        self._orders, self._stream = [order] if order else [], stream

    def sign_in(self):
        pass

    def call(self, method, path, body=None):
        if body is not None:
            self.heard[path] = body
        elif path == "/v1/agent/seed":
            return b"first-boot data"
        elif self._orders:
            return json.dumps(self._orders.pop()).encode()
        else:
            raise Dismissed
        return b""

    def open(self, method, path, start):
        return contextlib.nullcontext(io.BytesIO(self._stream[start:]))

    def surviving_outage(self):
        return contextlib.nullcontext()

    def send_log(self):
        pass


def boot(server, order=None, stream=b""):
    """What the agent sends, by path."""
    agent.run(server, link := ScriptedLink(order, stream))
    return link.heard
