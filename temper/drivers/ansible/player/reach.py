"""Which machines a playbook's plays were meant for, and which they came to. Ansible's recap tells neither."""

from __future__ import annotations

import dataclasses
import functools
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .protocol import INVENTORY, OUTSIDERS

_MAKING_GROUPS = ("group_by", "add_host")


@dataclasses.dataclass
class _Play:
    pattern: str
    had_hosts: bool = True
    came_to: set[str] = dataclasses.field(default_factory=set)
    last_task: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def may_have_been_ended(self) -> bool:
        """An event does not say which kind of `meta` a task is."""
        source = Path(self.last_task.get("task_path", "").rpartition(":")[0])
        return action_of(self.last_task) == "meta" and source.is_file() and b"end_play" in source.read_bytes()


def action_of(task: dict[str, Any]) -> str:
    return str(task.get("task_action", "")).rpartition(".")[2]


def matcher(folder: Path, environment: dict[str, str]) -> Callable[[str], set[str]]:
    """Asks Ansible which of the namespace's machines a pattern matches, whatever the limit."""

    @functools.cache
    def matching(pattern: str) -> set[str]:
        command = ["ansible", "--list-hosts", "-i", INVENTORY, "-i", OUTSIDERS, "--", pattern]
        done = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        return set(done.stdout.partition("):")[2].split())

    return matching


class Reach:
    def __init__(self, limit: list[str], outsiders: list[str], matching: Callable[[str], set[str]]) -> None:
        self._limit = set(limit)
        self._outsiders = set(outsiders)
        self._matching = matching
        self._plays: dict[str, _Play] = {}
        self._makes_groups = False

    def note(self, kind: str, data: dict[str, Any]) -> None:
        if "play_uuid" not in data:
            return
        # Each `serial` batch starts the play again, with a number added to its id.
        play = self._plays.setdefault(data["play_uuid"].partition("_")[0], _Play(data["play_pattern"]))
        if kind == "playbook_on_no_hosts_matched":
            play.had_hosts = False
        elif kind == "playbook_on_task_start":
            play.last_task = data
            self._makes_groups |= action_of(data) in _MAKING_GROUPS
        elif kind.startswith("runner_") and "host" in data:
            play.came_to.add(data["host"])

    def mismatch(self) -> str | None:
        """A play may be for another batch. It may be for another set too, unless all plays are."""
        if self._makes_groups:  # another batch may fill a group that this one left empty
            return None
        idle = [play.pattern for play in self._plays.values() if not play.had_hosts]
        wrong = [pattern for pattern in idle if not self._matching(pattern)]
        if len(idle) == len(self._plays) and all(self._matching(pattern) <= self._outsiders for pattern in idle):
            wrong = wrong or idle
        remedy = "Write `hosts: all`, or the name of the set or of a member."
        return f"The play with `hosts: {wrong[0]}` matches no machine of the inventory. {remedy}" if wrong else None

    def cut_short(self) -> set[str]:
        """`meta: end_play` lets one machine decide for all others, even for the `serial` batches after its own."""
        missed: set[str] = set()
        for play in self._plays.values():
            if self._limit - play.came_to and play.may_have_been_ended:
                meant = self._matching(play.pattern) & self._limit
                missed |= meant - play.came_to if len(meant) > 1 else set()
        return missed

    def left_out(self) -> set[str]:
        """The machines for which the playbook had no task."""
        return self._limit.difference(*(play.came_to for play in self._plays.values()))
