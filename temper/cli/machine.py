"""`temper machine`."""

from typing import TYPE_CHECKING, Annotated

import typer

from temper.cli import listing
from temper.cli.completion import MACHINES, names
from temper.cli.connection import with_kube
from temper.cli.options import Namespace, Yes, confirm, pending, withdrawn
from temper.cli.output import print_output, print_table

if TYPE_CHECKING:
    from temper.api.machine_class import ErasePolicy
    from temper.clients.kubernetes import Kube
    from temper.commands.machines import Target
    from temper.rules.operations.requests import Pending
    from temper.state.work import Asked

app = typer.Typer(
    help="List machines; drain, restart, reinstall or delete one.", no_args_is_help=True, rich_markup_mode=None
)

MachineName = Annotated[str, typer.Argument(metavar="NAME", autocompletion=names(*MACHINES))]
Force = Annotated[
    bool, typer.Option("--force", help="Skip the drain. Pods are still removed only once the server is off.")
]

app.command("list")(listing.list_machines)


def _find(name: str, namespace: str | None, action: "Asked | None" = None) -> "Target":
    from temper.commands import machines

    target = with_kube(lambda kube: machines.find(kube, namespace or kube.default_namespace, name))
    if action:
        machines.check(target, action)
    return target


def _ask(
    target: "Target", action: "Asked", begun: str, *, force: bool = False, erase: "ErasePolicy | None" = None
) -> None:
    from temper.commands import machines

    granted = with_kube(lambda kube: machines.ask(kube, target, action, force=force, erase=erase))
    print(f"Machine {target.machine.name} {begun}. {_follow(target)}" if granted else _pending(target))


def _pending(target: "Target") -> str:
    from temper.rules.operations.requests import way_to_withdraw

    return f"{pending(_kind(target))} {way_to_withdraw(target.machine)}"


def _kind(target: "Target") -> str:
    return target.machine.KIND.name.lower()


def _follow(target: "Target") -> str:
    from temper.rules.hosts.identity import namespace_flag

    return f"To follow it: kubectl get {_kind(target)} {target.machine.name}{namespace_flag(target.machine)} --watch"


@app.command()
def drain(
    name: MachineName,
    namespace: Namespace = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would happen.")] = False,
) -> None:
    """Cordon the machine's Node and evict its pods. It stays cordoned until `kubectl uncordon`."""
    from temper.commands import machines

    if not dry_run:
        return _ask(_find(name, namespace, "Drain"), "Drain", "is being drained")
    target = _find(name, namespace)
    lines = with_kube(lambda kube: machines.forecast(kube, target))
    if not lines:
        return print(f"The Node of machine {name} has no pods.")
    return print_table(["POD", "WOULD BE", "NOTES"], [[line.pod, line.action, "; ".join(line.notes)] for line in lines])


@app.command()
def reboot(name: MachineName, namespace: Namespace = None, force: Force = False) -> None:
    """Drain the machine, power it off and on, and uncordon it. It also starts a server that is off."""
    _ask(_find(name, namespace, "Reboot"), "Reboot", "is being rebooted", force=force)


@app.command()
def reprovision(name: MachineName, namespace: Namespace = None, force: Force = False, yes: Yes = False) -> None:
    """Drain the machine and install it again, from its class as it is now. It keeps its name and addresses."""
    from temper.commands import machines

    target = _find(name, namespace, "Reprovision")
    erase = with_kube(lambda kube: machines.erase_policies(kube, target)).on_reimage
    confirm(machines.loss(target, erase), yes=yes)
    _ask(target, "Reprovision", "is being reprovisioned", force=force, erase=erase)


@app.command()
def retry(name: MachineName, namespace: Namespace = None) -> None:
    """Have a Failed machine go on from the step that failed, or have its repairs start again."""
    _ask(_find(name, namespace, "Retry"), "Retry", "goes on")


@app.command()
def cancel(name: MachineName, namespace: Namespace = None) -> None:
    """Withdraw a request that is waiting, or call off an operation that has not powered the server off yet."""
    from temper.api.problems import UserError, one_line
    from temper.commands import machines

    async def call_off(kube: "Kube") -> None:
        seen = await machines.find(kube, namespace or kube.default_namespace, name)
        started = await _started_in_temporal(seen)
        voided = await machines.withdraw(kube, seen, started or [])
        for request in voided:
            print(one_line(withdrawn(request)))
        target = await machines.find(kube, seen.machine.namespace, name)  # a request not begun by now is void
        if voided and target.operation_id in (None, seen.operation_id):
            return
        if started is None and not (seen.operation_id or target.operation_id or target.machine.deleting):
            raise UserError(
                f"No operation has begun on machine {name}, and Temporal cannot be asked from here. "
                "If a workflow for it is waiting there, that is now withdrawn."
            )
        done = await machines.cancel(kube, target, seen.operation_id)
        print(f"Machine {name} goes back to how it was." if done else pending(_kind(target)))

    with_kube(call_off)


async def _started_in_temporal(target: "Target") -> "list[Pending] | None":
    """None if Temporal cannot be asked."""
    from temper.api.problems import UserError
    from temper.commands.diagnose import services

    if not services.knows_temporal():
        return None
    from temper.clients.started import started_by_hand
    from temper.clients.temporal import TEMPORAL_ERRORS

    try:
        started = await started_by_hand(await services.reach_temporal())
    except (UserError, *TEMPORAL_ERRORS):
        return None
    return started.get((target.machine.namespace, target.machine.name), [])


@app.command()
def logs(
    name: MachineName,
    namespace: Namespace = None,
    rollouts: Annotated[int, typer.Option(min=0, help="How many of the latest rollouts that ran on it.")] = 1,
) -> None:
    """Print Ansible's output on the machine: of its latest rollout, and of its latest hook or first configuration."""
    from temper.commands import machines

    target = _find(name, namespace)
    print_output(with_kube(lambda kube: machines.output(kube, target, rollouts)))


@app.command()
def delete(
    name: MachineName,
    namespace: Namespace = None,
    force: Force = False,
    abandon: Annotated[
        bool,
        typer.Option("--abandon", help="Finish without the BMC. The Host is Held; the Node and addresses stay."),
    ] = False,
    confirm_off: Annotated[
        bool,
        typer.Option("--confirm-off", help="As --abandon, with your word that the server is off: so they go too."),
    ] = False,
    yes: Yes = False,
) -> None:
    """Drain the machine, power it off, erase it, and free its Host. It also changes a deletion under way."""
    from temper.api.machine import LEFT_ALONE
    from temper.commands import machines

    target = _find(name, namespace)
    confirmed = "None" if abandon or confirm_off else None
    if target.server and target.facts and target.facts.class_snapshot:
        if confirm_off:
            confirm("If the server is in fact running, its volumes may be corrupted and its addresses clash.", yes=yes)
        elif target.machine.protected or (target.host and target.host.protected):
            confirm(f"Host {target.server.name} is protected, and will be left as it is, Held.", yes=yes)
            confirmed = LEFT_ALONE
        elif not abandon:
            confirmed = with_kube(lambda kube: machines.erase_policies(kube, target)).on_release
            confirm(machines.loss(target, confirmed), yes=yes)
    ways = {"force": force, "abandon": abandon, "confirm_off": confirm_off}
    with_kube(lambda kube: machines.delete(kube, target, confirmed=confirmed, **ways))
    print(f"Machine {name} is being deleted. {_follow(target)}")
