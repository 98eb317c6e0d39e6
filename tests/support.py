"""Helpers for tests of every kind."""

import functools
import http.server
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
PATIENCE = 120


def eventually(check, *, every=0.1, patience=PATIENCE):
    """Polls until `check` returns something true. It may also assert, or stumble over what is not there yet."""
    deadline = time.monotonic() + patience
    while True:
        try:
            result = check()
            assert result, f"still {result!r}"
            return result
        except (AssertionError, LookupError, TypeError):
            if time.monotonic() > deadline:
                raise
        time.sleep(every)


def run(program, *arguments, env=None):
    command = [Path(sys.executable).with_name(program), *arguments]
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("TEMPER_LAB", "KUBE"))}
    return subprocess.run(
        command, env=inherited | (env or {}), capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=400
    )


def assert_one_line_error(done, *words):
    assert done.returncode != 0, done.stdout
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for word in words:
        assert word in done.stderr


@contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def serving_folder(folder):
    return serving(functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder))
