"""Metal3's BareMetalHost, as a Host."""

from temper.api.base import ZONE
from temper.api.fields import SecretRef
from temper.api.host import BmcSpec, Host, HostSpec, Nic, RootDisk
from temper.importers import values
from temper.importers.job import Job
from temper.importers.manifests import Manifest
from temper.importers.servers import add_host, unique
from temper.importers.source import Field

BARE_METAL_HOST = "BareMetalHost.metal3.io"
_FAILURE_DOMAIN = "infrastructure.cluster.x-k8s.io/failure-domain"
# Any other state, a future one too, counts as in use.
_FREE = ("", "unmanaged", "registering", "inspecting", "match profile", "preparing", "ready", "available")


def convert(job: Job, source: Manifest, *, has_machine: bool) -> Host | None:
    spec, address = source.spec, source.spec.at("bmc.address")
    for ip in _addresses(job, source):  # even a server that is skipped goes on using them
        job.subnets.in_use(source.namespace, ip)
    if not address:
        address.skip("It has no BMC, and a Host needs one.")
        return None
    if why := values.lacks_redfish(address.text if "://" in address.text or "${" in address.text else "ipmi://"):
        address.skip(why)
        return None
    if spec["bootMode"].text.lower() == "legacy":
        spec["bootMode"].drop("Temper boots only by UEFI. Switch the server to it before its next install.")
    spec["bootMode"].accept("uefi")
    provisioned = _is_provisioned(source) or has_machine
    if not provisioned:
        spec["online"].accept("false")
    elif not spec["online"].accept("true"):
        spec["online"].drop("Adopting the server powers it on.")
    metadata = source.metadata(annotations=True)
    if _FAILURE_DOMAIN in metadata.labels:
        metadata.labels.setdefault(ZONE, metadata.labels[_FAILURE_DOMAIN])
    host_spec = spec.build(
        HostSpec,
        bmc=_bmc(job, source),
        boot_mac=unique(job, spec["bootMACAddress"], "MAC", spec["bootMACAddress"].take(values.mac)),
        nics=_nics(job, source),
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
    return bmc.build(
        BmcSpec,
        address=unique(job, bmc["address"], "BMC", bmc["address"].take(values.bmc_url)),
        credentials_secret=SecretRef(name=secret) if secret else None,
        insecure_skip_verify=bmc["disableCertificateVerification"].take(values.yes),
    )


def _inspected_nics(job: Job, source: Manifest) -> list[Field]:
    if data := job.manifests.find("HardwareData.metal3.io", source, source.key[1]):
        data.used = True
        data.spec.account_for()
        data.spec.note("Only its interfaces are used. Temper asks the BMC for the rest.")
        return data.spec.at("hardware.nics").items()
    return source.status.at("hardware.nics").items()


def _nics(job: Job, source: Manifest) -> dict[str, Nic]:
    """The interfaces keep their inspected names, since a Metal3DataTemplate refers to them by those."""
    nics = {}
    for nic in _inspected_nics(job, source):
        try:
            nics[values.interface_name(nic["name"].text)] = Nic(mac=values.mac(nic["mac"].text))
        except ValueError:
            nic.drop("It has no name and Ethernet address that a Host's nics could have.")
    return nics


def _addresses(job: Job, source: Manifest) -> list[str]:
    return ips_among([nic["ip"] for nic in _inspected_nics(job, source)])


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
