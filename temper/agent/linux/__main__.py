"""Starts the agent on a server. The boot ISO's init gives it the file that holds this boot's settings."""

import json
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from temper.agent import main as agent
from temper.agent.link import Link
from temper.agent.linux import clock, kernel_log, serial_port
from temper.agent.linux.network import keep_connected
from temper.agent.linux.platform import Linux
from temper.agent.log import Log

LOG_SECONDS = 30
RESTART_SECONDS = 10


def main(slot: Path) -> None:
    log = Log(kernel_log.show)
    if not (content := slot.read_text().strip()):
        log.say("This ISO has no settings. It works only as a Temper gateway serves it.")
        return
    settings: dict[str, Any] = json.loads(content)
    platform, link = Linux(log), Link(settings, log)
    clock.correct(settings["valid"], log)
    for task in (
        lambda: kernel_log.follow(log),
        lambda: serial_port.repeat(kernel_log.on_console()),
        lambda: keep_connected(settings["network"], log),
        platform.neighbours.listen,
        lambda: _keep_sending_log(link),
    ):
        threading.Thread(target=_until_done, args=(task, log), daemon=True).start()
    _until_done(lambda: agent.run(platform, link), log)
    log.say("The operation is over. Temper powers the server off or restarts it through its BMC.")


def _keep_sending_log(link: Link) -> None:
    while True:
        time.sleep(LOG_SECONDS)
        link.send_log()


def _until_done(work: Callable[[], None], log: Log) -> None:
    """Nobody is at the console, so a crash must reach the log, and must not be the end."""
    while True:
        try:
            return work()
        except Exception:
            log.say(traceback.format_exc(limit=-3))
        time.sleep(RESTART_SECONDS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
