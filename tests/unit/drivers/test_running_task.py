"""A play names the task that takes a while, but not often, and goes on if nobody hears it."""

import asyncio

from temper.api.problems import Reason
from temper.drivers.ansible.local import LocalExecutor
from temper.drivers.ansible.player.ticker import Ticker
from tests.plays import play_of, playbook, running_fleet, states


def test_a_long_task_is_named_without_its_secret_and_a_failure_to_report_it_fails_nothing(tmp_path):
    tasks, told = playbook({"name": "Use hunter2", "raw": "until test -e go; do sleep 0.1; done"}), []

    async def on_wait(problem):
        told.append((problem.reason, problem.message))
        (fleet.homes[0] / "go").touch()
        raise OSError

    with running_fleet(tmp_path, 1) as fleet:
        play = play_of([fleet.host(0)], tasks, secrets=["hunter2"])
        assert states(asyncio.run(LocalExecutor("tasks", 5).run(play, on_wait))) == {"web-0": "Ok"}
    assert told[0] == (Reason.IN_PROGRESS, 'Task "Use ***".')


def test_quick_tasks_are_not_named_and_a_name_does_not_outstay_its_task():
    ticker = Ticker()
    news = {second: ticker.news(task, second) for second, task in enumerate("abcccdefggg")}
    assert {second: name for second, name in news.items() if name is not None} == {4: "c", 7: "", 10: "g"}
