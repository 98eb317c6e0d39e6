"""The `local` executor: a subprocess of the worker.

A play has one folder, in memory, and whoever holds the lock on it may run the play. The player inherits the lock,
so it is free only when the last process of an attempt has gone, whichever worker started that.
"""

import asyncio
import contextlib
import fcntl
import os
import shutil
import stat
import sys
import sysconfig
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from temper.api.base import digest
from temper.api.node_service import NodeServiceSpec
from temper.api.plays import Play, PlayResult
from temper.api.problems import Polling, Problem, Reason, Transient
from temper.drivers.ansible import installed
from temper.drivers.ansible.orders import PLAYER, order_for, result_in, task_in
from temper.drivers.ansible.player import processes, protocol
from temper.state.service_record import Reading

MEMORY = Path("/dev/shm")
POLL_SECONDS = 0.05
STOP_SECONDS = 30
INHERITED = ("ANSIBLE_COLLECTIONS_PATH", "ANSIBLE_ROLES_PATH")

OnWait = Callable[[Problem], Awaitable[None]]


class LocalExecutor:
    def __init__(self, cluster: str, forks: int, memory: Path = MEMORY) -> None:
        """`cluster` tells apart the plays of two installations on one machine."""
        self._cluster = cluster
        self._forks = forks
        self._root = memory / f"temper-{os.getuid()}"

    async def run(self, play: Play, on_wait: OnWait) -> PlayResult:
        if not play.limit:
            return PlayResult(hosts={})
        if not shutil.which("ssh"):
            raise Polling(Reason.ANSIBLE_UNAVAILABLE, "The worker has no ssh.", "Install OpenSSH's client.")
        folder = self._folder_of(play.namespace, play.id)
        order = await asyncio.to_thread(order_for, play, self._forks)
        for play_folder in await asyncio.to_thread(lambda: list(self._root.iterdir())):
            await asyncio.to_thread(_clear_if_abandoned, play_folder)
        if (lock := _take(folder)) is None:
            await on_wait(Problem(reason=Reason.PLAY_ENDING, message="An earlier attempt at this play is ending."))
            while (lock := _take(folder)) is None:  # noqa: ASYNC110  # flock has no awaitable form
                await asyncio.sleep(POLL_SECONDS)
        give_up = asyncio.Event()
        attempt = asyncio.create_task(_attempt(folder, lock, order, give_up, on_wait))
        try:
            return await asyncio.shield(attempt)
        except asyncio.CancelledError:
            give_up.set()
            while not attempt.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([attempt])
            attempt.exception()  # retrieved, so that asyncio does not log it: the caller has been cancelled
            raise

    async def read_installed(self, service: NodeServiceSpec) -> Reading:
        if not (references := await asyncio.to_thread(installed.references_of, service)):
            return Reading()
        paths = await asyncio.to_thread(installed.search_paths, tuple(_environment(Path()).items()))
        return await asyncio.to_thread(installed.read_installed, references, paths)

    async def stop(self, namespace: str, play_id: str) -> None:
        folder, deadline = self._folder_of(namespace, play_id), time.monotonic() + STOP_SECONDS
        while not await asyncio.to_thread(_clear_if_abandoned, folder):
            with contextlib.suppress(FileNotFoundError):
                (folder / protocol.STOP_FILE).touch()
            if time.monotonic() > deadline:
                raise Polling(Reason.PLAY_ENDING, f"The play {play_id} has been told to stop, and is ending.")
            await asyncio.sleep(POLL_SECONDS)

    def _folder_of(self, namespace: str, play_id: str) -> Path:
        try:
            self._root.mkdir(mode=0o700, exist_ok=True)
            found = self._root.lstat()
        except OSError as error:
            message = f"The worker cannot keep plays in {self._root}: {error.strerror}."
            raise Polling(Reason.ANSIBLE_UNAVAILABLE, message, "Give it a tmpfs there.") from None
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise Polling(Reason.ANSIBLE_UNAVAILABLE, f"{self._root} is not the worker's alone.", "Remove it.")
        return self._root / digest(self._cluster, namespace, play_id)  # short, as a socket's path must be


async def _attempt(folder: Path, lock: int, order: bytes, give_up: asyncio.Event, on_wait: OnWait) -> PlayResult:
    try:
        player = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", PLAYER.name, str(folder)),
            cwd=PLAYER.parent,
            env=_environment(folder),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            pass_fds=[lock],
            start_new_session=True,  # it must outlive a kill of the worker's group, to clear up
        )
    finally:
        os.close(lock)
    assert player.stdin
    assert player.stdout
    player.stdin.write(b"%d\n%b" % (len(order), order))
    lifeline, cut = player.stdin, asyncio.create_task(give_up.wait())
    cut.add_done_callback(lambda _: lifeline.close())
    try:
        printed = await _follow(player.stdout, on_wait)
        status = await player.wait()
    finally:
        cut.cancel()
    await asyncio.to_thread(_clear_if_abandoned, folder)
    if result := result_in(printed):
        return result
    last_words = printed.strip().rpartition("\n")[2] if status >= 0 else f"signal {-status}"
    raise Transient(Reason.PLAY_INTERRUPTED, f"Ansible's runner ended with no result ({last_words}).")


async def _follow(output: asyncio.StreamReader, on_wait: OnWait) -> str:
    """Returns all that the player prints but its tasks."""
    lines, rest = [], b""
    while chunk := await output.read(2**16):
        *whole, rest = (rest + chunk).split(b"\n")
        for line in (raw.decode(errors="replace") + "\n" for raw in whole):
            if task := task_in(line):
                with contextlib.suppress(Exception):  # the play matters more than the news of it
                    await on_wait(task)
            else:
                lines.append(line)
    return "".join(lines) + rest.decode(errors="replace")


def _environment(folder: Path) -> dict[str, str]:
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return {"PATH": path, "HOME": str(folder), **inherited}


def _lock(folder: Path) -> int | None:
    """None if another holds it. FileNotFoundError if it has gone, perhaps while it was being locked."""
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    with contextlib.ExitStack() as unless_held:
        unless_held.callback(os.close, lock)
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(lock), folder.stat()):
                unless_held.pop_all()
                return lock
    return None


def _take(folder: Path) -> int | None:
    """The lock on the folder, which is empty. None while an earlier attempt has it."""
    while True:
        folder.mkdir(mode=0o700, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            lock = _lock(folder)
            if lock is None or not any(folder.iterdir()):
                return lock
            _clear(folder, lock)


def _clear_if_abandoned(folder: Path) -> bool:
    """Whether it is gone now. A player clears up after itself, unless it is killed."""
    try:
        lock = _lock(folder)
    except FileNotFoundError:
        return True
    if lock is not None:
        _clear(folder, lock)
    return lock is not None


def _clear(folder: Path, lock: int) -> None:
    try:
        processes.end_marked(folder)
        shutil.rmtree(folder)
    finally:
        os.close(lock)
