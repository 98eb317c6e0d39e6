"""Reads values as people and other systems write them. Each error completes the sentence "It ..."."""

import re
from collections.abc import Callable
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from temper.api.fields import (
    Architecture,
    BmcAddress,
    Checksum,
    ImageUrl,
    InterfaceName,
    IpOrName,
    Mac,
    Name,
    NetworkName,
    Site,
    Url,
)
from temper.api.host import BootMethod, BootMode
from temper.rules.hosts.discovery import USUAL_PORTS

T = TypeVar("T")

IpNetwork = IPv4Network | IPv6Network

_LABEL_WORD = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_REDFISH = re.compile(
    r"(?:(?:idrac-|ilo5-)?redfish(?:-virtualmedia|-uefihttp)?|(?:idrac|ilo5)-virtualmedia)(?:\+(https?))?"
)
_IPMI = ("ipmi", "libvirt", "ipmitool", "lanplus")  # Metal3 says libvirt for VirtualBMC
_VENDORS_PROTOCOLS = re.compile(r"(ilo4|ilo4-virtualmedia|ilo5|irmc|idrac|ibmc)(\+https?)?")


def shaped(shape: Any) -> Callable[[str], str]:
    adapter: TypeAdapter[str] = TypeAdapter(shape)

    def parse(text: str) -> str:
        try:
            return adapter.validate_python(text.strip())
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    return parse


checksum, interface_name, url = shaped(Checksum), shaped(InterfaceName), shaped(Url)
image_url = shaped(ImageUrl)
_mac, _name, _network_name, _site = shaped(Mac), shaped(Name), shaped(NetworkName), shaped(Site)
_bmc_address, _ip_or_name = shaped(BmcAddress), shaped(IpOrName)


def name(text: str) -> str:
    return _name(text.lower())


def as_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def site(text: str) -> str:
    return _site(text.lower())


def network_name(text: str) -> str:
    return _network_name(text.lower())


def mac(text: str) -> str:
    text = text.strip().lower()
    if re.fullmatch(r"[0-9a-f]{12}|([0-9a-f]{4}[-. ]){2}[0-9a-f]{4}|[0-9a-f]{6}[-:][0-9a-f]{6}", text):
        return bytes.fromhex(re.sub(r"\W", "", text)).hex(":")
    return _mac(re.sub(r"[-. ]", ":", text))


def ip(text: str) -> str:
    try:
        address = ip_address(text.strip())
    except ValueError:
        raise ValueError("must be an IP address, with no leading zeros") from None
    if isinstance(address, IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError("must be a plain IP address")
    return str(address)


def ip_or_name(text: str) -> str:
    return ip(text) if ":" in text else _ip_or_name(text.strip().lower().removesuffix("."))


def cidr(text: str) -> IpNetwork:
    try:
        address, length = text.split("/")
        return ip_network(f"{ip(address)}/{length.strip()}", strict=False)
    except ValueError:
        raise ValueError("must be a CIDR such as 198.51.100.0/24") from None


def network_around(address: str) -> Callable[[str], IpNetwork]:
    def parse(mask: str) -> IpNetwork:
        mask = mask.strip().removeprefix("/")
        try:
            if ":" in mask:
                mask = str(int(ip_address(mask)).bit_count())
            return ip_network(f"{address}/{mask}", strict=False)
        except ValueError:
            raise ValueError("must be a netmask or a prefix length, such as 255.255.255.0 or 24") from None

    return parse


def whole(least: int = 0, most: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        found = re.fullmatch(r"([0-9]{1,10})(?:[.,]00?)?", text.strip())
        if not found or not least <= int(found[1]) <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return int(found[1])

    return parse


vlan, mtu = whole(0, 4094), whole(576, 65535)


def yes(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("true", "yes", "y", "on", "1", "false", "no", "n", "off", "0"):
        raise ValueError("must be yes or no")
    return word in ("true", "yes", "y", "on", "1")


def _one_of(meanings: dict[T, str], expected: str) -> Callable[[str], T]:
    """Each meaning has a pattern for its spellings, which are in lower case and without punctuation."""

    def parse(text: str) -> T:
        for meaning, spellings in meanings.items():
            if re.fullmatch(spellings, re.sub(r"[\W_]+", "", text.lower())):
                return meaning
        raise ValueError(f"must be {expected}")

    return parse


architecture: Callable[[str], Architecture] = _one_of(
    {"amd64": "amd64|x8664|x64|x86", "arm64": "arm64|aarch64"}, "amd64 (x86_64) or arm64 (aarch64)"
)
boot_mode: Callable[[str], BootMode] = _one_of(
    {"UEFI": "u?efi", "UEFISecureBoot": "(uefi)?secureboot", "Legacy": "legacy(bios)?|bios"},
    "UEFI, UEFISecureBoot or Legacy",
)
boot_method: Callable[[str], BootMethod] = _one_of(
    {"VirtualMedia": "virtualmedia", "Network": "network|i?pxe"}, "VirtualMedia or Network"
)


def label_key(text: str) -> str:
    *prefix, word = text.split("/", 1)
    try:
        if _LABEL_WORD.fullmatch(word) and all(_name(domain) == domain for domain in prefix):
            return text
    except ValueError:
        pass
    raise ValueError("must have keys of at most 63 letters, digits, dashes, underscores and dots")


def label_value(text: str) -> str:
    if text.strip() and not _LABEL_WORD.fullmatch(text.strip()):
        raise ValueError("must be a label's value: at most 63 letters, digits, dashes, underscores and dots")
    return text.strip()


def foreign_protocol(address: str) -> str | None:
    """Why Temper cannot use a BMC whose URL is for another protocol."""
    scheme, found, _ = address.strip().lower().partition("://")
    if not found or not _VENDORS_PROTOCOLS.fullmatch(scheme):
        return None
    return "The BMC is reached by its vendor's own protocol. Give its Redfish or IPMI address."


def is_ipmi(url: str | None) -> bool:
    return urlsplit(url or "").scheme == "ipmi"


def bmc_scheme(text: str) -> str:
    """Temper's name for a protocol, of which Metal3 has many."""
    scheme = text.strip().lower().removesuffix("://")
    if redfish := _REDFISH.fullmatch(scheme):
        return redfish[1] or "https"
    if scheme not in (*USUAL_PORTS, *_IPMI):
        raise ValueError("must name the protocol https, http, redfish or ipmi")
    return "ipmi" if scheme in _IPMI else scheme


def bmc_url(text: str, default_scheme: str | None = None) -> str:
    """Takes an address, a host name, or a URL with one of Temper's or Metal3's schemes."""
    text, ipmi_port = text.strip(), f":{USUAL_PORTS['ipmi']}"
    scheme, found, rest = text.partition("://")
    if not found:
        rest = f"[{ip(text)}]" if text.count(":") > 1 and not re.search(r"[\[@]", text) else text
        scheme = default_scheme or ("ipmi" if rest.endswith(ipmi_port) else "https")
    scheme = bmc_scheme(scheme)
    parts = urlsplit(_bmc_address(f"{scheme}://{rest}"))
    if re.fullmatch(r"[0-9.]+", parts.hostname or ""):
        ip(parts.hostname or "")
    path = parts.path.rstrip("/")
    if re.fullmatch(r"/[0-9.]+", path):
        raise ValueError("must be the BMC's address alone, with no netmask or prefix length")
    netloc = parts.netloc.lower().removesuffix(ipmi_port if scheme == "ipmi" else "")
    return parts._replace(netloc=netloc, path="" if path == "/redfish/v1" else path).geturl()
