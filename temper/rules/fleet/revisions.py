"""Turns a set, and all that it refers to, into a revision; or names every input that is at fault."""

import base64
import functools
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from temper.api.base import digest
from temper.api.core import ConfigMap, Secret
from temper.api.fields import SecretKeyRef
from temper.api.node_service import NodeServiceSpec
from temper.api.node_set import MemberAnsible, NodeSet, ServiceRef, VarsFrom
from temper.api.problems import Problem, Reason
from temper.rules.fleet import checkouts, installed
from temper.rules.fleet.builtin_services import BUILT_IN
from temper.rules.fleet.registry_mirrors import MachineConfig, registries_conf
from temper.rules.fleet.shown import Values, as_files, shown
from temper.rules.machines.classes import as_text
from temper.state.fleet_record import Fingerprint, Release, ServicePrint
from temper.state.install import Parts
from temper.state.revision import FrozenMember, FrozenService, Revision
from temper.state.service_record import Checkout, Reading, ServiceFacts

PRIVATE_KEY = "ssh-privatekey"
VAULT_PASSWORD = "password"
VERSION = "version"
IMAGES = "images"


@dataclass(frozen=True)
class Source:
    model: type[ConfigMap] | type[Secret]
    name: str
    optional: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{self.model.KIND.name} {self.name}"


@dataclass(frozen=True)
class Inputs:
    """What exists of all that was asked for."""

    services: Mapping[str, NodeServiceSpec]
    sources: Mapping[Source, ConfigMap | Secret]
    machine_config: MachineConfig | None = None
    readings: Mapping[str, ServiceFacts] = field(default_factory=dict)


def all_services(node_set: NodeSet) -> list[ServiceRef]:
    hooks = node_set.spec.disruption.hooks
    return [*node_set.spec.services, *hooks.before, *hooks.verify, *hooks.after]


def files_of(service: NodeServiceSpec) -> list[Source]:
    return [Source(Secret if file.secret_ref else ConfigMap, file.name, file.optional) for file in service.files]


def all_sources_of(service: NodeServiceSpec) -> list[Source]:
    """With the Git login, which only the reading of the repository needs, and no revision holds."""
    login = service.git.credentials_secret if service.git else None
    return files_of(service) + ([Source(Secret, login.name)] if login else [])


def _source_of(entry: VarsFrom) -> Source:
    ref = entry.secret_ref or entry.config_map_ref
    assert ref, "the API server sees to that"
    return Source(Secret if entry.secret_ref else ConfigMap, ref.name, entry.optional or ref.optional)


def sources_of(node_set: NodeSet, services: Iterable[NodeServiceSpec]) -> list[Source]:
    spec = node_set.spec
    levels = [spec.ansible, *(member.ansible for member in spec.members.values())]
    maps = [spec.images_from, spec.registries.config_map_ref if spec.registries else None]
    jump = spec.ansible.jump_host
    secrets = [spec.ansible.ssh_key_secret, jump.ssh_key_secret if jump else None, spec.ansible.vault_password_secret]
    found = [
        *(Source(Secret, ref.name) for ref in secrets if ref),
        *(_source_of(entry) for level in levels for entry in level.vars_from),
        *(Source(ConfigMap, ref.name) for ref in maps if ref),
        *(source for service in services for source in files_of(service)),
    ]
    return list(dict.fromkeys(found))


