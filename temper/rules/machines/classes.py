"""What a class needs of its Secrets, and whether machines may use it."""

import base64
import binascii
import json
import re
from collections.abc import Iterable

from temper.api.base import digest
from temper.api.fields import SecretRef
from temper.api.host import Host
from temper.api.machine_class import MachineClass, MachineClassSpec
from temper.api.problems import Reason, Waiting
from temper.rules.machines import cloud_init_input, ignition_input, talos_input
from temper.state.class_record import ClassFacts, Verdict
from temper.state.install import System
from temper.state.record import MachineFacts

SSH_KEYS = "authorized_keys"
VALUE = "value"

_PUBLIC_KEY = re.compile(r"(?:^|\s)((?:ssh|ecdsa|sk)-\S+)\s+([A-Za-z0-9+/]+=*)(?:\s|$)")


def secrets_of(spec: MachineClassSpec) -> list[SecretRef]:
    kubeconfig = spec.kubernetes.cluster.kubeconfig_secret if spec.kubernetes else None
    refs = (spec.ssh_key_secret, spec.user_data_secret, kubeconfig, spec.image.credentials_secret)
    return [ref for ref in refs if ref]


def sites_of(spec: MachineClassSpec, hosts: Iterable[Host]) -> list[str]:
    return sorted({host.spec.site for host in hosts if spec.host_selector.matches(host.metadata.labels)})


def class_snapshot_after_edit(machine: MachineFacts, edited: MachineClassSpec) -> MachineClassSpec:
    """A machine follows its class, but does not forget the cluster that its Node is in."""
    if machine.node and machine.class_snapshot and (joined := machine.class_snapshot.kubernetes):
        template = edited.kubernetes.node_template if edited.kubernetes else None
        return edited.model_copy(update={"kubernetes": joined.model_copy(update={"node_template": template})})
    return edited


def as_text(saved: bytes) -> str:
    """UTF-8, or UTF-16 with a byte order mark. A ValueError completes "The file ...", and never quotes it."""
    try:
        return saved.decode(_encoding_of(saved))
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None


def _encoding_of(saved: bytes) -> str:
    # Given exactly three bytes, json goes by the byte order mark alone, and does not guess from zero bytes.
    return json.detect_encoding(saved[:3].ljust(3))


def public_keys(saved: bytes) -> list[str]:
    """The keys of an authorized_keys file. No error quotes it: it may be a private key."""
    text = as_text(saved)
    if "PRIVATE KEY" in text:
        raise ValueError("holds a private key, not public ones")
    lines = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1)]
    keys = [(number, line) for number, line in lines if line and not line.startswith("#")]
    if not keys:
        raise ValueError("holds no public key")
    for number, line in keys:
        if not _is_public_key(line):
            raise ValueError(f"has no OpenSSH public key on line {number}")
    return [line for _, line in keys]


def _is_public_key(line: str) -> bool:
    for kind, encoded in _PUBLIC_KEY.findall(line):
        try:
            blob = base64.b64decode(encoded)
        except binascii.Error:
            continue
        if blob.startswith(len(kind).to_bytes(4) + kind.encode()):  # every key begins with its own type
            return True
    return False


def system_of(data: bytes) -> System:
    """Of what `user_data` has returned."""
    text = cloud_init_input.foreign_text(data)
    if talos_input.is_meant(text):
        return System.TALOS
    return System.IGNITION if ignition_input.is_meant(text) else System.CLOUD_INIT


def user_data(saved: bytes, spec: MachineClassSpec | None = None) -> bytes:
    """Byte for byte, except that a byte order mark would hide the header from cloud-init: such text becomes UTF-8."""
    if _encoding_of(saved) != "utf-8":
        saved = as_text(saved).encode()
    match system_of(saved):
        case System.CLOUD_INIT:
            cloud_init_input.check(saved)
        case System.IGNITION:
            ignition_input.check(cloud_init_input.foreign_text(saved))
        case System.TALOS:
            talos_input.check(cloud_init_input.foreign_text(saved), zipped=cloud_init_input.is_zipped(saved))
            if spec:
                talos_input.check_class(spec)
    return saved


def current_verdict(machine_class: MachineClass, facts: ClassFacts | None) -> Verdict | None:
    verdict = facts.verdict if facts else None
    return verdict if verdict and verdict.spec == digest(machine_class.spec) else None


def failure_message(verdict: Verdict) -> str:
    return " ".join(map(str, verdict.faults))


def usable_verdict(machine_class: MachineClass, facts: ClassFacts | None, secrets: str) -> Verdict:
    """`secrets` is the present version of the class's Secrets."""
    verdict, name = current_verdict(machine_class, facts), machine_class.name
    if verdict and verdict.faults:
        raise Waiting(Reason.CLASS_INVALID, f"MachineClass {name} is invalid: {failure_message(verdict)}")
    if verdict is None or verdict.secrets != secrets or not verdict.images:
        raise Waiting(
            Reason.CLASS_UNCHECKED,
            f"MachineClass {name} is being checked, and its image cached.",
            f"If this lasts, see `kubectl describe machineclass {name}`.",
        )
    return verdict
