"""Metal3's BareMetalHost, as a Host."""

import re
from urllib.parse import parse_qs

from temper.api.base import ZONE
from temper.api.fields import SecretRef
from temper.api.host import BmcSpec, BootSpec, Host, HostSpec, Nic, RootDisk
from temper.importers import values
from temper.importers.job import Job
from temper.importers.manifests import Manifest
from temper.importers.servers import add_host, has_foreign_processors, unique, unique_bmc
from temper.importers.source import Field

BARE_METAL_HOST = "BareMetalHost.metal3.io"
_FAILURE_DOMAIN = "infrastructure.cluster.x-k8s.io/failure-domain"
# Any other state, a future one too, counts as in use.
_FREE = ("", "unmanaged", "registering", "inspecting", "match profile", "preparing", "ready", "available")
_REDFISH_WITH_NETWORK_BOOT = re.compile(r"(idrac-|ilo5-)?redfish(-uefihttp)?(\+https?)?://", re.I)


def convert(job: Job, source: Manifest, *, has_machine: bool) -> Host | None:
    spec, address = source.spec, source.spec.at("bmc.address")
    inspected = _inspected(job, source)
    # Even a server that is skipped goes on using its addresses.
    for ip in ips_among([nic["ip"] for nic in inspected["nics"].items()]):
        job.subnets.in_use(source.namespace, ip)
    if not address:
        address.skip("It has no BMC, and a Host needs one.")
        return None
    if why := values.foreign_protocol(address.text):
        address.skip(why)
        return None
    architecture = spec["architecture"] or inspected.at("cpu.arch")
    if has_foreign_processors(architecture, of=spec["architecture"]):
        return None
    provisioned = _is_provisioned(source) or has_machine
    if not provisioned:
        spec["online"].accept("false")
    elif not spec["online"].accept("true"):
        spec["online"].drop("Adopting the server powers it on.")
    metadata = source.metadata(annotations=True)
    if _FAILURE_DOMAIN in metadata.labels:
        metadata.labels.setdefault(ZONE, metadata.labels[_FAILURE_DOMAIN])
    bmc, boot_mac = _bmc(job, source), spec["bootMACAddress"]
    booting = [nic["mac"] for nic in inspected["nics"].items() if nic["pxe"].text.lower() == "true"]
    # Inspection finds the interface that boots, and lists it once for each of its addresses.
    if not boot_mac and bmc and bmc.is_ipmi and len({mac.text for mac in booting}) == 1:
        boot_mac = booting[0]
    host_spec = spec.build(
        HostSpec,
        bmc=bmc,
        boot=spec.build(BootSpec, mode=spec["bootMode"].take(values.boot_mode)),
        architecture=architecture.take(values.architecture),
        boot_mac=unique(job, boot_mac, "MAC", boot_mac.take(values.mac)),
        nics=_nics(inspected),
        root_disk=_root_disk(spec["rootDeviceHints"]),
    )
    return add_host(job, source.root, metadata, host_spec, provisioned=provisioned)


def _is_provisioned(source: Manifest) -> bool:
    """A manifest from Git has no status, but one that asks for an image has most likely got it."""
    spec = source.spec
    return bool(
        spec["externallyProvisioned"].take(values.yes)
        or source.status.at("provisioning.state").text not in _FREE
        or source.status.at("provisioning.image.url")
        or any(spec[key] for key in ("image", "customDeploy", "consumerRef"))
    )


def _bmc(job: Job, source: Manifest) -> BmcSpec | None:
    bmc = source.spec["bmc"]
    secret = job.secret(source, bmc["credentialsName"], keys=("username", "password"))
    if secret and not job.manifests.find("Secret", source, bmc["credentialsName"].text):
        bmc["credentialsName"].note("Metal3 deletes this Secret with its BareMetalHost. Import it too, to get a copy.")
    address, insecure = _address(bmc["address"]), bmc["disableCertificateVerification"].take(values.yes)
    return bmc.build(
        BmcSpec,
        address=unique_bmc(job, bmc["address"], address),
        credentials_secret=SecretRef(name=secret) if secret else None,
        insecure_skip_verify=insecure and not values.is_ipmi(address),
    )


def _address(address: Field) -> str | None:
    url = address.take(_url)
    levels = parse_qs(address.text.partition("?")[2]).get("privilegelevel", [])
    if values.is_ipmi(url) and levels and levels[0].upper() != "ADMINISTRATOR":
        address.drop("Its privilegelevel has no counterpart. `temper host check` shows whether the login will do.")
    if _REDFISH_WITH_NETWORK_BOOT.match(address.text):
        address.note(
            "Metal3 boots it from the network. Temper uses virtual media if the BMC has that, and else needs network"
            " boot at the Host's site. To use the network in any case, set boot.method to Network."
        )
    return url


def _url(text: str) -> str:
    """To Metal3 an address with no scheme is IPMI's. It needs no slashes after a scheme, and overlooks IPMI's path."""
    text = re.sub(r"^(ipmi|libvirt|[-a-z5]*(?:redfish|virtualmedia)[-+a-z]*):(?!/)", r"\1://", text.strip())
    if ipmi := re.match(r"(?:ipmi|libvirt)://[^/?]*", text, re.I):
        text = ipmi[0]
    return values.bmc_url(text if "://" in text else text.partition("?")[0], "ipmi")


def _inspected(job: Job, source: Manifest) -> Field:
    if data := job.manifests.find("HardwareData.metal3.io", source, source.key[1]):
        data.used = True
        data.spec.account_for()
        data.spec.note("Only its interfaces and its architecture are used.")
        return data.spec["hardware"]
    return source.status["hardware"]


def _nics(inspected: Field) -> dict[str, Nic]:
    """The interfaces keep their inspected names, since a Metal3DataTemplate refers to them by those."""
    nics = {}
    for nic in inspected["nics"].items():
        try:
            nics[values.interface_name(nic["name"].text)] = Nic(mac=values.mac(nic["mac"].text))
        except ValueError:
            nic.drop("It has no name and Ethernet address that a Host's nics could have.")
    return nics


def ips_among(reported: list[Field]) -> list[str]:
    """A status also lists host names and link-local addresses."""
    found = []
    for entry in reported:
        try:
            found.append(values.ip(entry.text))
        except ValueError:
            continue
    return found


def _root_disk(hints: Field) -> RootDisk:
    for key in ("model", "vendor"):
        if hints[key]:
            hints[key].note("Metal3 matches a part of this text, and Temper all of it. Complete it if need be.")
    gigabytes = hints["minSizeGigabytes"].take(values.whole())
    return RootDisk(
        path=hints["deviceName"].take(str),
        hctl=hints["hctl"].take(str),
        model=hints["model"].take(str),
        vendor=hints["vendor"].take(str),
        serial=hints["serialNumber"].take(str),
        wwn=(hints["wwnWithExtension"] or hints["wwn"]).take(str),
        min_size=f"{gigabytes}Gi" if gigabytes else None,
        rotational=hints["rotational"].take(values.yes),
    )
