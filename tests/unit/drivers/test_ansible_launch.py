"""How the player starts ansible-playbook."""

import subprocess
import sys
import sysconfig

import pytest

from temper.drivers.ansible.player import launch

IMPORT = "from ansible.cli.playbook import main"


def install(folder, *lines):
    (script := folder / "ansible-playbook").write_text("".join(f"{line}\n" for line in lines))
    script.chmod(0o700)
    return script


def test_the_installed_script_is_one_that_it_knows():
    assert launch.__file__ in launch.command_for("ansible-playbook", sysconfig.get_path("scripts"))


def test_the_script_runs_as_it_would_by_itself_but_for_its_garbage_collection(tmp_path):
    shows = "print(__name__, sys.path[0], *sys.argv, gc.get_freeze_count() > 10_000)"
    script = install(tmp_path, f"#!{sys.executable}", "import gc", "import sys", IMPORT, shows, "sys.exit(4)")
    command = [*launch.command_for(script.name, str(tmp_path)), "--check"]
    environment = {"HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (4, ["__main__", str(tmp_path), str(script), "--check", "True"])


@pytest.mark.parametrize(
    "lines",
    [
        ["#!/bin/sh", "exec /opt/ansible-playbook"],
        ["#!/usr/bin/python3 -sP", IMPORT],
        ["#!/usr/bin/env python3", IMPORT],
        ["#!/usr/bin/python3", "import os", "os.environ['ANSIBLE_CONFIG'] = '/own.cfg'", IMPORT],
    ],
    ids=["shell", "options", "env", "wrapper"],
)
def test_any_other_program_is_started_as_it_is(tmp_path, lines):
    script = install(tmp_path, *lines)
    assert launch.command_for(script.name, str(tmp_path)) == [script.name]
