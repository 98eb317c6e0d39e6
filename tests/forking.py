"""Starts Temper's processes without their imports, which take longer than the rest of a restart.

Each is forked from a process that has only imported it, and has its own pid, session, environment and log.
tests/test_programs.py starts them in the usual way.
"""

import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

from temper.lab import processes

SCRIPTS = ("temper-worker", "temper-watcher", "temper-gateway")
MODULES = ("tests.reliability.striking_worker", "tests.reliability.storm_worker")
NOT_FOR_IMPORTS = ("TEMPER_", "TEMPORAL_", "KUBECONFIG", "PYTEST_")
ROOM = " " * 8192
"""An argument of the fork server's, to be overwritten with each process's command line."""


class Forks:
    def __init__(self, spawn):
        self._spawn, self._servers, self._lock = spawn, {}, threading.Lock()

    def spawn(self, command, environment, folder, log):
        if Path(command[0]).name in SCRIPTS:
            program, *arguments = command
            command = [sys.executable, *command]
        elif command[1:2] == ["-m"] and command[2] in MODULES:
            program, *arguments = command[2:]
        else:
            return self._spawn(command, environment, folder, log)
        request = {"command": command, "arguments": arguments, "environment": environment, "folder": folder, "log": log}
        with self._lock:
            server = self._server(program, environment)
            print(json.dumps(request, default=str), file=server.stdin, flush=True)
            return int(server.stdout.readline())

    def _server(self, program, environment):
        """Python and its libraries read the environment as they load, so only Temper's own settings may differ."""
        common = {key: value for key, value in environment.items() if not key.startswith(NOT_FOR_IMPORTS)}
        key = (program, *sorted(common.items()))
        if key not in self._servers:
            command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py"), program, ROOM]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self._servers[key] = subprocess.Popen(command, env=common, start_new_session=True, **pipes)
        return self._servers[key]

    def close(self):
        for server in self._servers.values():
            server.communicate()


@contextlib.contextmanager
def forking():
    with contextlib.closing(Forks(processes.spawn)) as forks, mock.patch.object(processes, "spawn", forks.spawn):
        yield
