"""Checks a class's Secrets, and keeps the verdict that machines go by."""

import asyncio
import functools
from urllib.parse import urlsplit
from uuid import uuid4

from activities.cluster_api.owners import require_owners
from activities.nodes.clusters import workload_cluster
from activities.operations.guard import ClaimedServer
from activities.runtime.definition import Scope, cached, defn
from activities.runtime.marks import stop_if_paused
from temper.api.base import digest
from temper.api.core import Secret
from temper.api.fields import bad_address
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass, MachineClassSpec
from temper.api.problems import Polling, Problem, Reason, Superseded, Waiting
from temper.clients.erasure import on_release
from temper.clients.freshness import afresh, require_fresh
from temper.clients.secrets import read_value
from temper.rules.cluster_api.machines import class_snapshot_for
from temper.rules.images import pins
from temper.rules.machines import classes
from temper.rules.machines.meta_data import added_meta_data
from temper.rules.network.destinations import Denied
from temper.rules.network.layouts import layout_faults
from temper.rules.nodes.matching import dropped_cluster
from temper.state.class_record import ClassFacts, ClassRecord, Verdict
from temper.state.record import HostRecord, MachineRecord, NamedNics
from temper.state.work import ClassCheck, Ref


@defn
@cached
async def check_class(scope: Scope, ref: Ref) -> ClassCheck | None:
    """All that can be checked from here, and the sites that must be asked about the image."""
    with afresh(ClassRecord):  # the new verdict keeps the last one's pin
        machine_class, record = await _load(scope, ref.namespace, ref.name)
    if machine_class is None:
        require_fresh()
        if record:
            await scope.kube.delete(record)  # nothing in it needs keeping: machines have their own copy
        return None
    stop_if_paused(machine_class)
    if record is None:
        record = await scope.records.create(ClassRecord, ref.namespace, ClassFacts(name=ref.name, id=str(uuid4())))
    spec = machine_class.spec
    secrets = await _secrets_version(scope, machine_class)  # first, so that a change in between shows
    verdict = pins.begin_verdict(machine_class, secrets, record.spec.verdict if record else None)
    verdict.faults = layout_faults(spec) + await _secret_faults(scope, ref.namespace, spec)
    if problem := _bad_image_address(spec):  # no gateway need be asked
        verdict.faults.insert(0, problem)
        await scope.records.update(record, lambda latest: setattr(latest.spec, "verdict", verdict))
        raise Waiting.of(problem)
    sites = classes.sites_of(spec, await scope.kube.list_readable(Host, ref.namespace))
    return ClassCheck(ref=ref, sites=sites, verdict=verdict)


@defn
async def record_verdict(scope: Scope, check: ClassCheck) -> None:
    verdict, unfinished = pins.conclude(check.verdict, check.answers)
    record = await scope.records.get(ClassRecord, check.ref.namespace, check.ref.name)
    if record is None:
        raise Superseded("The class is gone.")

    def write(record: ClassRecord) -> None:
        record.spec.verdict = verdict

    await scope.records.update(record, write)
    if unfinished:
        raise Polling.of(unfinished)
    if verdict.faults:
        raise Waiting.of(verdict.faults[0])


def _bad_image_address(spec: MachineClassSpec) -> Problem | None:
    checksum = spec.image.checksum
    in_checksum = bad_address("spec.image.checksum", checksum) if checksum and not spec.image.digest else None
    return bad_address("spec.image.url", spec.image.url) or in_checksum


