"""Fetches the lab's servers and programs from conda-forge, once, into the user's cache."""

import asyncio
import os
import platform
import shutil
from pathlib import Path

import platformdirs
from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from temper.api.base import digest
from temper.api.problems import UserError

PACKAGES = (
    "etcd==3.4.16",
    "kubernetes-client==1.34.3",
    "kubernetes-server==1.34.3",
    "temporalio-cli==1.7.0",
    "util-linux==2.42.2",
)
NEWEST_KUBERNETES = "1.34"
OLDER_KUBERNETES = {"1.31": "1.31.4", "1.32": "1.32.3", "1.33": "1.33.4"}
UNUSED_DEPENDENCIES = {"kubernetes-node", "python", "tk"}


def cache_folder() -> Path:
    return Path(os.environ.get("TEMPER_CACHE_DIR") or platformdirs.user_cache_dir("temper")).absolute()


def prefix() -> Path:
    return cache_folder() / f"tools-{digest(PACKAGES)[:8]}"


def program(name: str) -> Path:
    return prefix() / ("sbin" if name == "sfdisk" else "bin") / name


def fetch(console: Console) -> None:
    fetch_into(prefix(), PACKAGES, "etcd, Kubernetes and Temporal", console)


def kubernetes_program(name: str, version: str) -> Path:
    return program(name) if version == NEWEST_KUBERNETES else _older_prefix(version) / "bin" / name


def fetch_kubernetes(version: str, console: Console) -> None:
    """The newest comes with the other tools."""
    if version in OLDER_KUBERNETES:
        packages = (f"kubernetes-server=={OLDER_KUBERNETES[version]}",)
        fetch_into(_older_prefix(version), packages, f"Kubernetes {version}", console)
    elif version != NEWEST_KUBERNETES:
        known = ", ".join([*OLDER_KUBERNETES, NEWEST_KUBERNETES])
        raise UserError(f"The lab has no Kubernetes {version}. Choose from: {known}.")


def _older_prefix(version: str) -> Path:
    return cache_folder() / f"kubernetes-{OLDER_KUBERNETES[version]}"


def fetch_into(folder: Path, packages: tuple[str, ...], what: str, console: Console) -> None:
    done = folder / "complete"
    if done.exists():
        return
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise UserError("The lab needs Linux on x86-64: conda-forge has its servers for nothing else.")
    cache_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_folder() / "lock"):
        if not done.exists():
            console.print(f"Fetching {what} into {cache_folder()} (only this once)")
            shutil.rmtree(folder, ignore_errors=True)
            try:
                asyncio.run(_install(folder, packages, console))
            except Exception as error:  # rattler's errors have no common base
                raise UserError(f"Cannot fetch {what} from conda-forge: {error}. Try again.") from None
            shutil.rmtree(cache_folder() / "downloads", ignore_errors=True)
            done.touch()


async def _install(folder: Path, packages: tuple[str, ...], console: Console) -> None:
    import rattler  # large, and needed only this once

    downloads = cache_folder() / "downloads"
    solved = await rattler.solve(
        ["conda-forge"],
        list(packages),
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    unused = UNUSED_DEPENDENCIES - {package.partition("==")[0] for package in packages}
    records = [record for record in solved if record.name.normalized not in unused]
    sizes = {record.name.normalized: record.size or 0 for record in records}
    with Progress(TextColumn("Fetching"), BarColumn(), DownloadColumn(), console=console, transient=True) as progress:
        reporter = _Reporter(progress, sizes)
        await rattler.install(records, folder, cache_dir=downloads, show_progress=False, reporter=reporter)  # type: ignore[arg-type]


class _Reporter:
    """The part of rattler's InstallerReporter that a progress bar needs."""

    def __init__(self, progress: Progress, sizes: dict[str, int]) -> None:
        self._progress = progress
        self._sizes = sizes
        self._bar = progress.add_task("", total=sum(sizes.values()))
        self._names: dict[int, str] = {}
        self._received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self._names[operation] = package_name
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        self._progress.update(self._bar, completed=sum(self._received.values()))

    def on_download_completed(self, download_idx: int) -> None:
        name = self._names[download_idx]
        if any(package.startswith(f"{name}==") for package in PACKAGES):
            self._progress.console.print(f"  {name} ({self._sizes[name] / 1e6:.0f} MB)")

    def __getattr__(self, _: str) -> object:
        return lambda *_: 0
