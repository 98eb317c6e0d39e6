import os
import sys
from pathlib import Path

import pytest

from temper.lab import credentials
from temper.lab.folder import Folder
from temper.lab.parts import parts_of
from temper.lab.processes import Process
from tests.support import ROOT, eventually

WATCHER = str(Path(sys.executable).with_name("temper-watcher"))


@pytest.fixture
def folder(tmp_path):
    (folder := Folder(tmp_path)).start_afresh(0, 1)
    return folder


def test_a_forked_program_has_its_own_arguments_environment_and_log(folder):
    striking = [sys.executable, "-m", "tests.reliability.striking_worker", str(folder.root)]
    for name, command, environment, says in (
        ("a", [WATCHER, "--colour"], {}, "--colour"),
        ("b", [WATCHER], {"TEMPORAL_ADDRESS": "nowhere"}, "HOST:PORT"),
        ("c", [*striking, "--flavour"], {"PYTHONPATH": str(ROOT)}, "--flavour"),
    ):
        process = Process(folder, name, command, environment)
        process.start()
        eventually(lambda process=process: not process.find())
        assert says in process.logged()


def test_a_forked_program_shows_its_command_line_and_can_be_killed(folder):
    credentials.create(folder)
    (process,) = parts_of(folder)["watcher"].processes
    process.start()
    try:
        eventually(lambda: process.has_logged('"event": "cannot '))  # nothing else of this lab runs
        found = process.find()
        assert (found.ppid() != os.getpid(), os.getsid(found.pid)) == (True, found.pid)
        assert list(filter(None, found.cmdline())) == [sys.executable, *process.command]
    finally:
        process.stop(kill=True)
    assert process.find() is None
