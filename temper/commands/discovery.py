"""`temper host discover`: finds BMCs from a person's own computer, and makes manifests for their servers."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.pool import ThreadPool
from typing import TypeVar
from urllib.parse import urlsplit

from temper.api.base import Metadata, Object
from temper.api.fields import SecretKeyRef, SecretRef
from temper.api.host import BmcSpec, BootMode, Host, HostSpec, Nic, Power
from temper.api.problems import Blocked, Reason, UserError
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.secrets import get_secret, read_value, redacted, spellings_of
from temper.commands.certificates import KEY, secret_for
from temper.drivers.bmc import Access, BmcDriver, BootDevice, LoginRefused, Sessions, bmc_for
from temper.drivers.bmc.credentials import ca_bundle, login_in
from temper.drivers.bmc.probe import Greeting, greet, servers_of
from temper.rules.hosts.discovery import MAX_PROBES, Server, host_of, host_with_bmc, is_same, names_for, url_of
from temper.rules.network.destinations import Address

T = TypeVar("T")
R = TypeVar("R")

PROBES_AT_ONCE = 128
LOGINS_AT_ONCE = 16
MAX_SYSTEMS = 64
MAX_NICS = 64
_PLAIN_PATH = re.compile(r"(/[!-~]{1,1000})?")


@dataclass(frozen=True)
class Search:
    addresses: list[Address]
    redfish_ports: list[int]
    ipmi_ports: list[int]
    rate: int
    """The most probes, or logins, that begin in a second."""

    def __post_init__(self) -> None:
        if (probes := len(self.addresses) * (len(self.redfish_ports) + len(self.ipmi_ports))) > MAX_PROBES:
            raise UserError(
                f"That is {probes:,} probes, and the most is {MAX_PROBES:,}. Give fewer addresses or ports."
            )


@dataclass(frozen=True)
class Cluster:
    """What discovery needs of Kubernetes."""

    namespace: str
    login_secret: str
    username: bytes = field(repr=False)
    password: bytes = field(repr=False)
    hosts: list[Host] = field(default_factory=list)
    sees_all_hosts: bool = True
    ca_secret: str | None = None
    ca: bytes | None = None


@dataclass(frozen=True)
class Found:
    server: Server
    bmc: Greeting
    power: Power
    needs_network_boot: bool
    mode: BootMode


@dataclass(frozen=True)
class LeftOut:
    address: str
    why: str
    is_fault: bool = True


async def read_cluster(kube: Kube, namespace: str, login_secret: str, ca_secret: str | None) -> Cluster:
    username, password = login_in(await get_secret(kube, namespace, SecretRef(name=login_secret)))
    ca = await read_value(kube, namespace, SecretKeyRef(name=ca_secret), KEY, ca_bundle) if ca_secret else None
    try:
        hosts, sees_all = await kube.list_all(Host), True
    except KubeError as error:
        if error.status != 403:
            raise
        hosts, sees_all = await kube.list_all(Host, namespace), False
    return Cluster(namespace, login_secret, username, password, hosts, sees_all, ca_secret, ca)


def probe(search: Search, ca: bytes | None) -> list[Greeting]:
    """All that answers, in the order of the addresses. It sends no login."""

    def ask(scheme: str, addresses: list[Address], ports: list[int]) -> list[tuple[Address, Greeting]]:
        places = [(address, port) for address in addresses for port in ports]
        answers = _paced(lambda place: greet(url_of(scheme, *place), ca), places, search.rate, PROBES_AT_ONCE)
        return [(address, answer) for (address, _), answer in zip(places, answers, strict=True) if answer]

    found = ask("https", search.addresses, search.redfish_ports)
    with_redfish = {address for address, answer in found if answer.is_bmc}
    found += ask("ipmi", [address for address in search.addresses if address not in with_redfish], search.ipmi_ports)
    return [answer for _, answer in sorted(found, key=lambda pair: (pair[0].version, pair[0]))]


def choose(answers: list[Greeting], cluster: Cluster, *, revisit: bool) -> tuple[list[Greeting], list[LeftOut]]:
    """The BMCs that are to get the login."""
    chosen, left_out = [], []
    for answer in answers:
        if not answer.is_bmc:
            why = "It shows no Redfish service with servers that Temper can reach, and got no login."
            left_out.append(LeftOut(answer.address, why, is_fault=False))
        elif not revisit and (host := host_with_bmc(answer.address, cluster.hosts)):
            why = f"It is the BMC of {_named(host, cluster)}, and got no login."
            left_out.append(LeftOut(answer.address, why, is_fault=False))
        elif answer.unvouched and cluster.ca_secret:
            why = f"Secret {cluster.ca_secret} does not vouch for its certificate at this address, so it got no login."
            left_out.append(LeftOut(answer.address, why))
        else:
            chosen.append(answer)
    return chosen, left_out


def visit(bmcs: list[Greeting], cluster: Cluster, rate: int) -> tuple[list[Found], list[LeftOut]]:
    """Logs in to each, once. Of the servers that they show, it keeps those that are no Hosts yet."""
    found: list[Found] = []
    left_out: list[LeftOut] = []
    # An interrupted visit is waited for, since it would leave a session open, of which a BMC has few.
    for outcomes in _paced(lambda bmc: list(_visit(bmc, cluster)), bmcs, rate, LOGINS_AT_ONCE, finishes=True):
        for outcome in outcomes:
            if isinstance(outcome, LeftOut):
                left_out.append(outcome)
            elif known := _known_already(outcome.server, found, cluster):
                left_out.append(known)
            else:
                found.append(outcome)
    return found, left_out


def hosts_for(found: list[Found], cluster: Cluster, site: str) -> list[Host]:
    taken = [host.name for host in cluster.hosts if host.namespace == cluster.namespace]
    names = names_for([one.server for one in found], taken)
    return [_host(name, one, cluster, site) for name, one in zip(names, found, strict=True)]


def pins_for(found: list[Found], cluster: Cluster) -> list[Object]:
    """BMCs that show the same certificate share a Secret."""
    pems = dict.fromkeys(one.bmc.unvouched for one in found)
    return [secret_for(pem, cluster.namespace) for pem in pems if pem]


def _host(name: str, found: Found, cluster: Cluster, site: str) -> Host:
    server, pem = found.server, found.bmc.unvouched
    ca = secret_for(pem, cluster.namespace).name if pem else cluster.ca_secret
    bmc = BmcSpec(address=server.address, credentials_secret=SecretRef(name=cluster.login_secret))
    if ca and not bmc.is_ipmi:
        bmc.ca_secret = SecretKeyRef(name=ca)
    nics = {f"nic{number}": Nic(mac=mac) for number, mac in enumerate(server.macs[:MAX_NICS])}
    spec = HostSpec(bmc=bmc, serial=server.serial or None, nics=nics, site=site)
    spec.boot.mode = found.mode
    if len(server.macs) == 1:  # of several, only a person knows which is cabled
        spec.boot_mac = server.macs[0]
    return Host(metadata=Metadata(name=name, namespace=cluster.namespace), spec=spec)


def _known_already(server: Server, found: list[Found], cluster: Cluster) -> LeftOut | None:
    if host := host_of(server, cluster.hosts):
        return LeftOut(server.address, f"Its server is {_named(host, cluster)}.", is_fault=False)
    twin = next((one.server for one in found if is_same(one.server.hardware, server.hardware)), None)
    if twin and twin.serial != server.serial:
        return LeftOut(
            server.address, f"It has the UUID of {twin.address}, and another serial. Give each its own UUID."
        )
    return LeftOut(server.address, f"It is the same server as {twin.address}.", is_fault=False) if twin else None


def _named(host: Host, cluster: Cluster) -> str:
    return f"Host {host.name}" + ("" if host.namespace == cluster.namespace else f" in {host.namespace}")


def _visit(bmc: Greeting, cluster: Cluster) -> Iterator[Found | LeftOut]:
    """The login goes only to the holder of the certificate that the probe saw, and that a person may have checked."""
    ca = bmc.unvouched.encode() if bmc.unvouched else cluster.ca
    access = Access(bmc.address, cluster.username, cluster.password, ca, verify=True)
    secrets = set().union(*map(spellings_of, access.secrets))

    def redact(text: str) -> str:
        return redacted(text, secrets)

    with contextlib.closing(Sessions(frees_slots=False)) as sessions:
        try:
            addresses = servers_of(access, redact, sessions)
            if len(addresses) > MAX_SYSTEMS:
                yield LeftOut(
                    bmc.address, f"It lists {len(addresses):,} systems. Only the first {MAX_SYSTEMS} are read."
                )
            for address in addresses[:MAX_SYSTEMS]:
                if not _PLAIN_PATH.fullmatch(address.removeprefix(bmc.address)):
                    yield LeftOut(bmc.address, "It lists a system under a path that no Host can have.")
                    continue
                yield _read(replace(access, address=address), bmc, lambda one: bmc_for(one, redact, sessions))
        except LoginRefused:
            yield LeftOut(bmc.address, f"It refused the login in Secret {cluster.login_secret}, which was tried once.")
        except Blocked as blocked:
            yield _at_fault(bmc.address, blocked)


def _read(access: Access, bmc: Greeting, driver_for: Callable[[Access], BmcDriver]) -> Found | LeftOut:
    try:
        with contextlib.closing(driver_for(access)) as driver:
            driver.connect()
            if driver.fixed_mode == "Legacy" and access.boot_mode != "Legacy":  # its Host will ask for that mode
                return _read(replace(access, boot_mode="Legacy"), bmc, driver_for)
            server = Server(access.address, driver.hardware())
            return Found(server, bmc, driver.power, _needs_network_boot(driver), access.boot_mode)
    except Blocked as blocked:
        return _at_fault(access.address, blocked)


def _needs_network_boot(driver: BmcDriver) -> bool:
    """Raises if it can boot the agent in neither way."""
    try:
        driver.check_fitness(BootDevice.CD)
    except Blocked as blocked:
        if blocked.problem.reason != Reason.BMC_UNSUPPORTED:
            raise
        driver.check_fitness(BootDevice.NETWORK)
        return True
    return False


def _at_fault(address: str, blocked: Blocked) -> LeftOut:
    message = blocked.problem.message.replace(f"The BMC at {address}", "It")
    by_ipmi = "" if urlsplit(address).scheme == "ipmi" else " --protocol ipmi tries its IPMI instead."
    return LeftOut(address, f"{message} `temper host check` says more.{by_ipmi}")


def _paced(work: Callable[[T], R], items: Sequence[T], rate: int, at_once: int, *, finishes: bool = False) -> list[R]:
    """After Ctrl-C no further work begins. With `finishes`, what has begun is waited for, until a second Ctrl-C."""
    stopped, turn, next_start = threading.Event(), threading.Lock(), 0.0

    def in_turn(item: T) -> R:
        nonlocal next_start
        with turn:
            if stopped.wait(max(next_start - time.monotonic(), 0)):
                raise InterruptedError
            next_start = time.monotonic() + 1 / rate
        return work(item)

    # Unlike an executor's, this pool's threads do not keep the command from ending.
    with ThreadPool(min(at_once, len(items)) or 1) as pool:
        try:
            return list(pool.imap(in_turn, items))
        finally:
            stopped.set()
            if finishes:
                pool.close()
                pool.join()
