"""The process that `agent_memory` measures: the real agent, with a file for its disk. It imports nothing else."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from temper.agent import main as agent
from temper.agent.link import Link
from temper.agent.linux.platform import Linux
from temper.agent.log import Log


class OneFile(Linux):
    """Leaves this computer's disks and firmware alone."""

    def __init__(self, disk: Path) -> None:
        super().__init__(Log())
        self._disk = disk
        self.boot_mode = "UEFI"

    def identity(self) -> dict[str, Any]:
        return {"bootId": "benchmark"}

    def disks(self) -> list[dict[str, Any]]:
        return [{"path": str(self._disk), "size": self._disk.stat().st_size}]

    def inventory(self) -> dict[str, Any]:
        return {}

    def set_boot_entries(self, partitions: dict[str, int]) -> None:
        pass


if __name__ == "__main__":
    agent.run(OneFile(Path(sys.argv[1])), Link(json.load(sys.stdin)))
    print(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])
