"""Imports one program, and then forks it for each request on its input. tests/forking.py runs it."""

import contextlib
import ctypes
import json
import os
import runpy
import sys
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
    show_as(command)
    with Path(os.devnull).open() as nothing, Path(log).open("ab") as output:
        print(os.getpid(), flush=True)
        for number, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), number)


def main(program):
    run(program, "preloaded")
    for line in sys.stdin:
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if os.fork() == 0:
            request = json.loads(line)
            sys.argv[:] = [program, *request.pop("arguments")]
            try:
                become(**request)
            except BaseException:
                print("failed", flush=True)
                raise
            return run(program, "__main__")
    return None


if __name__ == "__main__":
    main(sys.argv[1])
