"""What is known of the roles and playbooks that a NodeService takes from Git, or from where Ansible runs."""

from typing import Literal

from pydantic import Field

from temper.api.base import Fact, Model
from temper.api.problems import Problem
from temper.state.record import Facts, Record


class Reading(Fact):
    """What one site's worker found installed for a service. Empty if the playbook uses nothing installed."""

    content: str | None = None
    """The digest of the files, or of the image's name."""
    first: str | None = None
    """The first `content` that was seen. It is assumed for a machine whose play recorded no digest."""
    image: str | None = None
    """Set if plays run in Jobs: the worker's default, or empty if it has none."""
    missing: str | None = None
    """What is not installed."""
    doubt: str | None = None
    """Why a change may not show in `content`."""
    commit: str | None = None
    """For a service from Git: what its ref named when this site last read it."""
    fault: Problem | None = None
    """Why this site cannot read the service from Git now."""


class Checkout(Fact):
    """One commit's files with its requirements, in the Secrets `<name>-0`, `<name>-1` and so on."""

    body: str
    """The digest of the URL, the ref and the path that it was made for."""
    commit: str
    name: str
    pieces: int


class ServiceFacts(Facts):
    """Its `handled` is the digest of the playbook or role that the readings are of."""

    kind: Literal["NodeService"] = "NodeService"
    sites: dict[str, Reading] = Field(default_factory=dict)
    checkout: Checkout | None = None
    """All sites share it, so that no rollout runs two commits."""


class ServiceRecord(Record):
    PREFIX = "service"
    spec: ServiceFacts


class ServiceRound(Model):
    """The services of one namespace that a site's worker is to read."""

    site: str
    namespace: str
    services: dict[str, list[str]]
    """Maps each service's name to all the sites that read it."""
    rollouts: dict[str, str] = Field(default_factory=dict)
    """Maps the name of each rollout that waits for this reading to its id."""
