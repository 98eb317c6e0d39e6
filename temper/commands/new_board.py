"""What is left for a person to do after `temper host replace`."""

from temper.api.host import Host
from temper.api.problems import Problem, Waiting
from temper.clients.kubernetes import Kube
from temper.clients.records import Records
from temper.commands import hosts
from temper.rules.network.new_board import remade
from temper.state.record import MachineRecord


async def macs_to_correct(kube: Kube, host: Host) -> Problem | None:
    target = await hosts.find(kube, host.namespace, host.name, even_in_use=True)
    facts = target.facts
    if not (target.claimant and facts and facts.install and facts.install.unconfirmed):
        return None
    try:
        if machine := await Records(kube).get(MachineRecord, host.namespace, target.claimant):
            remade(target.host, facts, machine.spec)
    except Waiting as waiting:
        return waiting.problem
    return None
