"""Who may boot Temper's agent from the network, and when.

A MAC is no secret. So the agent is on offer only for a while after Temper's own power-on, what it comes with is a
ticket that buys one token, and a second caller holds the Host.
"""

from datetime import datetime, timedelta

from temper.api.fields import seconds
from temper.api.host import Host
from temper.api.problems import Problem, Reason
from temper.rules.hosts.identity import is_server, may_be_server, namespace_flag, pinned_serial, server_uuid
from temper.state.hold import Hold
from temper.state.operation import NetworkBoot, NetworkStage, Operation
from temper.state.record import HostFacts, HostRecord

_STAGES = [None, *NetworkStage]


def boot_macs(host: Host, facts: HostFacts) -> list[str]:
    """With none, the server is known by the UUID in its request."""
    if host.spec.boot_mac:
        return [host.spec.boot_mac.lower()]
    return facts.hardware.macs if facts.hardware else []


def invite(host: Host, facts: HostFacts, id_: str, signing_key: str, now: datetime) -> NetworkBoot:
    return NetworkBoot(
        id=id_,
        signing_key=signing_key,
        macs=boot_macs(host, facts),
        signed=host.spec.boot.mode == "UEFISecureBoot",
        since=now,
        until=now + timedelta(seconds=seconds(host.spec.boot.window)),
    )


def renewed(before: NetworkBoot | None, fresh: NetworkBoot | None) -> NetworkBoot | None:
    """For a power-on that is sent again. The window counts from now, but the first may have arrived after all."""
    if before is None or fresh is None:
        return fresh
    return before.model_copy(update=fresh.model_dump(include={"macs", "signed", "since", "until"}, by_alias=False))


def is_on_offer(facts: HostFacts, now: datetime) -> bool:
    """It stays so after the first caller, or one who came before the real server would never be found out."""
    boot = facts.operation.network_boot if facts.operation else None
    return boot is not None and now <= boot.until and not (boot.contested or facts.hold or _is_adopted(facts))


def _is_adopted(facts: HostFacts) -> bool:
    """In the middle of an install. The invitation stays in the Record, since an agent that runs needs its token."""
    installs = facts.operation is not None and facts.operation.installs
    return bool(facts.adoption or (installs and facts.install and facts.install.adopted))


def is_taken(operation: Operation) -> bool:
    """A restore may have lost the caller, and not the agent's later report."""
    return operation.network_boot is not None and bool(operation.network_boot.caller or operation.agent)


def token_subject(operation: Operation) -> str | None:
    """What the agent's token must name. After a network boot that is this very boot, and none if it is contested."""
    boot = operation.network_boot
    if boot is None:
        return operation.id
    return None if boot.contested else f"{operation.id}/{boot.id}"


def is_spent(facts: HostFacts, operation: Operation) -> bool:
    """Whether a start that was recorded cannot simply be sent again: its agent has come, or must now come by CD."""
    return is_taken(operation) or (operation.network_boot is not None and facts.boot_method != "Network")


def was_missed(host: Host, facts: HostFacts, operation: Operation, now: datetime) -> bool:
    """Whether a server that was started for the agent must be started again. Firmware does not ask twice."""
    boot = operation.network_boot
    if boot is None:
        return facts.boot_method == "Network" and operation.agent is None  # the method has changed since
    if boot.contested:
        return True
    has_other_macs = boot.macs != boot_macs(host, facts)
    if is_taken(operation):  # by another server, perhaps, if the MAC was wrong
        return has_other_macs and not _agent_is_on_server(facts, operation)
    if has_other_macs or facts.boot_method != "Network" or boot.signed != (host.spec.boot.mode == "UEFISecureBoot"):
        return True
    is_loading = boot.stage == NetworkStage.KERNEL
    return now > boot.until + (boot.until - boot.since) * is_loading


def _agent_is_on_server(facts: HostFacts, operation: Operation) -> bool:
    agent = operation.agent
    return bool(agent and facts.hardware and is_server(facts.hardware, agent.system_uuid, agent.serials))


def why_not_for(facts: HostFacts, mac: str, uuid: str | None, *, is_a_hosts: bool) -> Problem | None:
    """A request has this Host's MAC or its UUID. With only one of them, the MAC in the Host's spec is wrong.

    `is_a_hosts`: some Host is known by that UUID. So its server is not this one, if this one is known by a serial.
    """
    assert facts.operation
    assert facts.operation.network_boot
    assert facts.hardware
    macs = facts.operation.network_boot.macs
    if macs and mac not in macs:
        return _waiting(
            f"The server asks to boot from the network as {mac}, but its Host has {' and '.join(macs)}.",
            "Correct spec.bootMAC, or have the firmware boot from that NIC.",
        )
    if not may_be_server(facts.hardware, uuid) or (is_a_hosts and pinned_serial(facts.hardware)):
        return _waiting(
            f"{mac} asks to boot from the network, but is of the server {server_uuid(uuid)}, and so gets no answer.",
            "Correct spec.bootMAC.",
        )
    return None


