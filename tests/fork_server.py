"""Imports one program, and forks it for each request to the socket that is its input. tests/forking.py runs it."""

import contextlib
import ctypes
import json
import os
import runpy
import socket
import sys
import tempfile
from pathlib import Path


def run(program, name):
    """`program`: a script's path, or a module's name."""
    (runpy.run_path if os.sep in program else runpy.run_module)(program, run_name=name)


def show_as(command):
    """Writes over this process's arguments, which is where `ps` reads its command line."""
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
    line = b"".join(os.fsencode(word) + b"\0" for word in command)
    assert len(line) <= end - start
    ctypes.memmove(start, line.ljust(end - start, b"\0"), end - start)


def become(command, environment, folder, log):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # it remembers TMPDIR
    show_as(command)
    with Path(os.devnull).open() as nothing, Path(log).open("ab") as output:
        for number, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), number)


def connections(test_run):
    """Until the process with that pid has ended."""
    listener = socket.fromfd(0, socket.AF_UNIX, socket.SOCK_STREAM)
    listener.settimeout(1)
    with listener:
        while Path("/proc", test_run).exists():
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            with contextlib.suppress(TimeoutError):
                yield listener.accept()[0]


def fork_for_each_request(program, test_run):
    """Returns True in each child, and False in this process once the tests have ended."""
    for connection in connections(test_run):
        with connection, connection.makefile("rw") as job:
            if os.fork() == 0:
                request = json.loads(job.readline())
                sys.argv[:] = [program, *request.pop("arguments")]
                become(**request)
                print(os.getpid(), file=job)
                return True
    return False


def main(program, test_run):
    run(program, "preloaded")
    if fork_for_each_request(program, test_run):
        run(program, "__main__")


if __name__ == "__main__":
    main(*sys.argv[1:3])
