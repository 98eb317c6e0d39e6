"""Which file of an OCI artifact is the disk image."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

from pydantic import BaseModel, Field

from temper.api.problems import Polling, Reason

TITLE = "org.opencontainers.image.title"
_IS_FOLDER = "io.deis.oras.content.unpack"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# The best first. podman-machine and Ironic call a qcow2 image `qemu`, and a raw one `applehv`.
_DISK_TYPES = ("raw", "qcow2", "qemu", "applehv")
_DISK_NAME = re.compile(r"(?!.*(initrd|initramfs)).*\.(raw|img|qcow2?)(\.(gz|xz|zstd?))?", re.IGNORECASE)
_DISK_MEDIA = re.compile(r"\b(raw|qcow2)\b")
_FILE_SYSTEM_MEDIA = re.compile(r"application/vnd\.(oci\.image\.layer|docker\.image\.rootfs)\.")
_CONTAINER_CONFIGS = ("application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json")
_NO_CONTENT = "application/vnd.oci.empty.v1+json"
_SHOWN = 6
_PUSH_THE_DISK = "Push the disk image as a file of its own: `oras push REGISTRY/NAME:TAG disk.qcow2`."


class Platform(BaseModel):
    architecture: str = ""


class Descriptor(BaseModel):
    media_type: str = Field("", alias="mediaType")
    digest: Annotated[str, Field(pattern="^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$")]
    size: int = 0
    annotations: dict[str, str] | None = None
    platform: Platform | None = None

    def note(self, key: str) -> str:
        return (self.annotations or {}).get(key, "")

    @property
    def architecture(self) -> str:
        named = self.platform.architecture if self.platform else ""
        return _ARCHITECTURES.get(named, named)


class Manifest(BaseModel):
    """Or an index, which has `manifests`."""

    schema_version: int = Field(alias="schemaVersion")
    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: list[Descriptor] | None = None
    annotations: dict[str, str] | None = None


@dataclass(frozen=True)
class Place:
    """Where a manifest lies in its artifact."""

    digests: tuple[str, ...] = ()
    """Of the indexes above it, and its own."""
    architecture: str = ""
    disk_type: str = ""

    def below(self, entry: Descriptor) -> Self:
        return replace(
            self,
            digests=(*self.digests, entry.digest),
            architecture=entry.architecture or self.architecture,
            disk_type=entry.note("disktype") or self.disk_type,
        )


@dataclass(frozen=True)
class File:
    layer: Descriptor
    place: Place
    of_container: bool = False

    def __str__(self) -> str:
        return f"{_quoted(self.layer.note(TITLE) or self.layer.media_type)} ({self.layer.digest})"


def entries_to_read(name: str, entries: Sequence[Descriptor], architecture: str | None) -> list[Descriptor]:
    """Of an index. With no `architecture` its only one is taken, and of several amd64."""
    runnable = [entry for entry in entries if entry.architecture != "unknown"]  # BuildKit's attestations
    offered = {entry.architecture for entry in runnable} - {""}
    wanted = architecture or (min(offered) if len(offered) == 1 else "amd64")
    fitting = [entry for entry in runnable if entry.architecture in ("", wanted)]
    if offered and not fitting:
        remedy = "Correct spec.hardware.architecture, or name another image."
        raise _unsupported(f"{name} has nothing for {wanted}, only for {_some(map(_quoted, sorted(offered)))}.", remedy)
    return [entry for entry in fitting if entry.note("disktype") in _DISK_TYPES] or fitting


def files_in(manifest: Manifest, place: Place) -> list[File]:
    # `oras push --artifact-platform` writes a container's config too, but gives each file a title.
    has_config = manifest.config is not None and manifest.config.media_type in _CONTAINER_CONFIGS
    place = replace(place, disk_type=place.disk_type or (manifest.annotations or {}).get("disktype", ""))
    return [
        File(layer, place, has_config and not layer.note(TITLE) and bool(_FILE_SYSTEM_MEDIA.match(layer.media_type)))
        for layer in manifest.layers or ()
        if layer.media_type != _NO_CONTENT
    ]


def choose_file(name: str, files: Sequence[File], checksum: str | None = None) -> File:
    """`checksum` is a file's. That of a manifest will do too, since it is the one that `oras push` prints."""
    disks = _distinct(file for file in files if not file.of_container and file.layer.note(_IS_FOLDER) != "true")
    if not disks:
        raise _no_disk(name, files)
    if checksum and (exact := [file for file in disks if file.layer.digest == checksum]):
        return exact[0]
    if checksum:
        within = {file.layer.digest for file in files if checksum in file.place.digests}
        if not (named := [file for file in disks if file.layer.digest in within]):
            message = f"The image {name} has no file with the checksum {checksum}. It has {_some(_likeliest(disks))}."
            raise Polling(Reason.CHECKSUM_MISMATCH, message, "Correct spec.image.checksum, or leave it out.")
        disks = named
    # A preferred format must not decide between architectures.
    likeliest = _likeliest(disks) if len({file.place.architecture for file in disks} - {""}) <= 1 else disks
    if len(likeliest) > 1:
        message = f"{name} has several files that may be the disk: {_some(likeliest)}."
        raise _unsupported(message, "Set spec.image.checksum to the checksum of the one to install.")
    return likeliest[0]


def _likeliest(files: list[File]) -> list[File]:
    for disk_type in _DISK_TYPES:
        if typed := [file for file in files if file.place.disk_type == disk_type]:
            files = typed
            break
    return [file for file in files if _looks_like_a_disk(file.layer)] or files


def _looks_like_a_disk(layer: Descriptor) -> bool:
    return bool(_DISK_NAME.fullmatch(layer.note(TITLE)[-255:]) or _DISK_MEDIA.search(layer.media_type))


def _distinct(files: Iterable[File]) -> list[File]:
    return list({file.layer.digest: file for file in files}.values())


def _no_disk(name: str, files: Sequence[File]) -> Polling:
    if any(file.of_container for file in files):
        remedy = f"Build a disk image from it, or take out the one that it holds. {_PUSH_THE_DISK}"
        return _unsupported(f"{name} is a container image, and not the image of a disk.", remedy)
    return _unsupported(f"{name} holds {'a folder, as a tar archive' if files else 'no file'}.", _PUSH_THE_DISK)


def _quoted(text: str) -> str:
    return re.sub(r"[^ -~]", "?", text[:80])


def _some(things: Iterable[object]) -> str:
    listed = list(map(str, things))
    return ", ".join(listed[:_SHOWN]) + (f" and {len(listed) - _SHOWN} more" if len(listed) > _SHOWN else "")


def _unsupported(what: str, remedy: str) -> Polling:
    return Polling(Reason.IMAGE_UNSUPPORTED, f"The image {what}", remedy)
