"""`temper demo`."""

import contextlib
import os
import shlex
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from temper.cli.output import console

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
NEXT = """
The lab is still up. To try next:

  eval "$({temper} lab env)"
  kubectl get temper
  kubectl delete metalmachine web-0   # powers off, erases, and frees its server
  {temper} lab servers
  {temper} lab down

Temper's page: {page}
  (That address works once. `{temper} ui` serves the page anew.)
Temporal UI:   {ui}"""


def demo(keep: Annotated[bool, typer.Option("--keep", help="Leave the lab up afterwards.")] = False) -> None:
    """Take three simulated servers from Off to Running, and kill the worker on the way."""
    from temper.api.problems import UserError
    from temper.lab.demo import Demo
    from temper.lab.folder import Folder
    from temper.lab.lab import Lab

    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt)
    scratch = not keep and "TEMPER_LAB_DIR" not in os.environ
    lab = Lab(Folder(Path(tempfile.mkdtemp(prefix="temper-demo-"))) if scratch else Folder.from_environment())
    show = Demo(lab, console())
    with contextlib.ExitStack() as cleanup:
        removal = cleanup.enter_context(contextlib.ExitStack())
        if scratch:
            removal.callback(shutil.rmtree, lab.folder.root)
        try:
            show.start_lab()
            cleanup.callback(lab.down)
            cleanup.callback(_ignore_signals)
            show.run()
        except UserError:
            removal.pop_all()  # the message points at its logs
            raise
        if keep:
            temper, page = "temper" if shutil.which("temper") else shlex.quote(sys.argv[0]), lab.start_page()
            cleanup.pop_all()
            print(NEXT.format(temper=temper, page=page, ui=lab.ui_url))


def _ignore_signals() -> None:
    """So that no Ctrl-C cuts the clean-up short."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _interrupt(*_: object) -> None:
    _ignore_signals()
    raise KeyboardInterrupt
