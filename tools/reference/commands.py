"""The command line, from the texts of its --help."""

from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperGroup

from temper.cli.main import app
from tools.reference.markdown import link, literal, prose, table


def page() -> Iterator[str]:
    contexts = list(walk(typer.Context(typer.main.get_command(app), info_name="temper")))
    yield "# The command line"
    yield "Every command also takes `--help`. The three processes have [settings](settings.md) of their own."
    yield table(
        ("Command", "Does"),
        (
            (link(context.command_path), prose(context.command.get_short_help_str(limit=200)))
            for context in contexts
            if not isinstance(context.command, TyperGroup)
        ),
    )
    for context in contexts:
        command = context.command
        yield f"{'###' if context.command_path.count(' ') > 1 else '##'} {context.command_path}"
        yield literal(" ".join([context.command_path, *command.collect_usage_pieces(context)]))
        yield prose((command.help or "").replace("\b\n", ""))
        yield f"```sh\n{command.epilog.partition('Example: ')[2]}\n```" if command.epilog else ""
        yield table(("Takes", "Meaning"), _parameters(context))


def walk(context: Any) -> Iterator[Any]:  # typer keeps the classes of its contexts and commands private
    yield context
    if isinstance(group := context.command, TyperGroup):
        for name in group.list_commands(context):
            if (command := group.get_command(context, name)) and not command.hidden:
                yield from walk(typer.Context(command, context, name))


def _parameters(context: Any) -> Iterator[tuple[str, str]]:
    for parameter in context.command.params:
        shown_by_usage = parameter.param_type_name == "argument" and not parameter.help
        if not shown_by_usage and (record := parameter.get_help_record(context)):
            yield literal(record[0]), prose(record[1])
