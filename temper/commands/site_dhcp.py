"""The lines with which a site's own DHCP server sends servers to the gateway, as the gateway's proxy would."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address

from temper.api.base import Json
from temper.rules.network.boot_files import HTTP_CLIENT, IPXE_USER_CLASS, ClientType, FirstFile, boot_file


@dataclass(frozen=True)
class Site:
    address: IPv4Address
    port: int
    all_signed: bool = False
    signed_macs: tuple[str, ...] = ()
    """Of the servers that run under Secure Boot, if not all do."""


@dataclass(frozen=True)
class _Answer:
    """No client matches two, so neither server's order of precedence matters. None is "whether or not"."""

    client: ClientType
    runs_ipxe: bool | None
    signed: bool | None
    file: FirstFile

    def location(self, site: Site) -> str:
        return f"http://{site.address}:{site.port}/{self.file.name}" if self.file.by_http else self.file.name

    @property
    def is_http_boot(self) -> bool:
        """Such firmware ignores an answer that lacks its vendor class."""
        return self.client == ClientType.X64_HTTP

    def conditions(self) -> dict[str, bool]:
        """By the name of a tag or class, whether the client must have it or lack it."""
        wanted = {_name_of(self.client): True, _IPXE: self.runs_ipxe, _SIGNED: self.signed}
        return {name: has for name, has in wanted.items() if has is not None}


_IPXE, _SIGNED = "temper-ipxe", "temper-secure-boot"


def _name_of(client: ClientType) -> str:
    return f"temper-arch-{client.value}"


def _answers(site: Site) -> Iterator[_Answer]:
    signings = [True] if site.all_signed else [False, True] if site.signed_macs else [False]
    for client in ClientType:
        files = {
            signed: [boot_file(client, runs_ipxe=runs, signed=signed) for runs in (False, True)] for signed in signings
        }
        signing_matters = files[signings[0]] != files[signings[-1]]
        for signed in signings if signing_matters else signings[:1]:
            firmwares, ipxes = files[signed]
            by_ipxe = {None: firmwares} if firmwares == ipxes else {False: firmwares, True: ipxes}
            for runs_ipxe, file in by_ipxe.items():
                if file:
                    yield _Answer(client, runs_ipxe, signed if signing_matters else None, file)


def for_dnsmasq(site: Site) -> str:
    answers = list(_answers(site))
    clients = dict.fromkeys(answer.client for answer in answers)
    lines = [f"dhcp-match=set:{_name_of(client)},option:client-arch,{client.value}" for client in clients]
    lines.append(f"dhcp-userclass=set:{_IPXE},{IPXE_USER_CLASS}")
    lines += [f"dhcp-mac=set:{_SIGNED},{mac}" for mac in site.signed_macs]
    for answer in answers:
        tags = ",".join(f"tag:{'' if has else '!'}{name}" for name, has in answer.conditions().items())
        lines.append(f"dhcp-boot={tags},{answer.location(site)},,{site.address}")
        if answer.is_http_boot:
            lines.append(f"dhcp-option-force={tags},60,{HTTP_CLIENT}")
    return "\n".join(lines)


def for_kea(site: Site) -> str:
    answers = list(_answers(site))
    tests = {_name_of(answer.client): f"option[93].hex == 0x{answer.client.value:04x}" for answer in answers}
    tests[_IPXE] = f"option[77].hex == '{IPXE_USER_CLASS}'"
    if site.signed_macs:
        tests[_SIGNED] = " or ".join(f"pkt4.mac == 0x{mac.replace(':', '')}" for mac in site.signed_macs)
    classes: list[Json] = [{"name": name, "test": test} for name, test in tests.items()]
    for number, answer in enumerate(answers, start=1):
        test = " and ".join(f"{'' if has else 'not '}member('{name}')" for name, has in answer.conditions().items())
        boot = {"next-server": str(site.address), "boot-file-name": answer.location(site)}
        classes.append({"name": f"temper-boot-{number}", "test": test, **boot})
        if answer.is_http_boot:
            classes[-1]["option-data"] = [{"name": "vendor-class-identifier", "data": HTTP_CLIENT, "always-send": True}]
    return '"client-classes": [\n' + ",\n".join(f"  {json.dumps(one)}" for one in classes) + "\n],"


def next_server_for_dnsmasq(address: IPv4Address) -> str:
    return f"dhcp-boot=,,{address}"


def next_server_for_kea(address: IPv4Address) -> str:
    return f'"next-server": "{address}",'
