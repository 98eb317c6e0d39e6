"""A file system that really fills up. It takes no root, and is gone with the process that holds it."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def small_disk(mount_point, mib):
    mount_point.mkdir()
    script = 'mount -t tmpfs -o "size=$1m" small "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount_point, str(mib)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("needs user namespaces, to mount a small file system")
        yield Path(f"/proc/{holder.pid}/root{mount_point}")


def leave_free(disk, mib):
    """Returns the file that takes up the rest."""
    room = os.statvfs(disk)
    (ballast := disk / "ballast").write_bytes(bytes(room.f_bavail * room.f_frsize - mib * 2**20))
    return ballast