def freeze(node_set: NodeSet, refs: list[ServiceRef], inputs: Inputs) -> Revision | list[Problem]:
    reader, spec = _Reader(node_set, inputs), node_set.spec
    values, shared = reader.variables(spec.ansible, "the set")
    own = {name: reader.variables(member.ansible, "the member") for name, member in spec.members.items()}
    images = spec.images
    if ref := spec.images_from:
        images = reader.texts(Source(ConfigMap, ref.name, ref.optional)) | images
    registries = reader.registries()
    named = {VERSION: spec.version, IMAGES: images, "registry mirrors": registries}
    shared |= {label: reader.part(digest(value), shown({label: value})) for label, value in named.items() if value}
    services = [found for ref in refs if (found := reader.service(ref))]
    key, jump, vault = spec.ansible.ssh_key_secret, spec.ansible.jump_host, spec.ansible.vault_password_secret
    private_key = reader.private_key(key) if services or key else ""
    jump_key = reader.private_key(jump.ssh_key_secret) if jump and jump.ssh_key_secret else None
    vault_password = reader.vault_password(vault) if vault else None
    if reader.faults:
        return list(reader.faults.values())
    return Revision(
        node_set=node_set.name,
        ansible=spec.ansible,
        private_key=private_key,
        jump_key=jump_key,
        vault_password=vault_password,
        values=values,
        members={name: FrozenMember(ansible=spec.members[name].ansible, values=own[name][0]) for name in own},
        release=Release(version=spec.version, images=images),
        registries=registries,
        services=[service for service, _ in services],
        secrets=sorted(reader.secrets),
        shown=reader.shown,
        fingerprint=Fingerprint(
            shared=shared,
            members={name: parts for name, (_, parts) in own.items() if parts},
            services=[fingerprint for _, fingerprint in services],
        ),
    )


def missing(source: Source, namespace: str) -> Problem:
    reason = Reason.SECRET_MISSING if source.model is Secret else Reason.INPUT_MISSING
    return Problem(reason=reason, message=f"{source} does not exist in {namespace}.", remedy="Create it.")


def _shown_body(spec: NodeServiceSpec) -> Values:
    contents = as_files({"playbookContents": spec.playbook_contents.encode()}) if spec.playbook_contents else {}
    named: dict[str, Any] = {"playbook": True, "role": True, "git": {"url", "ref"}}
    return shown(spec.model_dump(include=named, exclude_none=True)) | contents


