"""When a person may switch a server's power through Temper: only where no system in service could be harmed."""

from temper.api.host import Host, HostAction
from temper.rules.hosts.identity import namespace_flag
from temper.rules.operations import on_hosts
from temper.state.record import HostFacts

ACTIONS: tuple[HostAction, ...] = ("power-on", "power-off", "locate-on", "locate-off")


def refusal(action: HostAction, host: Host, facts: HostFacts | None) -> str | None:
    flag = namespace_flag(host)
    if facts is None or facts.hardware is None:
        return f"Host {host.name} is not registered yet. `temper why host/{host.name}{flag}` says why."
    if host.paused:
        return f"Host {host.name} is paused. Run `temper resume host/{host.name}{flag}` first."
    if action not in ("power-on", "power-off"):
        return None
    if facts.own_operation:
        return on_hosts.busy(host, facts.own_operation)
    maintenance = f"`temper host maintenance {host.name}{flag} --reason TEXT`"
    if facts.claim and not (facts.operation and facts.operation.parked):
        machine = facts.claim.machine
        if host.in_maintenance:
            return f"Machine {machine} is not drained and off yet. `temper why {machine}{flag}` says why."
        start = f"`temper machine reboot {machine}{flag}` starts it."
        stop = f"{maintenance} drains it, and powers it off."
        return f"Machine {machine} has Host {host.name}. {start if action == 'power-on' else stop}"
    if facts.claim and facts.claim.in_doubt:
        return (
            f"The Record of Host {host.name} was restored, so its machine may be in service. Use its BMC or its button."
        )
    if facts.adoption:
        return f"What is on Host {host.name} is kept for adoption, so its power is left alone."
    if action == "power-off":
        return None
    if not host.in_maintenance:
        return f"Host {host.name} is not in maintenance, so Temper decides when it starts. Run {maintenance} first."
    if facts.hold or facts.leftover or facts.remains:
        return (
            f"Host {host.name} may have a system on its disk whose addresses another now has. "
            f"`temper why host/{host.name}{flag}` says more, and `temper host erase {host.name}{flag}` removes it."
        )
    return None
