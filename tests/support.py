"""Helpers for tests of every kind."""

import asyncio
import functools
import http.server
import io
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

from temper.cli.main import main

ROOT = Path(__file__).parent.parent
PATIENCE = float(os.environ.get("TEMPER_TEST_PATIENCE", 120))


needs_qemu_img = pytest.mark.skipif(
    not shutil.which("qemu-img") and not os.environ.get("CI"), reason="needs qemu-img, from Debian's qemu-utils"
)


def to_qcow2(raw, folder):
    (folder / "plain").write_bytes(raw)
    subprocess.run(["qemu-img", "convert", "-c", "-f", "raw", "-O", "qcow2", "plain", "qcow2"], cwd=folder, check=True)
    return (folder / "qcow2").read_bytes()


def before_each_check(*, first):
    """In tests/steps, Temper does its work here."""


def eventually(check, *, every=None, patience=PATIENCE, news=None):
    """Polls until `check` returns something true. It may also assert, or stumble over what is not there yet.

    `news` is cheap, and returns a count of changes. While that is above 0 and stands still, polls are 2 seconds apart.
    """
    began, waited = time.monotonic(), None
    while True:
        if threading.current_thread() is threading.main_thread() and not asyncio._get_running_loop():
            before_each_check(first=waited is None)
        seen, checked = news and news(), time.monotonic()
        try:
            result = check()
            assert result, f"still {result!r}"
            return result
        except (AssertionError, LookupError, TypeError):
            if (waited := time.monotonic() - began) > patience:
                raise
        # By default the polls of a long wait get rarer, since they compete with the lab for the processors.
        time.sleep(min(0.1 + waited / 10, 0.4) if every is None else every)
        while seen and seen == news() and time.monotonic() < checked + 2:
            time.sleep(0.05)


class Background(threading.Thread):
    """Runs for the length of a `with`, which fails if it has died. Its `run` is to return once `_ending` is set."""

    def __init__(self):
        super().__init__(daemon=True)
        self._ending = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        assert self.is_alive()
        self._ending.set()
        self.join()


@contextmanager
def suspended(*processes):
    """Those of a lab's processes that run."""
    with ExitStack() as afterwards:
        for found in filter(None, (process.find() for process in processes)):
            found.suspend()
            afterwards.callback(found.resume)
        yield


def run(program, *arguments, env=None):
    command = [Path(sys.executable).with_name(program), *arguments]
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("TEMPER_LAB", "KUBE"))}
    return subprocess.run(
        command, env=inherited | (env or {}), capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=400
    )


class _CommandOutput(io.StringIO):
    """A redirection holds for the whole process, where the tests' servers log from daemon threads at any moment."""

    def __init__(self, elsewhere):
        super().__init__()
        self._elsewhere = elsewhere
        self._caller = threading.current_thread()

    def write(self, text):
        thread = threading.current_thread()
        return self._elsewhere.write(text) if thread.daemon and thread is not self._caller else super().write(text)


def in_process(*arguments, env, stdin=None):
    """As `run("temper", ...)`, without the seconds that its imports take."""
    if threading.current_thread() is not threading.main_thread() or asyncio._get_running_loop():
        return run("temper", *map(str, arguments), env=env)  # the CLI needs an event loop and the output to itself
    out, err = _CommandOutput(sys.stdout), _CommandOutput(sys.stderr)
    with (
        mock.patch.dict(os.environ, env),
        mock.patch("sys.stdin", stdin or io.StringIO()),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main([str(argument) for argument in arguments])
    return subprocess.CompletedProcess(arguments, ended.value.code or 0, out.getvalue(), err.getvalue())


def assert_one_line_error(done, *words):
    assert done.returncode != 0, done.stdout
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for word in words:
        assert word in done.stderr


@contextmanager
def serving(handler, tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def serving_folder(folder):
    return serving(functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder))


def assert_no_traceback(lab, *, but=None):
    """`but`: a text that marks the lines whose traceback is expected."""
    for log in (log for name in ("w*", "gateway*", "rack*") for log in (lab.folder / "logs").glob(name)):
        lines = log.read_text(errors="replace").splitlines()
        assert [line for line in lines if "Traceback" in line and not (but and but in line)] == [], log
