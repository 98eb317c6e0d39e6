"""`temper host`."""

import sys
from typing import Annotated

import typer

app = typer.Typer(help="Decide what becomes of a Held server.", no_args_is_help=True, rich_markup_mode=None)

HostName = Annotated[str, typer.Argument(metavar="HOST")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="Default: that of the kubeconfig's context.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Without a terminal it never does.")]
PENDING = "Temper has not acted on this yet, and will when it can; `kubectl describe host` says what it waits for."


@app.command("take-over")
def take_over(name: HostName, namespace: Namespace = None, yes: Yes = False) -> None:
    """Let what is on the server now be destroyed by the next install.

    Good once. It may be given in advance, and a restore or a move voids it.
    """
    import asyncio

    from temper import hosts
    from temper.clients.kubernetes import Kube

    async def look() -> hosts.Target:
        async with await Kube.connect() as kube:
            return await hosts.find(kube, namespace or kube.default_namespace, name)

    async def ask(target: hosts.Target) -> bool:
        async with await Kube.connect() as kube:
            return await hosts.ask(kube, target.host, "take-over")

    target = asyncio.run(look())
    if target.facts and target.facts.hold:
        print(f"Host {name} is Held: {target.facts.hold.problem.message}")
    if not yes and sys.stdin.isatty():
        typer.confirm("Whatever runs on it will be powered off, and its root disk overwritten. Go on?", abort=True)
    granted = asyncio.run(ask(target))
    installer = f"Machine {target.claimant}" if target.claimant else "The next machine"
    print(f"Host {name} is taken over. {installer} may install on it." if granted else PENDING)


@app.command()
def adopt(
    name: HostName,
    namespace: Namespace = None,
    machine: Annotated[
        str | None, typer.Option(help="The machine that it becomes. Default: the one that claims or names the Host.")
    ] = None,
    machine_class: Annotated[
        str | None, typer.Option("--class", help="Create the machine, with this class, if there is none.")
    ] = None,
) -> None:
    """Keep what runs on the server, as a machine.

    From then on its root disk counts as that machine's install: deleting the machine erases it.
    """
    import asyncio

    from temper import hosts
    from temper.clients.kubernetes import Kube

    async def ask() -> None:
        async with await Kube.connect() as kube:
            target = await hosts.find(kube, namespace or kube.default_namespace, name)
            adopter, create = await hosts.adopter_for(kube, target, machine, machine_class)
            granted = await hosts.ask(kube, target.host, "adopt", adopter)
            if adopter and create and machine_class:
                await hosts.create_machine(kube, target.host, adopter, machine_class)
                print(f"Created the machine {adopter}.")
            keeper = f"machine {adopter}" if adopter else f"the first machine with `host: {name}`"
            print(
                f"Host {name} is kept as it is, for {keeper}. Deleting that machine will erase it."
                if granted
                else PENDING
            )

    asyncio.run(ask())
