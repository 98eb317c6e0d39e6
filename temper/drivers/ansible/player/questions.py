"""Notices when Ansible asks a person something. It has a terminal, so it waits there, and does not guess an answer."""

from __future__ import annotations

import re
from typing import Any

DEBUGGER = re.compile(r"\(debug\)> \Z")
"""Its prompt is part of no event, so it is answered with `quit`."""
_PROMPT_OF_PAUSE = re.compile(r"\[.*\]\r?\n")
_NOBODY = "and nobody is there to answer"


class Questions:
    def __init__(self) -> None:
        self.asked: str | None = None
        self._pause_is_timed = False

    def note(self, kind: str, data: dict[str, Any], text: str) -> None:
        if kind == "playbook_on_task_start":
            self._pause_is_timed = False
        elif kind == "playbook_on_vars_prompt":
            self.asked = f"The playbook asks for {data['varname']}, {_NOBODY}. Use the set's vars, not vars_prompt."
        elif kind == "verbose" and data.get("task_action", "").rpartition(".")[2] == "pause":
            self._pause_is_timed |= text.startswith("Pausing for")
            if _PROMPT_OF_PAUSE.match(text) and not self._pause_is_timed:
                remedy = "Give the pause its seconds, or use the rollout's pauseAfterBatch."
                self.asked = f"The task {data['task']} waits for a person, {_NOBODY}. {remedy}"
        elif kind == "verbose" and "(debug)> " in text:
            self.asked = f"Ansible's debugger started, {_NOBODY}. Remove `debugger` and `strategy: debug`."
