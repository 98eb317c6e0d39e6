"""Where Temporal is, and how Temper proves itself to it. The processes and the CLI share these settings."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, FilePath, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from temper.api.fields import Shaped
from temper.api.problems import UserError
from temper.rules.machines.classes import as_text

MAX_FILE_BYTES = 4 * 2**20
STANDARD_VARIABLES = {
    "temporal_address": "TEMPORAL_ADDRESS",
    "temporal_namespace": "TEMPORAL_NAMESPACE",
    "temporal_tls": "TEMPORAL_TLS",
    "temporal_ca_file": "TEMPORAL_TLS_SERVER_CA_CERT_PATH",
    "temporal_cert_file": "TEMPORAL_TLS_CLIENT_CERT_PATH",
    "temporal_key_file": "TEMPORAL_TLS_CLIENT_KEY_PATH",
    "temporal_server_name": "TEMPORAL_TLS_SERVER_NAME",
}
"""The variables of Temporal's own tools. Each applies only if Temper's own setting is not given."""


def _holds_certificates(file: Path) -> Path:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
    except ssl.SSLError:
        raise ValueError("must hold certificates in PEM form") from None
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    return file


def _has_port(address: str) -> str:
    if not 0 < int(address.rpartition(":")[2]) < 2**16:
        raise ValueError("must have a port from 1 to 65535")
    return address


CaFile = Annotated[FilePath, AfterValidator(_holds_certificates)]
HostAndPort = Annotated[
    str, Shaped(r"([-\w.]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}", "must be HOST:PORT", 260), AfterValidator(_has_port)
]


@dataclass(frozen=True)
class Credentials:
    ca: bytes | None = None
    cert: bytes | None = None
    key: bytes | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)


class TemporalAccess(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TEMPER_", env_ignore_empty=True, use_attribute_docstrings=True)

    temporal_address: HostAndPort = "localhost:7233"
    """Also read from TEMPORAL_ADDRESS."""
    temporal_namespace: Annotated[str, Shaped(r"\S+", "must be the name of a Temporal namespace", 1000)] = "default"
    """Also read from TEMPORAL_NAMESPACE."""
    temporal_tls: bool | None = None
    """Left out: on if a CA, a certificate, a server name or an API key is given."""
    temporal_ca_file: CaFile | None = None
    """The CA of Temporal's certificate. Left out: the system's CAs."""
    temporal_cert_file: FilePath | None = None
    """A client certificate, for mTLS. It is read again when it changes, like the CA and the keys."""
    temporal_key_file: FilePath | None = None
    """The client certificate's key."""
    temporal_server_name: Annotated[str, Shaped(r"[-\w.]+", "must be a host name", 253)] | None = None
    """The name in Temporal's certificate. Left out: the host of the address."""
    temporal_api_key_file: FilePath | None = None
    """Holds an API key, as for Temporal Cloud. Left out: TEMPORAL_API_KEY, if that is set."""

    @model_validator(mode="before")
    @classmethod
    def _with_standard_variables(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value for name, variable in STANDARD_VARIABLES.items() if (value := os.environ.get(variable))
        } | given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.temporal_cert_file) != bool(self.temporal_key_file):
            raise ValueError("--temporal-cert-file and --temporal-key-file go together. Give both, or neither")
        if self.temporal_tls is False and self._needs_tls:
            raise ValueError("TLS to Temporal is turned off, but a CA, a certificate or an API key needs it. Drop one")
        return self

    @property
    def uses_tls(self) -> bool:
        return bool(self.temporal_tls or self._needs_tls)

    @property
    def has_login(self) -> bool:
        return any((self.temporal_cert_file, self.temporal_api_key_file, os.environ.get("TEMPORAL_API_KEY")))

    @property
    def _needs_tls(self) -> bool:
        files = (self.temporal_ca_file, self.temporal_cert_file, self.temporal_api_key_file)
        return any((*files, self.temporal_server_name, os.environ.get("TEMPORAL_API_KEY")))

    def credentials(self) -> Credentials:
        """Reads the files anew, so that rotated credentials are picked up."""
        cert, key = _read(self.temporal_cert_file), _read(self.temporal_key_file)
        if self.temporal_cert_file:
            try:
                pair = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                pair.load_cert_chain(self.temporal_cert_file, self.temporal_key_file, password=b"")
            except OSError:
                files = f"{self.temporal_cert_file} and {self.temporal_key_file}"
                raise UserError(f"{files} must hold a PEM certificate and its own key, with no passphrase.") from None
        return Credentials(_read(self.temporal_ca_file), cert, key, self._api_key())

    def _api_key(self) -> str | None:
        filed = _read(self.temporal_api_key_file)
        try:
            key = (os.environ.get("TEMPORAL_API_KEY") or None) if filed is None else as_text(filed)
        except ValueError as error:
            raise UserError(f"{self.temporal_api_key_file} {error}.") from None
        if key is not None and not (key.isascii() and len(key.split()) == 1 and key.strip().isprintable()):
            raise UserError(f"{self.temporal_api_key_file or 'TEMPORAL_API_KEY'} must hold one API key, and no more.")
        return key and key.strip()


def _read(file: Path | None) -> bytes | None:
    if file is None:
        return None
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"{file} is larger than {MAX_FILE_BYTES >> 20} MiB, so it is no certificate or key.")
    return content
