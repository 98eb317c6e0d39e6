"""The firmware's entry for an installed system."""

import json
import re
from collections.abc import Callable

from temper.agent.disks import Refused

LABEL = "Temper"
SUFFIXES = {"amd64": "x64", "arm64": "aa64"}
"""How UEFI names each architecture in a loader's name."""
_OURS = re.compile(rf"^Boot([0-9A-F]{{4}})\*? +{LABEL}(?:\t.*)?$", re.MULTILINE)
# The best first. A distribution's own shim comes before the fallback path, where the same shim would make entries
# of its own and might reset the server.
_LOADERS = (
    r"/efi/(?!boot/)[^/]+/shim{}\.efi",
    r"/efi/boot/boot{}\.efi",
    r"/efi/[^/]+/grub{}\.efi",
    r"/efi/systemd/systemd-boot{}\.efi",
)


def choose_loader(files: list[str], architecture: str) -> str:
    suffix = SUFFIXES[architecture]
    for pattern in _LOADERS:
        for file in sorted(files):
            if re.fullmatch(pattern.format(suffix), file, re.IGNORECASE):
                return file.replace("/", "\\")
    usual = f"EFI/BOOT/BOOT{suffix.upper()}.EFI"
    raise Refused(f"the image's EFI system partition has no loader for {architecture}, such as {usual}")


def add(run: Callable[..., str], partitions: dict[str, int], architecture: str) -> None:
    """They replace all of Temper's entries: an older one may lead to an earlier install on another disk."""
    loaders = {path: choose_loader(_files_in(run, path, number), architecture) for path, number in partitions.items()}
    for number in _OURS.findall(run("efibootmgr")):
        run("efibootmgr", "--quiet", "--delete-bootnum", "--bootnum", number)
    for path, loader in reversed(loaders.items()):  # a new entry goes first in order
        place = ["--disk", path, "--part", str(partitions[path])]
        run("efibootmgr", "--quiet", "--create", *place, "--label", LABEL, "--loader", loader)


def _files_in(run: Callable[..., str], path: str, partition: int) -> list[str]:
    table = json.loads(run("sfdisk", "--json", path))["partitiontable"]
    efi = next(entry for entry in table["partitions"] if re.search(rf"(?<!\d){partition}$", entry["node"]))
    listing = run("mdir", "-i", f"{path}@@{efi['start'] * table['sectorsize']}", "-/", "-a", "-b", "::")
    return [line.removeprefix("::") for line in listing.splitlines()]
