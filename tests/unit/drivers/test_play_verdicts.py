"""A machine is Ok only if the playbook ran there, no task runs twice, and nothing waits for a person."""

import asyncio

import pytest

from temper.api.node_service import NodeServiceSpec
from temper.drivers.ansible.local import LocalExecutor
from tests.plays import Waits, play_of, playbook, running_fleet, states

NOTE = {"name": "Note", "raw": "echo ran >> runs"}
COPY = {"name": "Copy", "copy": {"content": "text", "dest": "~/copied"}}
ON_FIRST = {"when": "inventory_hostname == 'web-0'"}
END_PLAY = {"meta": "end_play"}
NO_ROUTE = {"vars": {"ansible_ssh_common_args": "-oProxyCommand=false"}}


@pytest.fixture
def fleet(tmp_path):
    with running_fleet(tmp_path, 2) as fleet:
        yield fleet


@pytest.fixture
def run(fleet):
    executor = LocalExecutor("verdicts", 5)

    def run(text, **fields):
        service = NodeServiceSpec(playbook_contents=text, timeout="2m")
        return asyncio.run(executor.run(play_of([fleet.host(0), fleet.host(1)], service, **fields), Waits()))

    return run


def runs(fleet):
    return [len((home / "runs").read_text().split()) if (home / "runs").exists() else 0 for home in fleet.homes]


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        (playbook(NOTE, hosts="mistyped"), "mistyped"),
        (playbook(NOTE, hosts="web:!all"), "web:!all"),
        (playbook(NOTE) + playbook(NOTE, hosts="{{ 'we' }}bb"), "webb"),
        (playbook(NOTE, hosts="db"), "db"),
    ],
    ids=["mistyped", "excluded", "second-play", "only-another-set"],
)
def test_a_play_that_matches_no_host_fails_and_names_its_pattern(run, text, pattern):
    result = run(text, outsiders={"db": ["db-0"]})
    assert f"hosts: {pattern}" in (result.error or "")
    assert set(states(result).values()) == {"NotReached"}


def test_a_play_may_be_for_another_batch_another_set_or_a_group_that_it_makes(fleet, run):
    others = playbook(NOTE, hosts="web-1") + playbook(NOTE, hosts="db")
    result = run(others, limit=["web-0"], outsiders={"db": ["db-0"]})
    assert (result.error, states(result), runs(fleet)) == (None, {"web-0": "Ok"}, [0, 0])
    assert result.hosts["web-0"].left_out

    result = run(playbook({"group_by": {"key": "os_a"}}) + playbook(NOTE, hosts="os_a") + playbook(NOTE, hosts="os_b"))
    assert (result.error, set(states(result).values()), runs(fleet)) == (None, {"Ok"}, [1, 1])
    assert not result.hosts["web-0"].left_out


WAIT = {"wait_for_connection": {"timeout": 1}}


@pytest.mark.parametrize(
    "text",
    [
        playbook(COPY | {"ignore_unreachable": True}),
        playbook(COPY | {"loop": [1, 2], "no_log": True}, {"debug": {}}, ignore_unreachable=True),
        playbook({"block": [WAIT, COPY], "rescue": [{"meta": "end_host"}]}),
        playbook(COPY, {"meta": "clear_host_errors"}) + playbook({"debug": {}}),
    ],
    ids=["ignored", "loop", "rescued", "cleared"],
)
def test_a_playbook_cannot_hide_that_a_machine_was_unreachable(fleet, run, text):
    fleet.servers[1].faults.add("ssh-down")
    result = run(text)
    assert (states(result)["web-1"], result.error) == ("Unreachable", None), result.output
    assert result.hosts["web-1"].message


def test_a_task_that_was_missed_counts_though_the_machine_came_back(fleet, run):
    missed = NOTE | NO_ROUTE | {"name": "Missed", "ignore_unreachable": True}
    result = run(playbook(missed, NOTE), limit=["web-0"])
    assert (states(result), result.hosts["web-0"].task, runs(fleet)) == ({"web-0": "Failed"}, "Missed", [1, 0])


