"""Starts a lab's Python processes without their imports, which take longer than the rest of a restart.

Each is forked from a process that has only imported it, and has its own pid, session, environment and log. All jobs of
a run share those fork servers. tests/test_programs.py starts the programs in the usual way.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

from filelock import FileLock

from temper.api.base import digest
from temper.lab import processes

SCRIPTS = ("temper-worker", "temper-watcher", "temper-gateway")
RACK = "temper.lab.rack.main"
MODULES = (RACK, "tests.reliability.striking_worker", "tests.reliability.storm_worker")
NOT_FOR_IMPORTS = ("TEMPER_", "TEMPORAL_", "KUBECONFIG", "PYTEST_")
OF_EACH_RACK = ("TMPDIR", "SSL_CERT_FILE")
ROOM = " " * 8192
"""An argument of the fork server's, to be overwritten with each process's command line."""


class Forks:
    def __init__(self, spawn, sockets, run):
        """`sockets`: a folder that the jobs share. `run`: the pid of the process with which the fork servers end."""
        self._spawn, self._sockets, self._run = spawn, sockets, run

    def spawn(self, command, environment, folder, log):
        if Path(command[0]).name in SCRIPTS:
            program, *arguments = command
            command = [sys.executable, *command]
        elif command[1:2] == ["-m"] and command[2] in MODULES:
            program, *arguments = command[2:]
        else:
            return self._spawn(command, environment, folder, log)
        request = {"command": command, "arguments": arguments, "environment": environment, "folder": folder, "log": log}
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as server:
            connection.connect(self._server(program, environment))
            print(json.dumps(request, default=str), file=server, flush=True)
            return int(server.readline())

    def _server(self, program, environment):
        """Its address. Libraries read the environment as they load, so only Temper's own settings may differ."""
        own = NOT_FOR_IMPORTS + (OF_EACH_RACK if program == RACK else ())
        common = {key: value for key, value in sorted(environment.items()) if not key.startswith(own)}
        address = self._sockets / f"fork-{digest(program, common)[:8]}"
        with FileLock(self._sockets / "fork.lock"), socket.socket(socket.AF_UNIX) as listener:
            if not address.exists():
                listener.bind(str(address))
                listener.listen()
                script = Path(__file__).with_name("fork_server.py")
                command = [sys.executable, "-P", script, program, str(self._run), ROOM]
                with address.with_suffix(".log").open("w") as log:
                    streams = {"stdin": listener, "stdout": log, "stderr": log}
                    subprocess.Popen(command, env=common, start_new_session=True, **streams)
        return str(address)


def forking(base_temp):
    is_job = "PYTEST_XDIST_WORKER" in os.environ
    sockets, run = (base_temp.parent, os.getppid()) if is_job else (base_temp, os.getpid())
    return mock.patch.object(processes, "spawn", Forks(processes.spawn, sockets, run).spawn)