class _Reader:
    def __init__(self, node_set: NodeSet, inputs: Inputs) -> None:
        self._set = node_set
        self._inputs = inputs
        self.faults: dict[str, Problem] = {}
        self.secrets: set[str] = set()
        self.shown: dict[str, Values] = {}

    def part(self, part: str, values: Values) -> str:
        """Notes what the digest stands for, and returns it."""
        self.shown[part] = values
        return part

    def variables(self, level: MemberAnsible, whose: str) -> tuple[dict[str, str], Parts]:
        values: dict[str, str] = {}
        parts = {f"vars of {whose}": self.part(digest(level.vars), shown(level.vars))} if level.vars else {}
        for entry in level.vars_from:
            source = _source_of(entry)
            # The digest covers the keys that this source overrides, so reordering is drift only where keys overlap.
            found = {entry.prefix + key: value for key, value in self.texts(source).items()}
            overridden, label = sorted(found.keys() & values.keys()), f"{source} of {whose}"
            if found:
                part = digest(parts.get(label), self._digest(source, found), overridden)
                parts[label] = self.part(part, shown(found, secret=source.model is Secret))
            values |= found
        return values, parts

    def service(self, ref: ServiceRef) -> tuple[FrozenService, ServicePrint] | None:
        spec = self._inputs.services.get(ref.name)
        # A built-in one counts by its name, so that an upgrade of Temper puts no machine out of date.
        body = installed.body_of(spec) if spec else "built-in"
        readings = installed.readings_of(spec, self._inputs.readings.get(ref.name)) if spec else None
        spec = spec or BUILT_IN.get(ref.name)
        if spec is None:
            if not ref.optional:
                self._fault(Reason.INPUT_MISSING, f"NodeService {ref.name} does not exist in {self._set.namespace}.")
            return None
        parts = {f"NodeService {ref.name}": body if body == "built-in" else self.part(body, _shown_body(spec))}
        files: dict[str, bytes] = {}
        for source in files_of(spec):
            if content := self._content(source):
                files |= {f"{source.name}/{key}": value for key, value in content.items()}
                part = self._digest(source, {key: value.hex() for key, value in content.items()})
                parts[str(source)] = self.part(part, as_files(content, secret=source.model is Secret))
        self.faults |= {problem.message: problem for problem in installed.absences(ref.name, readings)}
        image = self._set.spec.ansible.image
        readings = readings and {site: installed.with_image(reading, image) for site, reading in readings.items()}
        if checkout := self._checkout(ref.name, spec):
            commit = self.part(digest(checkout.commit), shown({"commit": checkout.commit}))
            parts[f"the repository of {ref.name}"] = commit
            # A site that catches up with the others must not change the plan.
            readings = {site: Reading(fault=reading.fault) for site, reading in (readings or {}).items()}
        fingerprint = ServicePrint(name=ref.name, parts=parts, all_node_sets=spec.all_node_sets, installed=readings)
        return FrozenService(name=ref.name, spec=spec, files=files, checkout=checkout), fingerprint

    def _checkout(self, name: str, spec: NodeServiceSpec) -> Checkout | None:
        facts = self._inputs.readings.get(name)
        checkout = checkouts.current(spec, facts)
        if spec.git and checkout is None:
            causes = checkouts.faults(name, installed.readings_of(spec, facts))
            self.faults |= {fault.message: fault for fault in causes or [installed.awaiting_reading(name, "its site")]}
        return checkout

    def vault_password(self, ref: SecretKeyRef) -> str:
        source, key = Source(Secret, ref.name), ref.key or VAULT_PASSWORD
        try:
            password = as_text(self._content(source, conceal=False).get(key, b"")).strip()  # as Ansible strips it
        except ValueError as error:
            self._fault(Reason.SECRET_INVALID, f"{source}: the key {key} {error}.", "Correct it.")
            return ""
        if source in self._inputs.sources and not password:
            self._fault(Reason.SECRET_INVALID, f"{source} has no vault password under the key {key}.", "Add it.")
        return password

    def private_key(self, ref: SecretKeyRef | None) -> str:
        if ref is None:
            self._fault(Reason.SECRET_MISSING, "The set names no SSH key.", "Set spec.ansible.sshKeySecret.")
            return ""
        source, key = Source(Secret, ref.name), ref.key or PRIVATE_KEY
        value = self._content(source, conceal=False).get(key, b"").decode(errors="replace")
        if source in self._inputs.sources and "PRIVATE KEY-----" not in value:
            self._fault(Reason.SECRET_INVALID, f"{source} has no private key under the key {key}.", "Add it.")
        # OpenSSH refuses a key that was saved on Windows, or without its last line's end.
        return value.lstrip("\ufeff").replace("\r\n", "\n").strip() + "\n"

    def registries(self) -> str | None:
        registries = self._set.spec.registries
        if registries and (ref := registries.config_map_ref):
            source = Source(ConfigMap, ref.name, ref.optional)
            text = self.texts(source).get(registries.key)
            if text is None and source in self._inputs.sources:
                self._fault(Reason.INPUT_INVALID, f"{source} has no key {registries.key}.", "Add it.")
            return text
        try:
            return registries_conf(self._inputs.machine_config)
        except ValueError as error:
            self._fault(Reason.INPUT_INVALID, f"{error}.", "Correct it.")
            return None

    def texts(self, source: Source) -> dict[str, str]:
        texts = {}
        for key, value in self._content(source).items():
            try:
                texts[key] = value.decode()
            except UnicodeDecodeError:
                message = f"{source}: the key {key} is not UTF-8 text, and so cannot be a variable."
                self._fault(Reason.INPUT_INVALID, message, "Hand it to a service as a file.")
        return texts

    def _content(self, source: Source, *, conceal: bool = True) -> dict[str, bytes]:
        match self._inputs.sources.get(source):
            case Secret() as secret:
                content = {key: secret.value(key) for key in secret.data}
                self.secrets.update(value.decode(errors="replace") for value in content.values() if conceal and value)
                return content
            case ConfigMap() as found:
                binary = {key: base64.b64decode(value) for key, value in found.binary_data.items()}
                return {key: value.encode() for key, value in found.data.items()} | binary
        if not source.optional:
            self.faults[str(source)] = missing(source, self._set.namespace)
        return {}

    def _digest(self, source: Source, content: dict[str, str]) -> str:
        quick = digest(content)
        return _hard_to_guess(quick, f"{self._set.namespace}/{source.name}") if source.model is Secret else quick

    def _fault(self, reason: Reason, message: str, remedy: str = "Create it.") -> None:
        self.faults[message] = Problem(reason=reason, message=message, remedy=remedy)


@functools.lru_cache(maxsize=4096)
def _hard_to_guess(quick: str, salt: str) -> str:
    """Records can be read more widely than Secrets, and a quick digest would let a weak password be found from one."""
    return hashlib.scrypt(quick.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=10).hex()
