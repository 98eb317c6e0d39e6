"""What all commands have in common, as far as it needs no cluster."""

import io
import subprocess
import sys

import pytest
import typer

from temper.api.problems import UserError
from temper.cli.options import confirm
from temper.cli.output import print_data, print_output, say
from tests.support import assert_one_line_error, in_process

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e[bold red]text[/] :smile:"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def nowhere(tmp_path):
    return {"KUBECONFIG": str(tmp_path / "none")}


def test_help_imports_nothing_that_is_slow():
    script = """
import sys
before = set(sys.modules)
from temper.cli.main import main
for arguments in (["--help"], ["why", "-h"], ["rollout", "start", "--help"]):
    try:
        main(arguments)
    except SystemExit as ended:
        assert not ended.code
print(*set(sys.modules) - before, file=sys.stderr)
"""
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    assert {name for name in imported if name.startswith("temper.") and not name.startswith("temper.cli")} == set()
    slow = {"aiohttp", "asyncio", "kubernetes", "pydantic", "requests", "rich", "temporalio", "yaml"}
    assert slow.isdisjoint(name.partition(".")[0] for name in imported)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("stauts", "Did you mean 'status'?"),
        ("-n a machine reboto b", "Did you mean 'reboot'?"),
        ("status --contxt a", "--context"),
        ("status -o xml", "yaml"),
        ("--context a lab servers", "No such option: --context"),
    ],
)
def test_a_mistyped_command_or_flag_gets_the_right_one(nowhere, arguments, says):
    done = in_process(*arguments.split(), env=nowhere)
    assert_one_line_error(done, says)
    assert done.returncode == 2


@pytest.mark.parametrize(
    "arguments", ["--kubeconfig {} host adopt a", "host --kubeconfig={} adopt a", "host adopt a --kubeconfig {}"]
)
def test_the_flags_that_choose_a_cluster_may_stand_anywhere(nowhere, tmp_path, arguments):
    assert_one_line_error(in_process(*arguments.format(tmp_path / "mine").split(), env=nowhere), "/mine")
    assert_one_line_error(in_process("host", "adopt", "a", env=nowhere), "/none")


@pytest.mark.parametrize(
    ("line", "offers"), [("machine re", "reboot reprovision retry"), ("why --cont", "--context"), ("why we", "")]
)
def test_completion_offers_commands_and_flags_and_is_silent_without_a_cluster(nowhere, line, offers):
    typed = {"_TEMPER_COMPLETE": "complete_bash", "COMP_WORDS": f"temper {line}", "COMP_CWORD": "2"}
    done = in_process(env=nowhere | typed)
    assert (done.stdout.split(), done.stderr) == (offers.split(), "")


def test_what_destroys_data_goes_on_only_after_a_yes(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    with pytest.raises(UserError, match=r"All is lost\. Nothing was done.*--yes"):
        confirm("All is lost.", yes=False)
    monkeypatch.setattr("sys.stdin", Terminal("\ny\n"))
    with pytest.raises(typer.Abort):
        confirm("All is lost.", yes=False)
    confirm("All is lost.", yes=False)
    assert capsys.readouterr().err.count("All is lost. Go on?") == 2
    confirm("All is lost.", yes=True)
    assert capsys.readouterr().out == "All is lost.\n"


@pytest.mark.parametrize(
    ("stream", "no_color", "styled"), [(Terminal, "", True), (Terminal, "1", False), (io.StringIO, "", False)]
)
def test_only_a_terminal_gets_colour_and_text_stays_text(monkeypatch, stream, no_color, styled):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setattr("sys.stdout", out := stream())
    say(HOSTILE, style="red")
    shown = out.getvalue().removesuffix("\n")
    assert shown.startswith("\x1b[31m") == styled
    plain = shown.removeprefix("\x1b[31m").removesuffix("\x1b[0m")
    assert plain.isprintable()
    assert plain.endswith("[bold red]text[/] :smile:")


def test_data_and_a_play_s_output_cannot_steer_the_terminal(capsys):
    print_data({HOSTILE: HOSTILE}, "json")
    print_data({HOSTILE: HOSTILE}, "yaml")
    print_output([(HOSTILE, HOSTILE)])
    assert capsys.readouterr().out.replace("\n", "").isprintable()
