"""The lines with which a site's own DHCP server sends servers to the gateway, as the gateway's proxy would."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address

from temper.api.base import Json
from temper.api.fields import Architecture
from temper.rules.network.boot_files import (
    HTTP_CLIENT,
    IPXE_USER_CLASS,
    PXE_CLIENT,
    SHIMS,
    ClientType,
    FirstFile,
    boot_file,
)

_PXE, _IPXE, _SIGNED = "temper-pxe", "temper-ipxe", "temper-signed"
_X64 = [client for client in ClientType if client != ClientType.ARM64_UEFI]


@dataclass(frozen=True)
class Site:
    address: IPv4Address
    port: int
    signed: dict[str, Architecture]
    """The servers that boot the signed chain, by MAC."""


@dataclass(frozen=True)
class _Answer:
    """No client matches two, so neither server's order of precedence matters."""

    conditions: dict[str, bool]
    """By the name of a tag or class, whether the client must have it or lack it."""
    location: str
    is_http_boot: bool = False
    """Such firmware ignores an answer that lacks its vendor class."""


def _name_of(client: ClientType) -> str:
    return f"temper-arch-{client.value}"


def _name_for(mac: str) -> str:
    return f"temper-{mac.replace(':', '')}"


def _answers(site: Site) -> Iterator[_Answer]:
    for client in _X64:
        firmwares, ipxes = (boot_file(client, runs_ipxe=runs, signed=False) for runs in (False, True))
        by_ipxe = [({}, firmwares)] if firmwares == ipxes else [({_IPXE: False}, firmwares), ({_IPXE: True}, ipxes)]
        for condition, file in by_ipxe:
            assert file
            conditions = {_name_of(client): True} | condition | ({_SIGNED: False} if site.signed else {})
            location = f"http://{site.address}:{site.port}/{file.name}" if file.by_http else file.name
            yield _Answer(conditions, location, client == ClientType.X64_HTTP)
    # Once GRUB runs, the firmware does not go on to its next boot device. So the gateway must learn from the very
    # first path who asks, and refuse the shim to a server that it does not want.
    for mac, architecture in site.signed.items():
        yield _Answer({_name_for(mac): True, _PXE: True}, FirstFile(SHIMS[architecture], architecture).path_for(mac))


def for_dnsmasq(site: Site) -> str:
    lines = [f"dhcp-match=set:{_name_of(client)},option:client-arch,{client.value}" for client in _X64]
    lines.append(f"dhcp-userclass=set:{_IPXE},{IPXE_USER_CLASS}")
    lines += [f"dhcp-vendorclass=set:{_PXE},{PXE_CLIENT}"] * bool(site.signed)
    lines += [f"dhcp-mac=set:{name},{mac}" for mac in site.signed for name in (_SIGNED, _name_for(mac))]
    for answer in _answers(site):
        tags = ",".join(f"tag:{'' if has else '!'}{name}" for name, has in answer.conditions.items())
        lines.append(f"dhcp-boot={tags},{answer.location},,{site.address}")
        if answer.is_http_boot:
            lines.append(f"dhcp-option-force={tags},60,{HTTP_CLIENT}")
    return "\n".join(lines)


def for_kea(site: Site) -> str:
    tests = {_name_of(client): f"option[93].hex == 0x{client.value:04x}" for client in _X64}
    tests[_IPXE] = f"option[77].hex == '{IPXE_USER_CLASS}'"
    if site.signed:
        by_mac = {_name_for(mac): f"pkt4.mac == 0x{mac.replace(':', '')}" for mac in site.signed}
        tests[_PXE] = f"substring(option[60].hex, 0, {len(PXE_CLIENT)}) == '{PXE_CLIENT}'"
        tests |= by_mac | {_SIGNED: " or ".join(by_mac.values())}
    classes: list[Json] = [{"name": name, "test": test} for name, test in tests.items()]
    for number, answer in enumerate(_answers(site), start=1):
        test = " and ".join(f"{'' if has else 'not '}member('{name}')" for name, has in answer.conditions.items())
        boot = {"next-server": str(site.address), "boot-file-name": answer.location}
        classes.append({"name": f"temper-boot-{number}", "test": test, **boot})
        if answer.is_http_boot:
            classes[-1]["option-data"] = [{"name": "vendor-class-identifier", "data": HTTP_CLIENT, "always-send": True}]
    return '"client-classes": [\n' + ",\n".join(f"  {json.dumps(one)}" for one in classes) + "\n],"


def next_server_for_dnsmasq(address: IPv4Address) -> str:
    return f"dhcp-boot=,,{address}"


def next_server_for_kea(address: IPv4Address) -> str:
    return f'"next-server": "{address}",'