def test_a_command_may_end_its_connection_if_the_playbook_expects_it_and_the_machine_comes_back(fleet, run):
    cut = {"raw": "exit 255", "ignore_unreachable": True}
    assert states(run(playbook(cut, {"wait_for_connection": {}}, NOTE), limit=["web-0"])) == {"web-0": "Ok"}
    assert states(run(playbook(cut, {"debug": {}}), limit=["web-0"])) == {"web-0": "Failed"}


@pytest.mark.parametrize(
    "text",
    [
        playbook(NOTE, END_PLAY, serial=1),
        playbook(END_PLAY | ON_FIRST, NOTE),
        playbook({"fail": {}} | ON_FIRST, NOTE, serial=1, max_fail_percentage=0),
    ],
    ids=["end-play-serial", "end-play-first", "percentage"],
)
def test_a_machine_whose_turn_never_came_is_not_ok(fleet, run, text):
    assert (states(run(text))["web-1"], runs(fleet)[1]) == ("NotReached", 0)


@pytest.mark.parametrize(
    "text",
    [playbook(COPY | {"run_once": True}, NOTE), playbook(COPY, NOTE, any_errors_fatal=True)],
    ids=["run-once", "fatal"],
)
def test_a_machine_that_was_dropped_because_another_is_unreachable_is_not_ok(fleet, run, text):
    fleet.servers[0].faults.add("ssh-down")
    assert (states(run(text)), runs(fleet)) == ({"web-0": "Unreachable", "web-1": "NotReached"}, [0, 0])


def test_a_playbook_may_end_early_for_machines_that_it_has_looked_at(fleet, run):
    result = run(playbook({"meta": "end_host"} | ON_FIRST, NOTE) + playbook(NOTE, END_PLAY, NOTE), skip_tags=["always"])
    assert (set(states(result).values()), runs(fleet)) == ({"Ok"}, [1, 2]), result.output


@pytest.mark.parametrize(
    ("text", "ran"),
    [
        (playbook({"raw": "echo ran >> runs; exit 255"}, vars={"ansible_ssh_retries": 2}), [1, 0]),
        (playbook({"raw": "echo ran >> runs; exit 255", "delegate_to": "web-1"}), [0, 1]),
        (playbook(NOTE | {"delegate_to": "web-1"}, NOTE | NO_ROUTE), [0, 1]),
    ],
    ids=["exit-255", "delegated", "after-a-change"],
)
def test_only_a_machine_for_which_nothing_ran_is_unreachable_and_so_tried_again(fleet, run, text, ran):
    result = run(text, limit=["web-0"])
    assert (states(result), runs(fleet)) == ({"web-0": "Failed"}, ran)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (playbook({"name": "Confirm", "pause": {"prompt": "Go on?"}, "ignore_errors": True}, NOTE), "Confirm"),
        (playbook({"pause": {"seconds": 1}}, {"ansible.builtin.pause": None, "no_log": True}, NOTE), "pause"),
        (playbook(NOTE, vars_prompt=[{"name": "release", "default": "1"}]), "release"),
        (playbook({"debug": {}, "debugger": "always"}, NOTE), "debugger"),
        (playbook({"fail": {}}, NOTE, strategy="debug"), "debugger"),
    ],
    ids=["prompt", "bare-pause", "vars-prompt", "debugger", "debug-strategy"],
)
def test_a_question_ends_the_play_at_once(fleet, run, text, words):
    result = run(text)
    assert "nobody" in result.error, result.output
    assert words in result.error
    assert "Ok" not in states(result).values()
    assert runs(fleet) == [0, 0]


def test_a_pause_of_some_seconds_is_no_question(fleet, run):
    result = run(playbook({"pause": {"seconds": 1, "prompt": "Settling"}}, {"pause": {}, "when": False}, NOTE))
    assert (result.error, runs(fleet)) == (None, [1, 1])


def test_a_command_that_asks_gets_no_answer_and_no_terminal(run):
    result = run(playbook({"raw": "read answer || { echo no answer >&2; exit 1; }"}), limit=["web-0"])
    assert (result.error, states(result)) == (None, {"web-0": "Failed"})
    assert "no answer" in result.hosts["web-0"].message
