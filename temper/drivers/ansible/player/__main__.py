"""`python -m player FOLDER [PART...]` runs the order that the parts make up.

With no part it reads the order from its input, and ends the play when that is closed: its worker has gone.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import select
import shutil
import signal
import sys
import time
from pathlib import Path

import ansible_runner

from . import checkout, launch, processes, protocol, ssh
from .account import Account
from .protocol import Order
from .questions import DEBUGGER
from .reach import Reach, matcher
from .ticker import Ticker

POLL_SECONDS = 0.1
# The kubelet rotates a log at 10 MiB, which could part the result from its beginning.
MAX_LIVE_OUTPUT = 2**20


class Player:
    def __init__(self, order: Order, folder: Path, *, lifeline: bool) -> None:
        self._order = order
        self._folder = folder
        self._lifeline = lifeline
        reach = Reach(order.limit, order.outsiders, matcher(folder, os.environ | _environment(folder)))
        self._account = Account(order, reach, ssh.Contacts(folder))
        self._deadline = time.monotonic() + order.seconds
        self._ticker = Ticker()
        self._printed = 0
        self._signalled = False
        self._cut_off: str | None = None

    def play(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._note_signal)
        for name, content in self._order.files.items():
            (self._folder / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / name).touch(mode=0o600)
            (self._folder / name).write_bytes(base64.b64decode(content))
        config = self._config()
        config.prepare()
        config.command[1:1] = self._order.arguments  # before the player's own extra variables, so that those win
        config.command[:1] = launch.command_for(config.command[0], config.env.get("PATH"))
        config.expect_passwords[DEBUGGER] = "quit"
        ansible_runner.Runner(config, cancel_callback=self._must_end, event_handler=self._note_event).run()
        if self._signalled:  # a signal says nothing of the play, so print no result, and make the Job fail
            sys.exit("The player was ended by a signal")
        _print(protocol.result_lines(self._account.result(self._cut_off)))

    def _config(self) -> ansible_runner.RunnerConfig:
        folder = self._folder
        for name in ("tmp", "env"):
            (folder / name).mkdir()
        # Unless this file exists, ansible-runner drops the settings that it is passed, and prints all unredacted.
        settings = {"pexpect_timeout": POLL_SECONDS, "suppress_output_file": True, "suppress_ansible_output": True}
        (folder / "env/settings").write_text(json.dumps(settings))
        paths = checkout.unpack(folder, self._order.checked_out) if self._order.checked_out else {}
        return ansible_runner.RunnerConfig(
            str(folder),
            playbook=protocol.PLAYBOOK,
            inventory=str(folder / protocol.INVENTORY),
            # Ansible's own retries would repeat a command that has run.
            extravars={"temper_files": str(folder / "files"), "temper_folder": str(folder), "ansible_ssh_retries": 0},
            envvars=_environment(folder) | ssh.environment(folder) | paths,
            fact_cache_type="memory",
        )

    def _note_signal(self, *_: object) -> None:
        self._signalled = True

    def _note_event(self, event: dict[str, object]) -> bool:
        text = self._account.note(event)
        if text and self._printed < MAX_LIVE_OUTPUT:
            shown = "".join(f"{protocol.OUTPUT}{line}\n" for line in text[:MAX_LIVE_OUTPUT].splitlines())
            self._printed += len(shown) + 64 * shown.count("\n")  # a container's log has a header on each line
            _print(shown)
        return False  # keeps the event out of the folder

    def _must_end(self) -> bool:
        if (task := self._ticker.news(self._account.task, time.monotonic())) is not None:
            _print(f"{protocol.TASK}{self._account.in_brief(task)}\n")
        orphaned = self._lifeline and select.select([sys.stdin], [], [], 0)[0]
        if self._signalled or orphaned or (self._folder / protocol.STOP_FILE).exists():
            self._cut_off = "The play was stopped."
        elif self._account.question:
            self._cut_off = self._account.question
        elif time.monotonic() > self._deadline:
            self._cut_off = f"The service did not finish within its timeout of {self._order.seconds:.0f} s."
        if self._cut_off:
            processes.end_descendants()  # ansible-runner would kill one process group, and leave the task running
        return self._cut_off is not None


def _environment(folder: Path) -> dict[str, str]:
    return {
        processes.MARK: str(folder),
        "TMPDIR": str(folder / "tmp"),
        "LC_ALL": "C.UTF-8",
        "PYTHONWARNINGS": "ignore",
        "ANSIBLE_HOME": str(folder / "home"),
        "ANSIBLE_LOCAL_TEMP": str(folder / "tmp"),
        "ANSIBLE_NOCOLOR": "True",
        "ANSIBLE_INVENTORY_ENABLED": "yaml",
        "ANSIBLE_INVENTORY_UNPARSED_FAILED": "True",
        "ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS": "ignore",
        "ANSIBLE_PYTHON_INTERPRETER": "auto_silent",
    }


def _print(text: str) -> None:
    data = text.encode(errors="replace")
    with contextlib.suppress(BrokenPipeError):
        while data:
            data = data[os.write(sys.stdout.fileno(), data) :]


def main(folder: Path, parts: list[str]) -> None:
    try:
        processes.adopt_orphans()
        if parts:
            if Path(protocol.JOB_FILE).read_text() != os.environ[protocol.JOB_VARIABLE]:
                sys.exit("This Job is a copy, as from a backup, so its play is not run again")
            packed = b"".join(Path(part).read_bytes() for part in parts)
        else:
            packed = sys.stdin.buffer.read(int(sys.stdin.buffer.readline()))
        folder.mkdir(mode=0o700, exist_ok=True)
        Player(Order.unpack(packed), folder, lifeline=not parts).play()
    finally:
        processes.end_descendants()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
