"""`temper host check`: reads a BMC from a person's own computer, and says whether Temper can use it."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from pydantic import TypeAdapter

from temper.api.base import Json
from temper.api.fields import BmcAddress, bad_address, checked_name, is_ip
from temper.api.host import Hardware, Host
from temper.api.problems import Blocked, Problem, Reason, UserError
from temper.clients.kubernetes import Kube
from temper.clients.names import no_such
from temper.clients.person import destinations_for
from temper.clients.records import Records
from temper.clients.secrets import redacted, spellings_of
from temper.commands.certificates import fingerprint_of
from temper.commands.diagnose.checks import Check, Verdict
from temper.drivers.bmc import Access, BmcDriver, BootDevice, LoginRefused, Sessions, bmc_for
from temper.drivers.bmc.credentials import read_credentials, refused_login
from temper.rules.hosts.identity import namespace_flag, own_facts, pinned_serial
from temper.rules.hosts.registration import wrong_server
from temper.rules.network.destinations import USUAL, Destinations
from temper.state.record import HostRecord

_SAFE_PATH = re.compile(r"/redfish/v1(/(?!\.\.?(/|$))[^/\x00]{1,200}){0,12}")
_FOR_THE_CD = ("Virtual CD", "Boot override")
_NETWORK_BOOT_NEEDS = "That needs the Host's bootMAC, and network boot at its site."


@dataclass(frozen=True)
class Subject:
    access: Access
    destinations: Destinations = USUAL
    host: Host | None = None
    pinned: Hardware | None = None


def is_address(target: str) -> bool:
    return ":" in target or "/" in target or is_ip(target)


def as_url(address: str) -> str:
    url = address if "://" in address else f"https://[{address}]" if is_ip(address) and ":" in address else None
    url = url or f"https://{address}"
    with contextlib.suppress(ValueError):
        if not bad_address("", TypeAdapter(BmcAddress).validate_python(url)):
            return url
    # It is not quoted, since it may hold a password.
    raise UserError(
        "That is no BMC's address. Give it as https://192.0.2.7 or ipmi://192.0.2.7, with no user or password."
    )


async def subject_of_host(kube: Kube, namespace: str, name: str) -> Subject:
    if (host := await kube.get(Host, checked_name(namespace), checked_name(name))) is None:
        raise await no_such(kube, Host.KIND, namespace, name)
    credentials, record = await read_credentials(kube, host), await Records(kube).get(HostRecord, namespace, name)
    facts = own_facts(host, record.spec if record else None)
    if facts and facts.is_rotating:
        raise UserError(f"The password of Host {name} is being changed. Run the command again once that has ended.")
    if facts and facts.refused_login == credentials.login_version:
        raise refused_login(host)
    return Subject(credentials.access, destinations_for(kube), host, facts.hardware if facts else None)


def trusting(subject: Subject, fingerprint: str) -> Subject:
    """With the BMC's own certificate as its CA, if that has this SHA-256."""
    if subject.access.is_ipmi:
        raise UserError("IPMI has no certificate. Leave out --fingerprint.")
    with _visit(subject) as bmc:
        pem = bmc.certificate()
    if pem is None:
        raise UserError(f"The BMC at {subject.access.address} shows no certificate. Check the address, and any proxy.")
    if fingerprint_of(pem).replace(":", "") != fingerprint.replace(":", "").strip().upper():
        raise UserError(f"The BMC shows another certificate, with the SHA-256 {fingerprint_of(pem)}. It got no login.")
    return replace(subject, access=replace(subject.access, ca=pem.encode()))


def check(subject: Subject, folder: Path | None = None) -> list[Check]:
    """Goes on after a fault, so that it names all that would stop Temper. With `folder`, it saves a recording."""
    found: list[Check] = []
    with _visit(subject) as bmc:
        try:
            if problem := _connect(bmc, subject):
                found.append(Check.of("Connection", problem))
            else:
                found.append(Check.ok("Connection", _trust_in(subject.access)))
                needs = {"Server": lambda: _identify(bmc, subject)} | bmc.needs()
                found += [_attempt(name, need) for name, need in needs.items()]
                found = _by_network(bmc, subject, found) or found
                doubts = [] if any(one.verdict == Verdict.FAULT for one in found) else bmc.doubts()
                found += [Check(name="Doubt", verdict=Verdict.WARNING, message=doubt) for doubt in doubts]
            if folder:
                found.append(_attempt("Recording", lambda: _save(bmc.recording(), folder)))
        except LoginRefused:
            remedy = "Correct it before you try again: BMCs lock an account after a few failures."
            found.append(Check.fault("Login", "The BMC refused the user name or the password.", remedy))
        except Blocked as blocked:
            found.append(Check.of("Connection", blocked.problem))
    return found


