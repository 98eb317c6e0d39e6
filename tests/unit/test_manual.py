"""The manual's links lead somewhere, and its commands and manifests are those of this release."""

import re
import shlex
from collections import Counter
from urllib.parse import urlsplit

import pytest
import typer
from typer.core import TyperGroup

from temper.api.host import HostState
from temper.api.machine import Phase
from temper.cli.help import EXAMPLES
from temper.cli.main import app
from temper.cli.root import leaves
from tests import manual
from tests.support import ROOT
from tools.reference.markdown import anchor
from tools.reference.settings import PROGRAMS, flags_of

WRITTEN = [page for page in manual.PAGES if not page.startswith("docs/reference/")]
PROGRAM = re.compile(r"(?:^|[|(&;]\s*)(?:\w+=\S+ +)*(?:\S*/bin/)?(temper(?:-worker|-watcher|-gateway)? .*)")
CLI = typer.main.get_command(app)


def links(page):
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in manual.tokens(page))
    return [url for url in map(urlsplit, filter(None, targets)) if not url.scheme]


def anchors(page):
    tokens = manual.tokens(page)
    titles = [tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open"]
    counts = Counter(anchor("".join(part.content for part in title.children)) for title in titles)
    return {f"{name}-{number}" if number else name for name, count in counts.items() for number in range(count)}


def target_of(page, url):
    return ((ROOT / page).parent / url.path if url.path else ROOT / page).resolve()


@pytest.mark.parametrize("page", manual.PAGES)
def test_links_lead_somewhere(page):
    for url in links(page):
        target = target_of(page, url)
        assert target.exists(), url.geturl()
        assert not url.fragment or url.fragment in anchors(target), url.geturl()


@pytest.mark.parametrize("file", [file for file in (*WRITTEN, *manual.EXAMPLES) if manual.manifests(file)])
def test_manifests_have_only_what_the_models_have(file):
    for manifest in manual.manifests(file):
        if model := manual.MODELS.get(manifest["kind"]):
            assert manifest["apiVersion"] == model.KIND.api_version
            model.model_fields["spec"].annotation.model_validate(manifest["spec"], extra="forbid", by_name=False)


def test_the_diagrams_have_every_state_and_no_other():
    diagrams = [token.content for token in manual.tokens("docs/concepts.md") if token.info == "mermaid"]
    drawn = [set(re.findall(r"\w+(?= -->)|(?<=--> )\w+", diagram)) for diagram in diagrams]
    assert drawn == [set(HostState), set(Phase)]


def commands_in(line):
    """The words of each call of one of Temper's programs, up to a pipe, a redirection or a comment."""
    while found := PROGRAM.search(line.strip()):
        call, *rest = re.split(r"(\s[|>&#<].*|\s2>.*|[);].*)", found[1], maxsplit=1)
        yield shlex.split(call)
        line = "".join(rest)


def fault_in(words, *, whole):
    """Prose may name a command without all that it needs; a script may not."""
    program, *arguments = words
    if program in PROGRAMS:
        flags = {word.partition("=")[0].replace("--no-", "--") for word in arguments if word.startswith("--")}
        unknown = flags - {"--help", *flags_of(program)}
        return f"No such flag: {min(unknown)}" if unknown else None
    context = typer.Context(CLI)
    try:
        while True:
            command = context.command
            values, arguments, _ = command.make_parser(context).parse_args(list(arguments))
            if not (isinstance(command, TyperGroup) and arguments):
                break
            name, command, arguments = command.resolve_command(context, arguments)
            context = typer.Context(command, context, name)
        for parameter in command.params:
            value = values.get(parameter.name)
            if whole and parameter.required and not value and "help" not in values:
                return f"Missing: {parameter.name}"
            if parameter.type_descriptor.is_choice and isinstance(value, str) and not value.isupper():
                for choice in value.split("|"):
                    parameter.process_value(context, choice)
    except typer.TyperException as error:
        message = error.format_message()
        return message if whole or "requires an argument" not in message else None
    return f"Too many arguments: {arguments[0]}" if arguments else None


def test_each_command_s_help_has_a_whole_summary_an_example_that_parses_and_no_python_type():
    commands = dict(leaves("temper", CLI))
    assert commands.keys() == {f"temper {path}" for path in EXAMPLES}
    for path, command in commands.items():
        shown = command.get_help(typer.Context(command, info_name=path))
        (words,) = commands_in(shown.rpartition("Example: ")[2])
        assert (shlex.join(words).startswith(path), fault_in(words, whole=True)) == (True, None), path
        assert re.findall(r"<(?:str|int|path|list|File|float).*?>", shown) == [], path
        assert re.fullmatch(r".*[^.]\.", command.get_short_help_str()), path


@pytest.mark.parametrize("page", WRITTEN)
def test_command_lines_parse(page):
    scripts = [line for script in manual.scripts(page) for line in script.replace("\\\n", " ").splitlines()]
    mentions = [
        re.sub(r"[][]|\.\.\.", "", token.content) for token in manual.tokens(page) if token.type == "code_inline"
    ]
    faults = {
        shlex.join(words): fault
        for lines, whole in ((scripts, True), (mentions, False))
        for line in lines
        for words in commands_in(line)
        if (fault := fault_in(words, whole=whole))
    }
    assert faults == {}


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("temper machine rebot web-0", "No such command"),
        ('eval "$(temper lab env --shell fish)"', "No such option"),
        ("temper inventory | A=b temper machine reboot > log", "Missing"),
        ("temper lab down now  # or later", "Too many"),
        (".venv/bin/temper status -o xml", "xml"),
        ("temper-worker --sight=a", "No such flag"),
    ],
)
def test_a_wrong_command_line_would_be_noticed(line, fault):
    assert fault in fault_in(list(commands_in(line))[-1], whole=True)
