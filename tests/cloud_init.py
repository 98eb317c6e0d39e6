"""Debian's cloud-init, unpacked into the lab's cache. It is never installed, so it never acts on this computer."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from temper.api.base import digest
from temper.lab import tools

SUITES = ("bookworm", "trixie")
"""They have cloud-init 22.4 and 25.1. The newer one has a schema for network configuration."""
# What cloud-init imports and Temper's own environment lacks.
LIBRARIES = ("configobj", "six", "jsonpatch", "json-pointer", "jsonschema", "pyrsistent")


def _debian_mirror():
    """The Debian mirror that this computer's apt uses, if any."""
    if not shutil.which("apt-get"):
        return None
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    return next((uri for uri in subprocess.check_output(command, text=True).split() if uri.endswith("/debian/")), None)


def _fetch():
    folder = tools.cache_folder() / f"cloud-init-{digest(SUITES, LIBRARIES)[:8]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            mirror = _debian_mirror()
            if mirror is None and not os.environ.get("CI"):
                pytest.skip("needs Debian's apt-get, to fetch cloud-init")
            with tempfile.TemporaryDirectory(dir=folder.parent) as work:
                _unpack(mirror, Path(work))
                Path(work, "unpacked").rename(folder)
    return folder


def _unpack(mirror, work):
    (work / "lists/partial").mkdir(parents=True)
    (work / "sources.list").write_text("".join(f"deb {mirror} {suite} main\n" for suite in SUITES))
    options = {
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": work / "lists/partial",
        "Dir::State::Lists": work / "lists",
        "Dir::Cache": work,
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
    subprocess.run([*apt, "update"], check=True)
    for suite in SUITES:
        (target := work / "unpacked" / suite).mkdir(parents=True)
        packages = [f"cloud-init/{suite}", *(f"python3-{library}/{SUITES[0]}" for library in LIBRARIES)]
        subprocess.run([*apt, "download", *packages], cwd=work, check=True)
        for package in list(work.glob("*.deb")):
            subprocess.run(["dpkg-deb", "--extract", package, target], check=True)
            package.unlink()


def run(suite, program, *arguments):
    """Runs a Python program that can import this suite's `cloudinit`, and returns its output."""
    library = _fetch() / suite / "usr/lib/python3/dist-packages"
    environment = os.environ | {"PYTHONPATH": str(library)}
    done = subprocess.run([sys.executable, "-c", program, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
