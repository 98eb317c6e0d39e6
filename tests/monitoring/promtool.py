"""Prometheus's promtool: the one on the PATH, or else Debian's. conda-forge's build leaves it out."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from temper.lab import tools

PACKAGES = ("prometheus", "promtool")  # newer releases have split it off


def promtool(*arguments):
    done = subprocess.run([shutil.which("promtool") or _fetched(), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _fetched():
    program = tools.cache_folder() / "promtool"
    program.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(program.with_suffix(".lock")):
        if not program.exists():
            assert shutil.which("apt-get"), "Put promtool on the PATH. It comes with Prometheus."
            with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
                _unpack(Path(scratch)).rename(program)
    return program


def _unpack(folder):
    """Unpacks the package, since installing it would start a Prometheus. With its own lists, apt needs no root."""
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
    subprocess.run([*apt, "-o", "Acquire::Retries=3", "update"], check=False)  # one source of many may be down
    for package in PACKAGES:
        subprocess.run([*apt, "-o", "Acquire::Retries=3", "download", package], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "--extract", *folder.glob(f"{package}_*.deb"), folder], check=True)
        if (folder / "usr/bin/promtool").exists():
            break
    return folder / "usr/bin/promtool"
