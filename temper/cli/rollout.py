"""`temper rollout`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from temper.cli.completion import MACHINES, names
from temper.cli.connection import with_kube
from temper.cli.options import DataFormat, Namespace, Yes, confirm, pending, withdrawn
from temper.cli.output import print_data, print_output, say
from temper.cli.plans import print_plan

if TYPE_CHECKING:
    from temper.api.commands import CommandAction
    from temper.api.node_rollout import NodeRolloutSpec
    from temper.clients.kubernetes import Kube

app = typer.Typer(help="Configure, reboot or reimage sets, in batches.", no_args_is_help=True, rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", autocompletion=names("NodeRollout"))]
Sets = Annotated[list[str] | None, typer.Argument(metavar="SET", show_default=False, autocompletion=names("NodeSet"))]
Disruption = Annotated[str, typer.Option(help="None, Drain, Reboot or Reimage.")]
Hardware = Annotated[
    bool, typer.Option("--hardware", help="Bring servers to their profiles. It reboots; RAID needs Reimage.")
]
Batches = Annotated[str, typer.Option(help="Such as 1,50%. The last repeats. Default: as wide as is allowed.")]
MaxFailures = Annotated[int, typer.Option(help="With more failed machines than this, no further batch begins.")]
Pause = Annotated[str | None, typer.Option(help="A duration, or Manual.")]
Limit = Annotated[str, typer.Option(help="Names of machines, with commas. They may have * and ?.")]
Services = Annotated[str, typer.Option(help="Run these in place of the sets' own.")]
Tags = Annotated[str, typer.Option(help="Ansible's, with commas.")]
ExtraVars = Annotated[list[str] | None, typer.Option("--extra-var", "-e", metavar="NAME=TEXT")]
Check = Annotated[bool, typer.Option("--check", help="Ansible's check mode, with diffs.")]
Force = Annotated[
    bool, typer.Option("--force", help="Also run the services, and reimage the machines, that are up to date.")
]
NewName = Annotated[str | None, typer.Option("--name", help="Default: the first set's, and the time.")]
Watch = Annotated[bool, typer.Option("--watch", "-w", help="Follow it to its end.")]
_LISTS = ("batches", "limit", "services", "tags", "skip_tags")


def _spec(options: dict[str, Any]) -> "NodeRolloutSpec":
    from temper.api.problems import UserError
    from temper.commands import rollouts

    if not options["sets"]:
        raise UserError("Name at least one NodeSet.")
    pairs = [assignment.partition("=") for assignment in options["extra_vars"] or ()]
    if bad := next((name for name, equals, _ in pairs if not equals or not name), None):
        raise UserError(f"--extra-var takes NAME=TEXT, not {bad!r}.")
    lists: dict[str, Any] = {key: [part.strip() for part in options[key].split(",") if part.strip()] for key in _LISTS}
    lists["batches"] = [int(size) if size.isdecimal() else size for size in lists["batches"]]
    given = {"node_sets": options["sets"], "extra_vars": {name: text for name, _, text in pairs}}
    plain = {key: options.get(key) for key in ("max_failures", "pause_after_batch", "check", "force", "plan")}
    disruption, hardware = options["disruption"].capitalize(), options["hardware"]
    how = {"disruption": "Reboot" if hardware and disruption == "None" else disruption, "hardware": hardware}
    return rollouts.spec_from(plain | lists | given | how)


@app.command()
def plan(
    context: typer.Context,
    sets: Sets = None,
    namespace: Namespace = None,
    file: Annotated[
        typer.FileBinaryRead | None,
        typer.Option("--file", "-f", help="A NodeRollout's manifest, in place of the rest."),
    ] = None,
    disruption: Disruption = "None",
    hardware: Hardware = False,
    batches: Batches = "",
    max_failures: MaxFailures = 0,
    pause_after_batch: Pause = None,
    limit: Limit = "",
    services: Services = "",
    tags: Tags = "",
    skip_tags: Tags = "",
    extra_vars: ExtraVars = None,
    check: Check = False,
    force: Force = False,
    output: DataFormat = "text",
) -> None:
    """Show which machines would change, why, in what batches, and whether a disk is written. It changes nothing.

    Given the name of a NodeRollout that no set has, it shows that rollout's plan.
    """
    from temper.commands import rollouts

    if file:
        spec, named = rollouts.spec_in(file.read(rollouts.MAX_MANIFEST + 1), file.name)
    else:
        spec, named = _spec(context.params), None

    async def planned(kube: "Kube") -> rollouts.Preview:
        where = namespace or named or kube.default_namespace
        return await rollouts.preview(kube, where, await rollouts.spec_meant(kube, where, spec))

    preview = with_kube(planned)
    if output == "text":
        print_plan(preview)
    else:
        machines = {name: planned.to_json() for name, planned in preview.machines.items()}
        more = {"disks": preview.disks, "needReimage": preview.need_reimage, "machines": machines}
        print_data(preview.plan.to_json() | more, output)


@app.command()
def start(
    context: typer.Context,
    sets: Sets = None,
    namespace: Namespace = None,
    name: NewName = None,
    disruption: Disruption = "None",
    hardware: Hardware = False,
    batches: Batches = "",
    max_failures: MaxFailures = 0,
    pause_after_batch: Pause = None,
    limit: Limit = "",
    services: Services = "",
    tags: Tags = "",
    skip_tags: Tags = "",
    extra_vars: ExtraVars = None,
    check: Check = False,
    force: Force = False,
    plan: Annotated[str | None, typer.Option(help="The digest that `plan` printed, which approves it.")] = None,
    watch: Watch = False,
) -> None:
    """Create a NodeRollout. One that reboots or reimages then waits for `approve`, unless --plan matches."""
    _begin(namespace, name, _spec(context.params), follow=watch)


def _begin(namespace: str | None, name: str | None, spec: "NodeRolloutSpec", *, follow: bool) -> None:
    from temper.commands import rollouts
    from temper.rules.fleet.rollout_plan import needs_approval
    from temper.rules.hosts.identity import namespace_flag

    rollout = with_kube(lambda kube: rollouts.create(kube, namespace or kube.default_namespace, name, spec))
    then = "approve" if needs_approval(spec) and spec.plan is None else "watch"
    print(f"Created the rollout {rollout.name}. Next: temper rollout {then} {rollout.name}{namespace_flag(rollout)}")
    if follow:
        watch(rollout.name, rollout.namespace)


@app.command()
def watch(name: Name, namespace: Namespace = None) -> None:
    """Follow a rollout to its end, by batch, machine and task. The exit code is 0 only if it succeeded."""
    from temper.api.problems import ROUTINE
    from temper.commands import rollouts
    from temper.rules.fleet.rollout_progress import tell

    async def followed(kube: "Kube") -> str | None:
        last, phase = list[str](), None
        async for status, batches in rollouts.follow(kube, namespace or kube.default_namespace, name):
            ready, phase = status.condition("Ready"), status.phase
            lines = [*(f"Failed: {tell(failure)}" for failure in status.failed_machines or ()), *batches]
            if ready and not (batches and ready.reason in ROUTINE):
                lines.append(ready.message)
            done = f" {status.succeeded}/{status.total}" if status.started else ""
            for line in lines:
                if line not in last:
                    say(f"{phase}{done}  {line}")
            last = lines
        return phase

    if with_kube(followed) != "Succeeded":
        raise typer.Exit(1)


def _command(name: str, namespace: str | None, action: "CommandAction", done: str, approves: str = "") -> None:
    from temper.commands import rollouts

    taken = with_kube(lambda kube: rollouts.command(kube, namespace or kube.default_namespace, name, action, approves))
    print(f"The rollout {name} {done}." if taken else pending("noderollout"))


@app.command()
def pause(name: Name, namespace: Namespace = None) -> None:
    """Let the batches that have begun finish, and begin no other."""
    _command(name, namespace, "Pause", "begins no further batch until it is resumed")


@app.command()
def resume(name: Name, namespace: Namespace = None) -> None:
    """End a pause, also one that follows a batch."""
    _command(name, namespace, "Resume", "goes on")


@app.command()
def approve(name: Name, namespace: Namespace = None, yes: Yes = False) -> None:
    """Show the plan of a rollout that waits for approval, and let just that plan run."""
    from temper.commands import rollouts

    preview = with_kube(lambda kube: rollouts.awaiting_approval(kube, namespace or kube.default_namespace, name))
    print_plan(preview)
    confirm("What is on those disks will be lost." if preview.disks else "This is what it will do.", yes=yes)
    _command(name, namespace, "Approve", "is approved", preview.plan.digest)


@app.command()
def cancel(name: Name, namespace: Namespace = None) -> None:
    """Stop Ansible, and put back what can be. A reboot or reinstall that has begun finishes by itself."""
    _command(name, namespace, "Cancel", "is being cancelled")


@app.command()
def withdraw(name: Name, namespace: Namespace = None) -> None:
    """Take back an approve, pause, resume or cancel that Temper has not taken up yet."""
    from temper.api.node_rollout import NodeRollout
    from temper.clients import commands

    print(
        withdrawn(
            with_kube(lambda kube: commands.withdraw(kube, NodeRollout, namespace or kube.default_namespace, name))
        )
    )


@app.command()
def retry(name: Name, namespace: Namespace = None, new_name: NewName = None, watch: Watch = False) -> None:
    """Start a new rollout, from the inputs as they are now, for the machines that failed or were not reached."""
    from temper.commands import rollouts

    spec = with_kube(lambda kube: rollouts.remainder(kube, namespace or kube.default_namespace, name))
    _begin(namespace, new_name, spec, follow=watch)


@app.command()
def undo(
    name: Name,
    namespace: Namespace = None,
    new_name: NewName = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    watch: Watch = False,
) -> None:
    """Start a rollout that takes just the machines that this one changed back. Put the old values back first.

    It shows the plan. One that reboots or reimages then waits for `approve`.
    """
    from temper.commands import rollouts

    preview = with_kube(lambda kube: rollouts.way_back(kube, namespace or kube.default_namespace, name))
    print_plan(preview)
    if not dry_run:
        _begin(namespace, new_name, preview.spec, follow=watch)


@app.command()
def logs(
    name: Name,
    namespace: Namespace = None,
    machine: Annotated[
        str | None, typer.Option(help="Only the plays that this machine was in.", autocompletion=names(*MACHINES))
    ] = None,
) -> None:
    """Print Ansible's output of each play that has ended."""
    from temper.commands import rollouts

    print_output(with_kube(lambda kube: rollouts.output(kube, namespace or kube.default_namespace, name, machine)))
