"""The boot ISO and the Debian image. Each is kept in the user's cache under a digest of what it is made from."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock
from rich.console import Console

from temper.api.base import digest
from temper.api.fields import Architecture
from temper.lab import tools
from temper.lab.folder import Folder
from temper.lab.vm import image, qemu
from temper.ramdisk import build as ramdisk
from temper.ramdisk import debian, efi

KUBELET = ("kubernetes-node==1.34.3",)
IMAGE = "debian.qcow2"


def fetch(console: Console) -> tuple[Path, Path]:
    """The ISO and the image."""
    debian.require(ramdisk.PROGRAMS | image.PROGRAMS | qemu.PROGRAMS)
    qemu.require_firmware()

    def make_image(target: Path) -> None:
        kubelet = tools.cache_folder() / f"kubelet-{digest(KUBELET)[:8]}"
        tools.fetch_into(kubelet, KUBELET, "the kubelet", console)
        installed = system(console)
        console.print("Building the image")
        image.build(target, installed, kubelet / "bin/kubelet")

    inputs = (debian.SUITE, KUBELET, _digests([Path(image.__file__), Path(efi.__file__)]))
    return boot_iso(console, "amd64"), _cached("debian", ".qcow2", inputs, make_image)


def system(console: Console) -> Path:
    """The image's packages, installed, as a tar file."""

    def make(target: Path) -> None:
        console.print("Installing Debian for the image (about two minutes)")
        debian.bootstrap(target, "amd64", "apt", image.PACKAGES, [])

    return _cached("system", ".tar", (debian.SUITE, image.PACKAGES), make)


def boot_iso(console: Console, architecture: Architecture) -> Path:
    def make(target: Path) -> None:
        console.print(f"Building the boot ISO for {architecture} (about a minute)")
        ramdisk.build(target, architecture, [], lambda _: None)

    sources = (path for folder in ramdisk.SOURCES for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return _cached(f"{architecture}-agent", ".iso", _digests(sources), make)


def publish(folder: Folder, iso: Path, disk: Path) -> None:
    """Copies the files into the lab's folder. Links would break when a later build replaces them in the cache."""
    shutil.copyfile(iso, folder / "images/agent.iso")
    shutil.copyfile(disk, folder / f"images/{IMAGE}")
    (folder / "images/SHA256SUMS").write_text(f"{_digests([disk])[0]}  {IMAGE}\n")


def _cached(name: str, suffix: str, inputs: object, make: Callable[[Path], None]) -> Path:
    cache = tools.cache_folder() / "vm"
    cache.mkdir(parents=True, exist_ok=True)
    kept = cache / f"{name}-{digest(inputs)[:12]}{suffix}"
    with FileLock(cache / f"{name}.lock"):
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                make(Path(work, kept.name))
                for outdated in cache.glob(f"{name}-*{suffix}"):
                    outdated.unlink()
                Path(work, kept.name).rename(kept)
    return kept


def _digests(paths: Iterable[Path]) -> list[str]:
    found = []
    for path in sorted(filter(Path.is_file, paths)):
        with path.open("rb") as file:
            found.append(hashlib.file_digest(file, "sha256").hexdigest())
    return found
