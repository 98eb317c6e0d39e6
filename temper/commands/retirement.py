"""Retires a server, and finds the certificates of its erases."""

from dataclasses import dataclass

from temper.api.fields import checked_name
from temper.api.host import Power
from temper.api.machine_class import ErasePolicy
from temper.api.problems import UserError
from temper.clients.kubernetes import Kube
from temper.clients.names import did_you_mean
from temper.clients.records import Records
from temper.commands import hosts, machines
from temper.rules.hosts import retirement
from temper.rules.machines.lifecycle import restraint
from temper.rules.operations import on_hosts
from temper.state.erase_certificate import CertificateFacts, CertificateRecord


@dataclass(frozen=True)
class Plan:
    target: hosts.Target
    machine: machines.Target | None
    """The one that must go first."""
    erase: ErasePolicy | None
    """What its deletion erases."""


async def plan(kube: Kube, namespace: str, name: str) -> Plan:
    """The server's power is left to the worker, which reads it afresh."""
    target = await hosts.find(kube, namespace, name, even_in_use=True)
    if refusal := retirement.refusal(target.host, target.facts, Power.OFF, claimant_exists=bool(target.claimant)):
        raise UserError(refusal)
    hosts.require_no_request(target, but="retire")
    if target.claimant is None:
        return Plan(target, None, None)
    machine = await machines.find(kube, namespace, target.claimant)
    if problem := restraint(machine.machine, target.host, destructive=True):
        raise UserError(f"{problem.message} End that first, if the server is to be erased.")
    return Plan(target, machine, (await machines.erase_policies(kube, machine)).on_release)


async def begin(kube: Kube, planned: Plan) -> bool:
    """Returns whether it has begun. The machine is deleted only then, or its set could claim the server again."""
    host, facts = planned.target.host, planned.target.facts
    assert facts
    asked = await hosts.send(kube, host, "retire", epoch=facts.epoch)
    if not await hosts.is_answered(kube, host, asked):
        return False
    latest = await hosts.find(kube, host.namespace, host.name, even_in_use=True)
    if not (latest.facts and latest.facts.retirement and latest.facts.retirement.id == asked.id):
        power = latest.facts.power if latest.facts else None
        refusal = retirement.refusal(latest.host, latest.facts, power, claimant_exists=bool(latest.claimant))
        raise UserError(refusal or f"Host {host.name} changed meanwhile. Look at it, and run the command again.")
    if planned.machine and not planned.machine.machine.deleting:
        await machines.delete(
            kube, planned.machine, force=False, abandon=False, confirm_off=False, confirmed=planned.erase
        )
    return True


async def undo(kube: Kube, namespace: str, name: str) -> bool:
    target = await hosts.find(kube, namespace, name, even_in_use=True)
    if target.facts is None or target.facts.retirement is None:
        raise UserError(f"Host {name} is not retired. `temper host cancel` withdraws a request that is waiting.")
    if operation := target.facts.own_operation:
        raise UserError(on_hosts.busy(target.host, operation))
    hosts.require_no_request(target, but="unretire")
    if not await hosts.ask(kube, target.host, "unretire"):
        return False
    facts = (await hosts.find(kube, namespace, name, even_in_use=True)).facts
    if facts and facts.retirement and facts.own_operation:  # the erase has begun meanwhile
        raise UserError(on_hosts.busy(target.host, facts.own_operation))
    return True


async def certificates(kube: Kube, namespace: str, name: str) -> list[CertificateFacts]:
    """Of the Host with this name, or of the server or disk with this serial number. The latest comes first."""
    issued = [record.spec for record in await Records(kube).list_all(CertificateRecord, checked_name(namespace))]
    found = [facts for facts in issued if facts.host == name] or [facts for facts in issued if name in _serials(facts)]
    if not found:
        flag = "" if namespace == "default" else f" -n {namespace}"
        hint = did_you_mean(name, {facts.host for facts in issued})
        raise UserError(
            f"There is no certificate for {name} in the namespace {namespace}.{hint} "
            f"`temper host erase HOST{flag}` and `temper host retire HOST{flag}` issue one when they have erased it."
        )
    return sorted(found, key=lambda facts: facts.erased_at, reverse=True)


def _serials(facts: CertificateFacts) -> set[str | None]:
    server = {facts.hardware.serial, facts.hardware.sku, facts.hardware.uuid} if facts.hardware else set()
    return (server | {disk.serial for disk in facts.disks}) - {""}
