"""Debian's packages, and the programs that put them together."""

import os
import shutil
import subprocess
from pathlib import Path

from temper.api.fields import Architecture
from temper.api.problems import UserError

SUITE = "bookworm"


def require(programs: dict[str, str]) -> None:
    """`programs` has the Debian package of each."""
    if missing := {name: package for name, package in programs.items() if not shutil.which(name, path=_path())}:
        packages = " ".join(sorted(set(missing.values())))
        raise UserError(f"Not installed: {', '.join(missing)}. On Debian: apt-get install {packages}")


def run(*command: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    environment = os.environ | {"PATH": _path()}
    done = subprocess.run(command, cwd=cwd, env=environment, input=stdin, capture_output=True, text=True)
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        causes = [line for line in lines if line.startswith("E: ")][:2] or lines[-3:]  # apt's first error is the cause
        raise UserError(f"{command[0]} failed: {' '.join(causes)}")
    return done.stdout


def bootstrap(
    tar: Path, architecture: Architecture, variant: str, packages: tuple[str, ...], mirrors: list[str]
) -> None:
    """With no mirror, mmdebstrap takes Debian's own, with its security updates."""
    choice = (f"--variant={variant}", "--components=main,non-free-firmware", f"--include={','.join(packages)}")
    # Unpacking needs no chroot, which an ordinary user often cannot have.
    mode = "chrootless" if variant == "extract" and os.geteuid() != 0 else "auto"
    run("mmdebstrap", f"--mode={mode}", f"--architectures={architecture}", *choice, "--", SUITE, tar, *mirrors)


def unpack(
    folder: Path,
    architecture: Architecture,
    packages: tuple[str, ...],
    mirrors: list[str],
    leave_out: tuple[str, ...] = (),
) -> Path:
    """With all that they depend on. None of their scripts runs, so this computer may be of any architecture."""
    tar = folder.with_suffix(".tar")
    bootstrap(tar, architecture, "extract", packages, mirrors)
    folder.mkdir()
    run("tar", "-xf", tar, "-C", folder, *(f"--exclude=./{pattern}" for pattern in ("dev/*", *leave_out)))
    tar.unlink()
    return folder


def _path() -> str:
    """Debian leaves sbin out of an ordinary user's PATH."""
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
