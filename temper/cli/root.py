"""The top of the command tree, which lets the flags that choose a cluster stand anywhere, as kubectl does."""

from collections.abc import Callable, Iterator
from typing import Any

import typer
from typer.core import TyperGroup

from temper.cli import connection
from temper.cli.help import describe

WITHOUT_A_CLUSTER = {"completion", "demo", "import", "import netbox", "lab", "network-boot", "ramdisk"}
ANYWHERE = ("-n", "--namespace", "--context", "--kubeconfig")


class Root(TyperGroup):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        kubernetes = _flags_of(connection.kubernetes_flags)
        for name, top in self.commands.items():
            for path, command in leaves(name, top):
                command.params += kubernetes if name not in WITHOUT_A_CLUSTER else []
                describe(path, command)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """`temper -n a machine reboot b` means `temper machine reboot -n a b`."""
        connection.GIVEN.clear()
        command: Any = self
        path, flags, rest = list[str](), list[str](), list(args)
        while rest and isinstance(command, TyperGroup):
            rest = self._joined(rest)
            if rest[0] in command.commands:
                if help_option := command.get_help_option(ctx):
                    help_option.default = False  # to check its None, typer would load pydantic: half of --help's time
                command = command.commands[rest[0]]
                path.append(rest.pop(0))
            elif rest[0] in ANYWHERE:
                flags, rest = flags + rest[:2], rest[2:]
            elif rest[0].partition("=")[0] in ANYWHERE:
                flags.append(rest.pop(0))
            else:
                break
        # With no whole command the flags are left out, so that the complaint is about the command.
        return super().parse_args(ctx, path + rest if isinstance(command, TyperGroup) else path + flags + rest)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        return super().resolve_command(ctx, self._joined(args))

    def _joined(self, args: list[str]) -> list[str]:
        """`import` takes files and so can have no subcommands: `import netbox` is one command, named by two words."""
        return [name, *args[2:]] if (name := " ".join(args[:2])) in self.commands else args


def _flags_of(function: Callable[..., None]) -> list[Any]:
    holder = typer.Typer(add_completion=False)
    holder.command()(function)
    return typer.main.get_command(holder).params


def leaves(path: str, command: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(command, TyperGroup):
        for name, subcommand in command.commands.items():
            yield from leaves(f"{path} {name}", subcommand)
    else:
        yield path, command
