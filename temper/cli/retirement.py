"""`temper host retire` and `temper host certificate`."""

from typing import TYPE_CHECKING, Annotated

import typer

from temper.cli.connection import with_kube
from temper.cli.options import DataFormat, HostName, Namespace, Yes, confirm, pending
from temper.cli.output import print_data, print_table, say

if TYPE_CHECKING:
    from temper.api.machine import MetalMachine
    from temper.state.erase_certificate import CertificateFacts

_INTERNAL = {"format", "kind", "name", "note", "handled", "generation", "uid", "trail"}


def retire(
    name: HostName,
    namespace: Namespace = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Let machines claim it again. What was erased stays so.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Take a server out of the fleet for good: delete its machine, erase every disk securely, and leave it off."""
    from temper.commands import retirement
    from temper.rules.hosts.identity import namespace_flag

    if undo:
        done = with_kube(lambda kube: retirement.undo(kube, namespace or kube.default_namespace, name))
        return print(f"Host {name} is no longer retired, so a machine may claim it." if done else pending("host"))
    plan = with_kube(lambda kube: retirement.plan(kube, namespace or kube.default_namespace, name))
    if plan.target.facts and plan.target.facts.hold:
        say(f"Host {name} is Held: {plan.target.facts.hold.problem.message}")
    machine = f"{_fate_of(plan.machine.machine)} " if plan.machine else ""
    confirm(f"{machine}EVERY local disk of Host {name} will be securely ERASED, and no machine gets it again.", yes=yes)
    target = name + namespace_flag(plan.target.host)
    if with_kube(lambda kube: retirement.begin(kube, plan)):
        return print(f"Host {name} is being retired. `temper why host/{target}` says how far that is.")
    return print(pending("host") + " Its machine is not deleted until you run this again." * bool(plan.machine))


def _fate_of(machine: "MetalMachine") -> str:
    if machine.KIND.name == "TemperMachine":
        then = "Cluster API replaces it, if its Machine has an owner."
    elif machine.node_set is None:
        then = "It is in no set, so nothing makes it anew."
    elif machine.spec.host:
        then = f"The set {machine.node_set} names this Host for it, so it waits until you name another."
    else:
        then = f"The set {machine.node_set} makes it anew on another Host, under its disruption budget."
    return f"Machine {machine.name} will be drained and DELETED. {then}"


def certificate(
    name: HostName,
    namespace: Namespace = None,
    every: Annotated[bool, typer.Option("--all", help="Also those of earlier erases. As JSON, a list.")] = False,
    output: DataFormat = "text",
) -> None:
    """Print the proof of a server's latest erase. It outlives the Host, and is also found by a serial number."""
    from temper.commands import retirement

    found = with_kube(lambda kube: retirement.certificates(kube, namespace or kube.default_namespace, name))
    if output != "text":
        data = [facts.model_dump(mode="json", exclude_none=True, exclude=_INTERNAL) for facts in found]
        return print_data(data if every else data[0], output)
    for number, facts in enumerate(found if every else found[:1]):
        print(end="\n" * bool(number))
        _print_certificate(facts)
    return None


def _print_certificate(facts: "CertificateFacts") -> None:
    say(f"Certificate of erasure {facts.id}", style="bold")
    hardware = facts.hardware
    rows = {
        "Host": facts.host,
        "Server": hardware and " ".join(filter(None, (hardware.manufacturer, hardware.model))),
        "Serial": hardware and ", ".join(filter(None, (hardware.serial, hardware.sku))),
        "UUID": hardware and hardware.uuid,
        "Purpose": "Retirement" if facts.retirement else "Secure erase" if facts.secure else "Erase",
        "Asked by": facts.asked_by,
        "Asked at": facts.asked_at and f"{facts.asked_at:%Y-%m-%d %H:%M:%S} UTC",
        "Erased at": f"{facts.erased_at:%Y-%m-%d %H:%M:%S} UTC",
    }
    for title, value in rows.items():
        say(f"{title + ':':11}{value or '-'}")
    print()
    print_table(
        ["SERIAL", "MODEL", "BYTES", "METHOD", "VERIFICATION"],
        [
            [
                disk.serial or disk.wwn or disk.path,
                f"{disk.vendor} {disk.model}",
                str(disk.size),
                disk.method or "",
                disk.verification,
            ]
            for disk in facts.disks
        ],
    )
