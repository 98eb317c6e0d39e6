"""The settings of the guards that docs/security.md describes."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, FilePath, TypeAdapter

from temper.api.fields import Site
from temper.clients.tokens import Signer
from temper.rules.network.destinations import Destinations, HostList

MIN_KEY_BYTES = 32


def _entries(text: str) -> list[str]:
    return [entry for part in text.split(",") if (entry := part.strip())]


def _joined(given: object) -> object:
    return ",".join(map(str, given)) if isinstance(given, list) else given  # a file may hold a list


def _long_enough(file: Path) -> Path:
    if len(file.read_bytes().strip()) < MIN_KEY_BYTES:
        raise ValueError(f"must hold at least {MIN_KEY_BYTES} random bytes, such as from `openssl rand -hex 32`")
    return file


def _key_files(text: str) -> str:
    for entry in _entries(text):
        try:
            _long_enough(Path(entry))
        except (OSError, ValueError) as error:
            raise ValueError(f"{entry}: {getattr(error, 'strerror', error)}") from None
    return text


def _hosts(text: str) -> str:
    HostList.parse(text)
    return text


def _namespaces(text: str) -> str:
    try:
        TypeAdapter(list[Site]).validate_python(_entries(text))
    except ValueError:
        raise ValueError("must be names of namespaces, with commas between") from None
    return text


CommaList = Annotated[str, BeforeValidator(_joined)]


class _Part(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class SigningSettings(_Part):
    signing_key_file: Annotated[FilePath, AfterValidator(_long_enough)]
    """Signs boot tokens. A site's workers and its gateway share it."""
    other_signing_key_files: Annotated[CommaList, AfterValidator(_key_files)] = ""
    """Keys that are accepted but not signed with, during a rotation. With commas between."""

    def signer(self) -> Signer:
        files = [self.signing_key_file, *map(Path, _entries(self.other_signing_key_files))]
        return Signer(*(file.read_bytes().strip() for file in files))


class ReachSettings(_Part):
    allow_hosts: Annotated[CommaList, AfterValidator(_hosts)] = ""
    """CIDRs, host names and *.domains, with commas between: the only places where images, checksum files, BMCs and
    other clusters may be. Left out: anywhere but loopback and link-local addresses."""
    deny_hosts: Annotated[CommaList, AfterValidator(_hosts)] = ""
    """In the form of --allow-hosts: where they may not be. This list wins."""
    allow_loopback: bool = False
    """Lets them be on loopback, as in a lab. Every namespace can then reach what listens beside this process."""

    def destinations(self) -> Destinations:
        return Destinations.parse(self.allow_hosts, self.deny_hosts, loopback=self.allow_loopback)


class TrustSettings(_Part):
    trusted_namespaces: Annotated[CommaList, AfterValidator(_namespaces)] = ""
    """The only namespaces that may use the local cluster and the local executor, where those are turned on. With
    commas between. Left out: all."""

    def trusts(self, namespace: str) -> bool:
        return namespace in (_entries(self.trusted_namespaces) or [namespace])