async def _secret_faults(scope: Scope, namespace: str, spec: MachineClassSpec) -> list[Problem]:
    async def ssh_keys() -> None:
        if spec.ssh_key_secret:
            await read_value(scope.kube, namespace, spec.ssh_key_secret, classes.SSH_KEYS, classes.public_keys)

    async def user_data() -> None:
        if spec.user_data_secret:
            read = functools.partial(classes.user_data, spec=spec)
            await read_value(scope.kube, namespace, spec.user_data_secret, classes.VALUE, read)

    async def cluster() -> None:
        if spec.kubernetes:
            async with workload_cluster(scope, namespace, spec.kubernetes.cluster) as kube:
                if spec.kubernetes.cluster.kubeconfig_secret:
                    scope.settings.destinations().check_evident(urlsplit(kube.address).hostname or "")

    faults = []
    for check in (ssh_keys, user_data, cluster):
        try:
            await check()
        except (Waiting, Denied) as fault:
            faults.append(fault.problem)
    return faults


async def usable_class(scope: Scope, machine: MetalMachine) -> tuple[MachineClassSpec, Verdict]:
    await require_owners(scope, machine)
    name = machine.spec.machine_class
    machine_class, record = await _load(scope, machine.namespace, name)
    if machine_class is None:
        raise Waiting(Reason.CLASS_MISSING, f"MachineClass {name} does not exist in {machine.namespace}.", "Create it.")
    secrets = await _secrets_version(scope, machine_class)
    verdict = classes.usable_verdict(machine_class, record.spec if record else None, secrets)
    return class_snapshot_for(machine, machine_class.spec, None), verdict


async def refresh_class_snapshot(scope: Scope, machine: MetalMachine, record: MachineRecord) -> MachineRecord:
    name = machine.spec.machine_class
    machine_class = await scope.kube.get(MachineClass, machine.namespace, name) if record.spec.bound else None
    if dropped := dropped_cluster(record.spec, machine_class.spec) if machine_class else None:
        server = await scope.records.get(HostRecord, machine.namespace, record.spec.host or "")
        dropped = dropped if server and not server.spec.awaits_install else None  # else no system has heard of it
    erase = None
    if known := record.spec.class_snapshot:
        said = machine_class.spec.erase if machine_class else known.erase
        policy = await on_release(scope.kube, machine, known.erase.on_release, said.on_release)
        erase = said.model_copy(update={"on_release": policy})

    def write(record: MachineRecord) -> None:
        facts = record.spec
        class_snapshot = (
            classes.class_snapshot_after_edit(facts, machine_class.spec) if machine_class else facts.class_snapshot
        )
        facts.former_cluster = facts.former_cluster or dropped
        class_snapshot = (
            class_snapshot.model_copy(update={"erase": erase}) if class_snapshot and erase else class_snapshot
        )
        facts.class_snapshot = class_snapshot and class_snapshot_for(machine, class_snapshot, facts.class_snapshot)

    return await scope.records.update(record, write)


async def require_secrets(server: ClaimedServer) -> None:
    """Those that the class names now, and its meta data: what the gateway will put into the first-boot partition."""
    server.machine_record = await refresh_class_snapshot(server.scope, server.machine, server.machine_record)
    if faults := await _secret_faults(server.scope, server.job.namespace, server.class_snapshot):
        raise Polling.of(faults[0])
    require_meta_data(
        server, server.class_snapshot, server.machine_record.spec.leased, server.machine_record.spec.named_nics
    )


def require_meta_data(
    server: ClaimedServer, class_snapshot: MachineClassSpec, leased: dict[str, str], named: NamedNics | None
) -> None:
    machine = server.machine_record.spec.model_copy(update={"leased": leased, "named_nics": named})
    added_meta_data(class_snapshot, machine, server.host)


async def _load(scope: Scope, namespace: str, name: str) -> tuple[MachineClass | None, ClassRecord | None]:
    return await asyncio.gather(
        scope.kube.get(MachineClass, namespace, name), scope.records.get(ClassRecord, namespace, name)
    )


async def _secrets_version(scope: Scope, machine_class: MachineClass) -> str:
    refs = classes.secrets_of(machine_class.spec)
    secrets = await asyncio.gather(*(scope.kube.get(Secret, machine_class.namespace, ref.name) for ref in refs))
    return digest([secret and secret.version for secret in secrets])