def fits_several(mac: str) -> Problem:
    return _waiting(
        f"{mac} asks to boot from the network, but its request fits another Host too, and so gets no answer.",
        "Find the Hosts that have this spec.bootMAC, and correct the wrong one.",
    )


def no_file_for(mac: str, client_type: int) -> Problem:
    return _waiting(
        f"{mac} asks to boot from the network in a way that the gateway cannot serve (DHCP client type {client_type}).",
        "Have its firmware use PXE, and check spec.boot.mode. For an Arm server the gateway needs --boot-iso-arm64.",
    )


def advance(boot: NetworkBoot, stage: NetworkStage | None, hindrance: Problem | None) -> None:
    """Only forwards: iPXE asks DHCP again, and a server with several NICs may try a wrong one first or last."""
    boot.stage = max(boot.stage, stage, key=_STAGES.index)
    boot.hindrance = None if boot.stage else hindrance or boot.hindrance


def take_call(record: HostRecord, caller: str | None, address: str | None, now: datetime) -> None:
    """Notes the first caller, and holds the Host for any other. None: someone who has come for a ticket."""
    facts, operation = record.spec, record.spec.operation
    assert operation
    assert operation.network_boot
    boot = operation.network_boot
    if not is_taken(operation):
        boot.caller, boot.caller_address = caller, address if caller else None
    elif (caller is None or caller != boot.caller) and not _is_adopted(facts):
        boot.contested = True
        problem = _second_caller(operation, facts.name + namespace_flag(record), boot.caller_address, address)
        facts.hold = facts.hold or Hold(problem=problem, since=now)


def _second_caller(operation: Operation, target: str, first: str | None, second: str | None) -> Problem:
    message = (
        f"Two callers have booted from the network as this server, first {first or 'one'} and then "
        f"{second or 'another'}. Either something reset it, or one of them is another computer."
    )
    remedy = "Find out which."
    take_over = f"`temper host take-over {target}`"
    if not (operation.traits.needs_machine or operation.traits.destroys_data):
        message += f" The {operation.type} was broken off."
        remedy += f" Then run {take_over}, which lets the next install destroy what is on the server."
    elif operation.traits.deletes_machine or not operation.traits.needs_machine:
        message += " The erase was broken off, so the disks may still hold data."
        remedy += f" Then power the server off and run `temper host erase {target}`, or {take_over} to do without it."
    elif operation.installs:
        message += " The second got nothing, but the first may have the machine's user data."
        remedy += (
            f" If it was a stranger, replace the secrets in that data. Then run {take_over}, which starts the server "
            "again, and lets Temper destroy what is on it."
        )
    else:
        remedy += f" Then run {take_over} to start the server again."
    return Problem(reason=Reason.SECOND_CALLER, message=message, remedy=remedy)


def how_far(boot: NetworkBoot) -> Problem:
    """While the agent has not reported."""
    loaders = "Is the site's next-server the gateway's address, as the signed GRUB needs? " * boot.signed
    match boot.stage:
        case None:
            return boot.hindrance or _waiting(
                f"The server is on, and the gateway has seen no request to boot from {' or '.join(boot.macs) or 'it'}.",
                "If this lasts, check spec.bootMAC, that the firmware may boot from that NIC, and that its DHCP "
                "requests reach the gateway.",
            )
        case NetworkStage.OFFERED:
            return _waiting(
                "The gateway has offered the server a network boot, and the server has not fetched its loader.",
                "If this lasts, check that the site's DHCP server gives it an address, and that it reaches the "
                "gateway by UDP.",
            )
        case NetworkStage.LOADER:
            return _waiting(
                "The server has fetched its loader from the gateway, and not yet the agent's kernel.",
                f"If this lasts, look at its console. {loaders}"
                + "Under Secure Boot, set spec.boot.mode to UEFISecureBoot." * (not boot.signed),
            )
    return _waiting(
        "The server has fetched the agent's kernel from the gateway, and the agent has not reported yet.",
        "If this lasts, look at its console: the agent must set up the machine's network, and reach the gateway's URL.",
    )


def _waiting(message: str, remedy: str) -> Problem:
    return Problem(reason=Reason.AWAITING_AGENT, message=message, remedy=remedy)
