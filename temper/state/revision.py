"""A set's inputs, read once and kept together. It holds secrets, so it is stored in Secrets and goes nowhere else."""

from pydantic import ConfigDict, Field

from temper.api.base import FirstFormat, Model
from temper.api.node_service import NodeServiceSpec
from temper.api.node_set import MemberAnsible, SetAnsible
from temper.state.fleet_record import Fingerprint, Release
from temper.state.service_record import Checkout


class FrozenService(Model):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str
    spec: NodeServiceSpec
    files: dict[str, bytes] = Field(default_factory=dict, repr=False)
    checkout: Checkout | None = None
    archive: bytes | None = Field(None, repr=False)
    """A copy of the checkout's files, so that the revision outlives both the checkout and the commit."""


class FrozenMember(Model):
    ansible: MemberAnsible = Field(default_factory=MemberAnsible)
    values: dict[str, str] = Field(default_factory=dict, repr=False)
    """From its `varsFrom`."""


class Revision(Model):
    format: FirstFormat = 1
    node_set: str
    ansible: SetAnsible
    private_key: str = Field(repr=False)
    jump_key: str | None = Field(None, repr=False)
    """The jump host's, if it has one of its own."""
    vault_password: str | None = Field(None, repr=False)
    values: dict[str, str] = Field(repr=False)
    """From the set's `varsFrom`."""
    members: dict[str, FrozenMember]
    release: Release
    registries: str | None = None
    services: list[FrozenService]
    secrets: list[str] = Field(repr=False)
    """The values that came from Secrets."""
    fingerprint: Fingerprint
    shown: dict[str, dict[str, str]] = Field(default_factory=dict, exclude=True)
    """What each digest of the fingerprint stands for, as a plan may show it. It is not stored."""

    def service(self, name: str) -> FrozenService | None:
        return next((service for service in self.services if service.name == name), None)
