"""`temper host`."""

from typing import TYPE_CHECKING, Annotated

import typer

from temper.cli import (
    bmc_check,
    configure,
    discover,
    hands_on,
    inspection,
    listing,
    passwords,
    retirement,
    serial_console,
)
from temper.cli.completion import MACHINES, names
from temper.cli.connection import with_kube
from temper.cli.options import HostName, Namespace, Yes, confirm, pending
from temper.cli.output import print_table

if TYPE_CHECKING:
    from temper.clients.kubernetes import Kube
    from temper.commands.adoption import Adoptee

app = typer.Typer(
    help="List servers, work on them, and decide what becomes of them.", no_args_is_help=True, rich_markup_mode=None
)

PENDING = pending("host")

app.command("list")(listing.list_hosts)
app.command()(bmc_check.check)
app.command()(discover.discover)
app.command()(hands_on.maintenance)
app.command()(hands_on.power)
app.command()(hands_on.locate)
app.command()(serial_console.console)
app.command()(configure.configure)
app.command()(inspection.inspect)
app.command("burn-in")(inspection.burn_in)
app.command("rotate-password")(passwords.rotate_password)
app.command()(retirement.retire)
app.command()(retirement.certificate)


@app.command("take-over")
def take_over(
    name: HostName,
    namespace: Namespace = None,
    keep_data_disks: Annotated[
        bool, typer.Option("--keep-data-disks", help="Let the next machine read the data disks, whoever wrote them.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Let what is on the server now be destroyed by the next install.

    Good once, and only for what is there now. It may be given in advance, and a restore or a move voids it.
    """
    from temper.commands import holds, hosts

    target = with_kube(lambda kube: hosts.find(kube, namespace or kube.default_namespace, name))
    if target.facts and target.facts.hold:
        print(f"Host {name} is Held: {target.facts.hold.problem.message}")
    loss, word = holds.loss_by_take_over(target, keep_data_disks=keep_data_disks)
    confirm(loss, yes=yes)
    print(with_kube(lambda kube: holds.take_over(kube, target, word)) or PENDING)


@app.command()
def erase(
    name: HostName,
    namespace: Namespace = None,
    secure: Annotated[
        bool, typer.Option("--secure", help="Ask every drive to erase itself, as the erase policy Secure does.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Erase every local disk of a server that has no machine, and leave it off. It issues a certificate."""
    from temper.commands import hosts
    from temper.rules.hosts.data_disks import describe
    from temper.rules.hosts.identity import namespace_flag

    target = with_kube(lambda kube: hosts.find_free(kube, namespace or kube.default_namespace, name))
    assert target.facts
    if target.facts.hold:
        print(f"Host {name} is Held: {target.facts.hold.problem.message}")
    kept = describe(target.facts.kept, target.host.namespace) if target.facts.kept else ""
    confirm(f"EVERY local disk of Host {name} will be ERASED. {kept}", yes=yes)
    begun = with_kube(lambda kube: hosts.begin(kube, target, "erase", secure=secure))
    follow = f"`temper why host/{name}{namespace_flag(target.host)}` says how far that is."
    print(f"Host {name} is being erased. {follow}" if begun else PENDING)


@app.command()
def adopt(
    name: Annotated[str | None, typer.Argument(metavar="[HOST]", autocompletion=names("Host"))] = None,
    namespace: Namespace = None,
    machine: Annotated[
        str | None,
        typer.Option(
            help="The machine that it becomes. Default: the one that claims or names the Host.",
            autocompletion=names(*MACHINES),
        ),
    ] = None,
    machine_class: Annotated[
        str | None,
        typer.Option(
            "--class",
            help="Create the machine, with this class, if there is none.",
            autocompletion=names("MachineClass"),
        ),
    ] = None,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="In place of HOST: all running servers with these labels.")
    ] = None,
    node_set: Annotated[
        str | None,
        typer.Option("--set", help="Make the machines members of this NodeSet.", autocompletion=names("NodeSet")),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would do.")] = False,
) -> None:
    """Keep what runs on the server, as a machine.

    From then on its root disk counts as that machine's install: deleting the machine erases it. Machines that are
    made for --selector or --set are protected.
    """
    from temper.api.problems import UserError
    from temper.commands import holds, hosts

    if bool(name) == bool(selector):
        raise UserError("Name one Host, or give --selector.")
    if name is None or selector or node_set:
        if machine:
            raise UserError("--machine goes with neither --selector nor --set. Create a machine that names the Host.")
        _adopt_running(namespace, name, selector, machine_class, node_set, dry_run=dry_run)
        return

    async def ask(kube: "Kube") -> None:
        target = await hosts.find(kube, namespace or kube.default_namespace, name)
        adoption = await holds.plan_adoption(kube, target, machine, machine_class)
        if dry_run:
            print(f"Host {name} would be kept as it is, for {'the new ' * bool(adoption.create_as)}{adoption.keeper}.")
            return
        outcome = await holds.adopt(kube, target, adoption)
        if adoption.create_as:
            print(f"Created the machine {adoption.machine}.")
        print(outcome or PENDING)

    with_kube(ask)


def _adopt_running(
    namespace: str | None,
    name: str | None,
    selector: str | None,
    machine_class: str | None,
    node_set: str | None,
    *,
    dry_run: bool,
) -> None:
    from temper.api.problems import UserError, one_line
    from temper.commands import adoption

    plan = with_kube(
        lambda kube: adoption.plan(kube, namespace or kube.default_namespace, name, selector, machine_class, node_set)
    )
    for host, why in sorted(plan.passed_over.items()):
        print(f"Host {host} is passed over. {one_line(why)}")
    if not plan.adoptees:
        raise UserError("No server can be adopted, for the reasons above.")
    print_table(["HOST", "MACHINE", "CLASS", "NODE", "ADDRESSES", "PROVIDER ID"], [*map(_row, plan.adoptees)])
    if dry_run:
        print(f"{len(plan.adoptees)} servers would be adopted. Nothing was changed.")
    else:
        with_kube(lambda kube: adoption.carry_out(kube, plan))
        print(f"{len(plan.adoptees)} servers are being adopted. `kubectl get metalmachines` shows how far that is.")


def _row(adoptee: "Adoptee") -> list[str]:
    machine, nodes = adoptee.machine, adoptee.nodes or []
    addresses = (found.address for node in nodes for found in node.status.addresses if found.type == "InternalIP")
    return [
        adoptee.target.host.name,
        machine.name + (" (new)" if machine.metadata.uid is None else ""),
        machine.spec.machine_class,
        "none found" if adoptee.nodes == [] else ",".join(node.name for node in nodes),
        ",".join(addresses),
        ",".join(node.spec.provider_id for node in nodes),
    ]


@app.command()
def replace(name: HostName, namespace: Namespace = None, yes: Yes = False) -> None:
    """Accept the identity that the BMC shows now, as after a board swap.

    A machine on it is restarted, and keeps its install if the disk's stamp still matches. It gets the MACs that the
    Host's spec has, so correct those before or after.
    """
    from temper.api.problems import one_line
    from temper.commands import hosts, new_board

    target = with_kube(lambda kube: hosts.find(kube, namespace or kube.default_namespace, name, even_in_use=True))
    if target.claimant:
        confirm(f"The server at {target.host.spec.bmc.address} will be restarted, as {target.claimant}.", yes=yes)
    granted = with_kube(lambda kube: hosts.ask(kube, target.host, "replace"))
    print(f"Host {name} is now the server that its BMC shows." if granted else PENDING)
    if granted and (problem := with_kube(lambda kube: new_board.macs_to_correct(kube, target.host))):
        print(f"Machine {target.claimant} waits. {one_line(problem.message)} {problem.remedy}")


@app.command()
def trust(
    name: Annotated[str | None, typer.Argument(metavar="[HOST]", autocompletion=names("Host"))] = None,
    namespace: Namespace = None,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="In place of HOST: all Hosts with these labels.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Show the certificate for which a BMC is refused, and pin it.

    From then on Temper accepts just that certificate from that BMC, whatever its name and dates.
    """
    from temper.api.problems import UserError, one_line
    from temper.commands import certificates

    if bool(name) == bool(selector):
        raise UserError("Name one Host, or give --selector.")
    found, passed_over = with_kube(
        lambda kube: certificates.find(kube, namespace or kube.default_namespace, name, selector)
    )
    for host, why in sorted(passed_over.items()):
        print(f"Host {host} is passed over. {one_line(why)}")
    for shown in found:
        print(f"Host {shown.host.name}, at {one_line(shown.host.spec.bmc.address)}")
        print(f"  Subject  {one_line(shown.subject)}\n  Expires  {shown.expires:%Y-%m-%d}")
        print(f"  SHA-256  {shown.fingerprint}")
        if earlier := shown.host.spec.bmc.ca_secret:
            print(f"  The Secret {earlier.name} does not vouch for it. If nobody has changed it, find out who answers.")
    if not found:
        raise UserError("There is no certificate to pin, for the reasons above.")
    confirm("Whoever holds the key to one of these certificates will be sent that Host's BMC password.", yes=yes)

    async def pin_all(kube: "Kube") -> None:
        for shown in found:
            await certificates.pin(kube, shown)
            print(f"The certificate of Host {shown.host.name} is pinned.")

    with_kube(pin_all)


@app.command()
def cancel(name: HostName, namespace: Namespace = None) -> None:
    """Withdraw a request that Temper has not taken up yet, or end an operation on a free Host that is under way."""
    from temper.commands import hosts

    print(with_kube(lambda kube: hosts.cancel(kube, namespace or kube.default_namespace, name)))


@app.command("confirm-off")
def confirm_off(name: HostName, namespace: Namespace = None, yes: Yes = False) -> None:
    """Give your word that the server is off, which releases what its deleted machines left.

    That is their Nodes, with their pods and volumes, and their addresses. The Host stays Held.
    """
    from temper.api.problems import UserError
    from temper.commands import hosts

    target = with_kube(lambda kube: hosts.find(kube, namespace or kube.default_namespace, name, even_in_use=True))
    left = ", ".join(machine.name for machine in target.facts.remains) if target.facts else ""
    if not left:
        cure = f" For machine {target.claimant}, use `temper machine delete --confirm-off`." if target.claimant else ""
        raise UserError(f"No deleted machine has left anything on Host {name}.{cure}")
    confirm(f"If {left} is in fact running, its volumes may be corrupted and its addresses clash.", yes=yes)
    granted = with_kube(lambda kube: hosts.ask(kube, target.host, "confirm-off"))
    print(f"The Node and the addresses of {left} are released." if granted else PENDING)
