"""Metal3's machines, their templates, and hosts that have an image of their own, as classes and machines."""

import re
from dataclasses import dataclass, field

from temper.api.base import ZONE, Metadata, digest
from temper.api.fields import OCI, Requirement, SecretKeyRef, Selector
from temper.api.machine import MetalMachineSpec
from temper.api.machine_class import Erase, Health, Image, MachineClass, MachineClassSpec
from temper.importers import metal3_data, metal3_hosts, metal3_pools, values
from temper.importers.job import Job
from temper.importers.manifests import REFERENCE, Manifest, labels_of
from temper.importers.metal3_hosts import BARE_METAL_HOST, ips_among
from temper.importers.servers import add_machine
from temper.importers.source import Field

_GROUP = "infrastructure.cluster.x-k8s.io"
_HOST_ANNOTATION = "metal3.io/BareMetalHost"
_MD5 = re.compile(r"[0-9a-f]{32}|.*[./]md5(sums?)?", re.I)
_OPERATORS = {
    "In": ("in", "=", "==", "equals"),
    "NotIn": ("notin", "!=", "notequals"),
    "Exists": ("exists",),
    "DoesNotExist": ("!", "doesnotexist"),
}


def convert_all(job: Job) -> None:
    metal3_pools.convert_all(job)
    machines = job.manifests.use_all(f"Metal3Machine.{_GROUP}")
    bound = {_bound_host(job, machine) for machine in machines}
    hosts = job.manifests.use_all(BARE_METAL_HOST)
    hosts = [host for host in hosts if metal3_hosts.convert(job, host, has_machine=host in bound)]
    classes = _Classes(job)
    for template in job.manifests.use_all(f"Metal3MachineTemplate.{_GROUP}"):
        spec = template.spec.at("template.spec")
        if _is_usable(spec):
            classes.add(template, template.metadata(), classes.of_machine(template, spec))
    consumed = {(host.spec.at("consumerRef.name").text, host.key[0]): host for host in hosts}
    served = {_machine(job, classes, machine, consumed.get((machine.key[1], machine.key[0]))) for machine in machines}
    for host in hosts:
        if host not in served:
            _machine_of_host(job, classes, host)


@dataclass
class _Classes:
    job: Job
    names: dict[tuple[str, str], str] = field(default_factory=dict)
    data: dict[Manifest, metal3_data.Data] = field(default_factory=dict)

    def add(self, source: Manifest, metadata: Metadata, spec: MachineClassSpec | None) -> None:
        self.job.output.add(source.root, MachineClass, metadata, spec)
        self.names.setdefault((metadata.namespace, digest(spec)), metadata.name)

    def name_for(self, source: Manifest, spec: MachineClassSpec) -> str:
        """Machines that are alike share a class, which is their template's if that is among the input."""
        key = (source.namespace, digest(spec))
        if key not in self.names:
            self.add(source, Metadata(name=f"metal3-{key[1][:8]}", namespace=source.namespace), spec)
        return self.names[key]

    def of_machine(self, source: Manifest, spec: Field) -> MachineClassSpec | None:
        data, wanted = metal3_data.Data(), spec["dataTemplate"]
        type_ = f"Metal3DataTemplate.{_GROUP}"
        if template := self.job.manifests.find(type_, source, wanted["name"].text, wanted["namespace"].text):
            wanted.account_for_keys(*REFERENCE)
            if template not in self.data:
                self.data[template] = metal3_data.convert(self.job, template)
            data = self.data[template]
        else:
            wanted.drop("It is not among the input, so the class has no networks. Import it too.")
        spec.note("Cluster API made these machines join. Give the class user data and `kubernetes` before an install.")
        return self.build(source, spec, host_selector=_selector(spec["hostSelector"]), **vars(data))

    def build(self, source: Manifest, spec: Field, **more: object) -> MachineClassSpec | None:
        cleaning = spec["automatedCleaningMode"]
        if cleaning.accept("metadata"):
            cleaning.note("The class erases only the root disk. For all, set erase.onRelease to AllDisks.")
        return spec.build(
            MachineClassSpec,
            image=_image(spec["image"]),
            user_data_secret=_user_data(self.job, source, spec["userData"]),
            health=Health(repair="None"),  # Metal3 reboots nothing by itself
            erase=Erase(on_release="None") if cleaning.accept("disabled") else None,
            **more,
        )


def _bound_host(job: Job, machine: Manifest) -> Manifest | None:
    name = machine.meta["annotations"][_HOST_ANNOTATION].text.rpartition("/")[2]
    return job.manifests.find(BARE_METAL_HOST, machine, name)


def _machine(job: Job, classes: _Classes, source: Manifest, host: Manifest | None) -> Manifest | None:
    """Returns the machine's BareMetalHost, if that is among the input."""
    bound = source.meta["annotations"][_HOST_ANNOTATION]
    host_name = bound.take(lambda text: values.name(text.rpartition("/")[2])) or (host and host.name)
    host = job.manifests.find(BARE_METAL_HOST, source, host_name) if host_name else None
    reported = ips_among([entry["address"] for entry in source.status["addresses"].items()])
    for address in reported:
        job.subnets.in_use(source.namespace, address)
    if host and not host.root.faulty and not job.output.has_name("Host", host.metadata()):
        source.root.skip("Its BareMetalHost is skipped.")
        return host
    if not _is_usable(source.spec):
        return host
    metadata, class_spec = source.metadata(), classes.of_machine(source, source.spec)
    if class_spec is None:
        return host
    if host:
        _account_for_copies(host, source)
    zone = source.spec["failureDomain"].take(values.label_value) if not host_name else None
    spec = source.spec.build(
        MetalMachineSpec,
        machine_class=classes.name_for(source, class_spec),
        host=host_name,
        host_selector=Selector(match_labels={ZONE: zone}) if zone else None,
        addresses=_addresses(job, source, class_spec, host) if host_name else None,
    )
    add_machine(job, source.root, metadata, spec)
    return host


