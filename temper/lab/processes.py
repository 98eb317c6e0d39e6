"""The lab's processes. They outlive the command that starts them, and are found again by their pid files."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from temper.api.problems import UserError
from temper.lab.folder import LOOPBACK, Folder

START_SECONDS = 120
STOP_SECONDS = 10


@dataclass
class Process:
    folder: Folder
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    _log_start: int = 0

    @property
    def _log(self) -> Path:
        return self.folder / f"logs/{self.name}.log"

    @property
    def _pid_file(self) -> Path:
        return self.folder / f"pids/{self.name}"

    def find(self) -> psutil.Process | None:
        with contextlib.suppress(OSError, ValueError, psutil.Error):
            pid, born = self._pid_file.read_text().split()
            process = psutil.Process(int(pid))
            # A process whose first thread has gone may still hold its ports through the others.
            ended = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
            return process if _birth(process.pid) == born and not ended else None  # pids are reused
        return None

    def start(self) -> None:
        if not self.find():
            # Ctrl-C interrupts only the main thread, so spawning on another never leaves a child without a pid file.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(self._spawn).result()

    def _spawn(self) -> None:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("TEMPER_", "TEMPORAL_"))}
        direct = ",".join(
            filter(None, [LOOPBACK, "localhost", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")])
        )
        environment = inherited | {"no_proxy": direct, "NO_PROXY": direct} | self.environment
        self._log.touch()
        self._log_start = self._log.stat().st_size
        pid = spawn(self.command, environment, self.folder / "data", self._log)
        self._pid_file.write_text(f"{pid} {_birth(pid)}")

    def logged(self) -> str:
        """Since it was last started."""
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def has_logged(self, *texts: str) -> bool:
        recent = self.logged()
        return any(text in recent for text in texts)

    def wait_until(self, ready: Callable[[], bool]) -> None:
        began = time.monotonic()
        while not ready():
            waited = time.monotonic() - began
            if not self.find() or waited > START_SECONDS:
                last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2][:300]
                raise UserError(f"The lab's {self.name} did not start: {last_words} (see {self._log}).")
            time.sleep(min(0.05 + waited / 20, 0.5))  # each look takes time from a process that is slow to start

    def stop(self, *, kill: bool) -> None:
        deadline = time.monotonic() + (0 if kill else STOP_SECONDS)
        if not kill:
            self._signal(signal.SIGTERM)
        while self.find():
            if time.monotonic() >= deadline:
                self._signal(signal.SIGKILL)
            time.sleep(0.02)
        self._pid_file.unlink(missing_ok=True)

    def _signal(self, number: int) -> None:
        if process := self.find():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)


def spawn(command: list[str], environment: dict[str, str], folder: Path, log: Path) -> int:
    """Starts a process in a session of its own, and returns its pid."""
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ).pid


def _birth(pid: int) -> str:
    """The process's start time in ticks since boot. psutil's create_time would move when the clock is set."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