def _by_network(bmc: BmcDriver, subject: Subject, found: list[Check]) -> list[Check] | None:
    """The verdicts on a Redfish BMC whose server is to boot from the network. None if it is not, or cannot."""
    method = subject.host.spec.boot.method if subject.host else None
    if subject.access.is_ipmi or method == "VirtualMedia":
        return None
    lack = None if method else _unfitness(bmc, BootDevice.CD)
    if not (method or lack):
        return None
    others = [one for one in found if one.name not in _FOR_THE_CD]
    if problem := _unfitness(bmc, BootDevice.NETWORK):
        is_told = any(one.message == problem.message for one in found if not method or one in others)
        return [*(others if method else found), *([] if is_told else [Check.of("Network boot", problem)])]
    if lack is None:
        return [*others, Check.ok("Network boot", "It can boot from the network once.")]
    cause = lack.message.replace("cannot be used:", "cannot be used for virtual media:", 1)
    return [
        *others,
        Check(
            name="Virtual CD",
            verdict=Verdict.WARNING,
            message=cause,
            remedy=lack.remedy,
        ),
        Check.ok("Network boot", f"It can be used by network boot instead. {_NETWORK_BOOT_NEEDS}"),
    ]


def _unfitness(bmc: BmcDriver, device: BootDevice) -> Problem | None:
    try:
        bmc.check_fitness(device)
    except Blocked as blocked:
        if blocked.problem.reason == Reason.BMC_UNSUPPORTED:
            return blocked.problem
        raise
    return None


def require_empty(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} exists, and is not an empty folder. Give --record a new one.")


@contextlib.contextmanager
def _visit(subject: Subject) -> Iterator[BmcDriver]:
    secrets = set().union(*map(spellings_of, subject.access.secrets))
    with (
        contextlib.closing(Sessions(subject.destinations, frees_slots=False)) as sessions,
        contextlib.closing(
            bmc_for(subject.access, lambda text: redacted(text, secrets), sessions, subject.pinned)
        ) as bmc,
    ):
        yield bmc


def _connect(bmc: BmcDriver, subject: Subject) -> Problem | None:
    try:
        bmc.connect()
    except Blocked as blocked:
        problem, host = blocked.problem, subject.host
        if problem.reason == Reason.BMC_UNREACHABLE:
            by_worker = f" `temper doctor --host {host.name}{namespace_flag(host)}` asks its worker." if host else ""
            is_on = "that IPMI over LAN is on, " if subject.access.is_ipmi else ""
            problem.remedy = f"Check the address, {is_on}and the network between this computer and the BMC.{by_worker}"
        elif problem.reason == Reason.BMC_UNTRUSTED and not host and (pem := bmc.certificate()):
            problem.remedy = f"If its console shows the same SHA-256, add --fingerprint {fingerprint_of(pem)}"
        elif not host:
            problem.remedy = problem.remedy.replace("spec.bmc.address", "the address")
        return problem
    return None


def _trust_in(access: Access) -> str:
    if access.is_ipmi:
        return f"{access.address} answers. Its server is to boot from the network. {_NETWORK_BOOT_NEEDS}"
    if not access.address.startswith("https:"):
        return f"{access.address} answers, with no encryption."
    return f"{access.address} answers. Its certificate is {'trusted' if access.verify else 'not checked'}."


def _identify(bmc: BmcDriver, subject: Subject) -> str:
    found = bmc.hardware()
    if subject.host and subject.pinned and subject.pinned.uuid != found.uuid:
        raise Blocked.of(wrong_server(subject.host, subject.pinned, found.uuid))
    model = " ".join(filter(None, (found.manufacturer, found.model))) or "A server"
    model += f" ({found.architecture})" if found.architecture else ""
    macs = f"MACs {', '.join(found.macs)}" if found.macs else "it lists no MACs"
    serial = pinned_serial(found)
    name = "no UUID, known by its {}'s serial {}".format(*serial) if serial else f"UUID {found.uuid}"
    return f"{model}, {name}; power {bmc.power}; {macs}."


def _attempt(name: str, need: Callable[[], str]) -> Check:
    try:
        return Check.ok(name, need())
    except Blocked as blocked:
        return Check.of(name, blocked.problem)


def _save(files: dict[str, Json], folder: Path) -> str:
    """The names are the BMC's, so one that would leave the folder is left out."""
    saved = {unquote(name): content for name, content in files.items() if _SAFE_PATH.fullmatch(unquote(name))}
    for name, content in saved.items():
        (file := folder / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(content, indent=2) + "\n")
    return f"{len(saved)} pages are in {folder}, without serial numbers, addresses or accounts."