def _account_for_copies(host: Manifest, machine: Manifest) -> None:
    """Metal3 fills in a host's consumerRef and image from its machine, so they are not lost with the host's spec."""
    if host.spec.at("consumerRef.name").text == machine.key[1]:
        host.spec["consumerRef"].account_for_keys(*REFERENCE)
    if all(host.spec["image"][key].text == machine.spec["image"][key].text for key in ("url", "checksum")):
        host.spec["image"].account_for_keys("url", "checksum", "checksumType", "format")


def _addresses(job: Job, source: Manifest, class_spec: MachineClassSpec, host: Manifest | None) -> dict[str, list[str]]:
    """Taken from the pools, since a machine's status has only the addresses that the server had during inspection."""
    found, holders = {}, [source.status.at("renderedData.name").text, host.key[1] if host else ""]
    for network in (attached.network for attached in class_spec.networks if not attached.dhcp):
        if address := metal3_pools.given_to(job, source, network, holders):
            found[network] = [address]
        else:
            source.root.note(f"Its address on the network {network} is not known. Put it in the machine's addresses.")
    return found


def _machine_of_host(job: Job, classes: _Classes, host: Manifest) -> None:
    spec, machine_class = host.spec, job.options.machine_class
    if spec.at("consumerRef.kind").text == "OpenStackBaremetalSet":
        return  # its NodeSet makes the machine
    if spec.at("consumerRef.kind").text == "Metal3Machine":
        spec["consumerRef"].drop("Its Metal3Machine is not among the input, so no machine is made. Import it too.")
        return
    if spec["image"]:
        if problem := _unusable(spec["image"]):
            problem[0].drop(f"{problem[1]} No class is made of this image.")
        elif class_spec := classes.build(host, spec):
            machine_class = classes.name_for(host, class_spec)
    if machine_class:
        machine = MetalMachineSpec(machine_class=machine_class, host=host.name or None)
        add_machine(job, host.root, Metadata(name=host.name, namespace=host.namespace), machine)


def _is_usable(machine: Field) -> bool:
    if problem := _unusable(machine["image"]):
        problem[0].skip(problem[1])
    return problem is None


def _unusable(image: Field) -> tuple[Field, str] | None:
    format_, checksum = image["format"] or image["diskFormat"], image["checksum"]
    if not image["url"]:
        return image, "A class needs the URL of a disk image."
    if format_.text in ("live-iso", "vdi", "vmdk"):
        return format_, "Temper installs only raw and qcow2 images."
    if image["url"].text.startswith(OCI):
        return None
    if image["checksumType"].text == "md5" or _MD5.fullmatch(checksum.text) or not checksum:
        return checksum or image, "Temper needs the image's SHA-256 or SHA-512 checksum."
    return None


def _image(image: Field) -> Image | None:
    def checksum(text: str) -> str:
        return values.checksum(f"sha{len(text) * 4}:{text}" if re.fullmatch(r"[0-9A-Fa-f]+", text) else text)

    image["checksumType"].accept("sha256", "sha512", "auto")
    (image["format"] or image["diskFormat"]).accept("raw", "qcow2")
    if image["url"].text.startswith(OCI):  # Ironic ignores its checksum, which may therefore be anything
        return image.build(Image, url=image["url"].need(values.image_url))
    return image.build(Image, url=image["url"].need(values.url), checksum=image["checksum"].need(checksum))


def _user_data(job: Job, source: Manifest, ref: Field) -> SecretKeyRef | None:
    if not ref:
        return None
    namespace = ref["namespace"].take(str) or ""
    name = job.secret(source, ref["name"], namespace)
    found = job.manifests.find("Secret", source, ref["name"].text, namespace)
    # Metal3 reads the key userData, and else value.
    has_own_key = found is None or any(found.root[section]["userData"] for section in ("data", "stringData"))
    return SecretKeyRef(name=name, key="userData" if has_own_key else None) if name else None


def _selector(selector: Field) -> Selector | None:
    def operator(text: str) -> str:
        for ours, theirs in _OPERATORS.items():
            if text.lower() in theirs:
                return ours
        raise ValueError("must be in, notin, exists, !, = or !=. Temper's selectors do not compare numbers")

    requirements = []
    for expression in selector["matchExpressions"].items():
        key, found, listed = (
            expression["key"].need(str),
            expression["operator"].need(operator),
            expression["values"].take_all(str),
        )
        if found and bool(listed) != (found in ("In", "NotIn")):
            expression["values"].error("The operators in and notin need values, and the others take none.")
        requirements.append(expression.build(Requirement, key=key, operator=found, values=listed))
    labels = labels_of(selector["matchLabels"])
    return selector.build(Selector, match_labels=labels, match_expressions=list(filter(None, requirements)))
