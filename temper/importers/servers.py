"""Hosts and machines, from whichever source. Creating a machine asks for an install, so this is the one place that
makes them, and each one either names a protected Host that is made with it, or is paused."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from temper.api.base import ALLOW_PLAIN_HTTP, Metadata
from temper.api.host import Host, HostSpec
from temper.api.machine import MetalMachine, MetalMachineSpec
from temper.api.subnet import SubnetSpec
from temper.clients.plain_http import is_exposed
from temper.importers import values
from temper.importers.job import Job
from temper.importers.output import flagged
from temper.importers.source import Field
from temper.importers.subnets import Draft
from temper.importers.values import IpNetwork
from temper.rules.hosts.discovery import USUAL_PORTS
from temper.rules.network.subnets import can_be_fixed


def add_host(job: Job, at: Field, metadata: Metadata, spec: HostSpec | None, *, provisioned: bool) -> Host | None:
    if spec and boots_from_network(spec) and not spec.boot_mac:
        at.note("It boots from the network, where not every server is known by its UUID. Give the Host a bootMAC.")
    if spec and is_exposed(spec.bmc.address):
        at.note(f"Its BMC gets no login by plain HTTP. Use https://, or annotate its Secret {ALLOW_PLAIN_HTTP}=true.")
    if spec and (spec.architecture, spec.boot.mode) == ("arm64", "Legacy"):
        at.error("An arm64 server boots only by UEFI. Correct its boot mode, or its architecture.")
    return job.output.add(at, Host, flagged(metadata, protect=provisioned or job.options.provisioned), spec)


def boots_from_network(spec: HostSpec) -> bool:
    """As far as the manifest shows. So does a server whose Redfish turns out to have no virtual media."""
    return spec.bmc.is_ipmi or spec.boot.method == "Network"


def has_foreign_processors(architecture: Field, of: Field) -> bool:
    """Skips the object `of` if so."""
    if foreign := bool(
        re.match(r"ppc|power|s390|riscv|loong|mips|i[3-6]86|arm(v[5-7]|hf|el|32)", architecture.text.lower())
    ):
        of.skip("Its processors are neither amd64 nor arm64, and Temper has no agent for others.")
    return foreign


def add_machine(job: Job, at: Field, metadata: Metadata, spec: MetalMachineSpec | None) -> None:
    host = job.output.get(Host, metadata.namespace, spec.host) if spec and spec.host else None
    adoptable = host is not None and host.protected
    # A Host that is not among the input may well be running.
    unknown = spec is not None and spec.host is not None and host is None
    job.output.add(at, MetalMachine, flagged(metadata, protect=adoptable or unknown, pause=not adoptable), spec)


def login_name(host: str) -> str:
    return host and f"{host[:249].rstrip('-.')}-bmc"


def missing_login(at: Field, host: str) -> str:
    at.note("There is no login. Create the Secret NAME-bmc, with username and password.")
    return login_name(host)


def with_port(url: str, at: Field) -> str:
    """A BMC's address, with the port that the source keeps beside it."""
    parts, port = urlsplit(url), at.take(values.whole(0, 65535))
    if not port or port == (parts.port or USUAL_PORTS[parts.scheme]):
        return url
    if port == USUAL_PORTS["ipmi"] and parts.scheme != "ipmi":
        at.drop("It is IPMI's port, and the Host uses Redfish. For IPMI, give --bmc ipmi or an ipmi:// address.")
    elif parts.scheme == "ipmi" and port in (USUAL_PORTS["http"], USUAL_PORTS["https"]):
        at.drop("It is a port of Redfish, and the Host uses IPMI.")
    elif parts.port:
        at.error("It differs from the port in the BMC's address.")
    elif port == USUAL_PORTS["http"]:
        at.error("It is the port of plain HTTP. If that is meant, begin the BMC's address with http://.")
    else:
        return parts._replace(netloc=f"{parts.netloc}:{port}").geturl()
    return url


def unique(job: Job, at: Field, what: str, value: str | None) -> str | None:
    if value:
        job.output.claim(at, what, value)
    return value


def unique_bmc(job: Job, at: Field, address: str | None) -> str | None:
    """The usual ports of one host are one BMC, and an address without a path stands for its only system."""
    if address:
        parts = urlsplit(address)
        port = None if parts.port == USUAL_PORTS[parts.scheme] else parts.port
        place = (parts.hostname or "", f"{port} {parts.scheme == 'ipmi'}" if port else "")
        job.output.claim_part(at, "BMC", place, parts.path.rstrip("/"))
    return address


@dataclass
class FixedAddresses:
    """A server's addresses, in a source that has no images. Only a machine can have them, and that needs a class."""

    job: Job
    namespace: str
    by_network: dict[str, list[str]] = field(default_factory=dict)
    places: list[Field] = field(default_factory=list)

    def add(self, at: Field, network: str, address: str, cidr: IpNetwork) -> Draft:
        if not can_be_fixed(SubnetSpec(network=network, cidr=str(cidr)), ip_address(address)):
            at.error("It is the first or the last address of its subnet, which no server can have.")
        self.job.output.claim(at, "IP address", self.namespace, address)
        self.job.subnets.in_use(self.namespace, address)
        self.by_network.setdefault(network, []).append(address)
        self.places.append(at)
        return self.job.subnets.draft(at, self.namespace, network, cidr)

    def give_to_machine(self, at: Field, host: str, machine_class: str | None) -> None:
        if machine_class := machine_class or self.job.options.machine_class:
            spec = at.build(MetalMachineSpec, machine_class=machine_class, host=host or None, addresses=self.by_network)
            add_machine(self.job, at, Metadata(name=host, namespace=self.namespace), spec)
        else:
            for place in self.places:
                place.drop("An address belongs to a machine, and none is made without a class. Give --class.")
