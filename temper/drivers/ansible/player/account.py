"""Makes a play's result out of ansible-runner's events."""

from __future__ import annotations

import base64
from collections import Counter
from datetime import datetime
from typing import Any

from .protocol import INVENTORY, LAST_PLAY, Order, last_bytes
from .questions import Questions
from .reach import Reach, action_of
from .redaction import Redactor
from .ssh import NOT_CONNECTED, Contacts

_ENDS = ("runner_on_ok", "runner_on_skipped", "runner_on_failed", "runner_on_unreachable")
_MAX_TASK = 200
_PROBES = ("ping", "setup", "gather_facts")
_COMMANDS = ("raw", "shell", "command", "script")
_BEGUN = "The connection failed, or a command exited with 255, after work had begun."
_NEVER_BACK = "SSH could not connect, and the playbook went on without the machine."
_STOPPED = "The playbook stopped at another machine's failure."
_ENDED = "`meta: end_play` ended a play before any task had come to this machine. `end_host` ends it for just one."


class Account:
    def __init__(self, order: Order, reach: Reach, contacts: Contacts) -> None:
        self._order = order
        self._reach = reach
        self._contacts = contacts
        self._questions = Questions()
        self._redact = Redactor(order.secrets, base64.b64decode(order.files[INVENTORY]).decode())
        self._output = ""
        self._error = ""
        self._stats: dict[str, Any] | None = None
        self._reached_the_end = False
        self._through: set[str] = set()
        self._changed: Counter[str] = Counter()
        self._busy: dict[str, str] = {}
        self._faults: dict[str, dict[str, str]] = {}
        self._last_failed: set[str] = set()
        self._sent: set[str] = set()
        self._gaps: dict[str, dict[str, str]] = {}
        self._due_back: dict[str, float] = {}

    @property
    def question(self) -> str | None:
        return self._questions.asked and self._redact(self._questions.asked)

    @property
    def task(self) -> str:
        """The one that has been running longest, if any. It is not yet redacted."""
        return next(iter(self._busy.values()), "")

    def in_brief(self, task: str) -> str:
        return " ".join(self._redact(task).split())[:_MAX_TASK]

    def note(self, event: dict[str, Any]) -> str:
        """Returns what may be shown of it."""
        kind, data = event.get("event", ""), event.get("event_data") or {}
        if data.get("play") == LAST_PLAY:
            self._note_roll_call(kind, data)
            return ""
        self._reach.note(kind, data)
        self._questions.note(kind, data, event.get("stdout") or "")
        text = self._redact(event.get("stdout") or "")
        if kind == "playbook_on_stats":
            self._stats = data
        elif kind == "runner_on_start":
            self._busy[data["host"]] = data.get("task", "")
        elif kind in _ENDS:
            self._note_end(kind, data)
        elif kind == "error" or text.startswith(("[ERROR]", "ERROR!")):
            self._error = text
        if text:
            self._output += text + "\n"
            if len(self._output) > 2 * self._order.max_output:
                self._output = self._output[-self._order.max_output :]
        return text

    def _note_roll_call(self, kind: str, data: dict[str, Any]) -> None:
        """The recap looks the same for a host that is through and for one that another's failure has stopped."""
        if kind == "playbook_on_play_start":
            self._reached_the_end = True
            if {"--skip-tags=always", "--skip-tags=tagged"}.intersection(self._order.arguments):
                self._through = set(self._order.limit)  # there is no roll call, but nothing counts as applied either
        elif kind == "runner_on_skipped":
            self._through.add(data["host"])

    def _note_end(self, kind: str, data: dict[str, Any]) -> None:
        host, answer = data["host"], data.get("res") or {}
        self._busy.pop(host, None)
        self._last_failed.discard(host)
        if kind == "runner_on_ok" or data.get("ignore_errors"):
            self._changed[host] += bool(answer.get("changed"))
        elif kind != "runner_on_skipped":
            state = "Failed" if kind == "runner_on_failed" else "Unreachable"
            self._faults[host] = self._fault(state, data.get("task", ""), _message_of(answer))
            self._last_failed.add(host)
        if kind == "runner_on_unreachable":
            self._note_lost_contact(host, data, _message_of(answer))

    def _note_lost_contact(self, host: str, data: dict[str, Any], message: str) -> None:
        """With `ignore_unreachable` the playbook goes on.

        A probe that failed, or a command that cut its own connection as a reboot does, is made good by the machine's
        return. Any other task stays undone.
        """
        sent = NOT_CONNECTED not in message and "no_log" not in message
        if sent:
            self._sent.add(host)
        if action_of(data) in _PROBES or (sent and action_of(data) in _COMMANDS):
            self._due_back[host] = datetime.fromisoformat(data["end"]).timestamp()
        else:
            self._gaps.setdefault(host, self._faults[host])

    def _fault(self, state: str, task: str, message: str) -> dict[str, str]:
        message = message.replace(NOT_CONNECTED, "")
        task, message = (self._redact(text)[: self._order.max_message] for text in (task, message))
        return {"state": state, "task": task, "message": message}

    def result(self, cut_off: str | None) -> dict[str, Any]:
        """`cut_off` says why Ansible was ended, if it was."""
        if self._stats is None:
            failed = self._last_failed - self._busy.keys()
            error = cut_off or self.question or self._error or f"Ansible ended early: {self._output[-500:]}"
            cut_short: set[str] = set()
        else:
            failed = {*self._stats.get("failures", ()), *self._stats.get("dark", ())}
            mismatch = self._redact(self._reach.mismatch() or "") if self._reached_the_end else ""
            error = self._failure_elsewhere(failed) or mismatch
            cut_short = self._reach.cut_short()
        left_out, hosts = self._reach.left_out(), {}
        for host in self._order.limit:
            verdict = self._own_fault(host, host in failed) or self._verdict(host, error, host in cut_short)
            hosts[host] = {"changed": self._changed[host], "left_out": host in left_out, **verdict}
        return {"hosts": hosts, "error": error or None, "output": last_bytes(self._output, self._order.max_output)}

    def _failure_elsewhere(self, failed: set[str]) -> str | None:
        """A failure on a host outside the limit, as in a play on localhost."""
        for host in sorted(failed.difference(self._order.limit) & self._faults.keys()):
            return f"The task {self._faults[host]['task']} failed on {host}: {self._faults[host]['message']}"
        return None if self._reached_the_end or failed else self._error or "Ansible ended the playbook early."

    def _own_fault(self, host: str, failed: bool) -> dict[str, str] | None:
        reached = self._contacts.reached(host)
        if failed:
            fault = self._faults.get(host) or self._fault("Failed", "", self._error)
        elif host in self._gaps:
            fault = self._gaps[host]
        elif max(self._contacts.missed(host), self._due_back.get(host, 0)) > reached and host not in self._busy:
            last = self._faults.get(host, {})
            fault = self._fault("Unreachable", last.get("task", ""), f"{_NEVER_BACK} {last.get('message', '')}")
        else:
            return None
        if fault["state"] == "Unreachable" and (reached or self._has_caused_work(host)):
            # The play is run again for a machine that is Unreachable, which would repeat that work.
            return self._fault("Failed", fault["task"], f"{_BEGUN} {fault['message']}")
        return fault

    def _has_caused_work(self, host: str) -> bool:
        """The work may have been done elsewhere: by `delegate_to`, or in a play on localhost."""
        return bool(host in self._sent or self._changed[host] or self._changed["localhost"])

    def _verdict(self, host: str, error: str, cut_short: bool) -> dict[str, str]:
        if error and host in self._busy:
            return self._fault("Failed", self._busy[host], error)
        if error or host not in self._through:
            return self._fault("NotReached", "", "" if error else _STOPPED)
        return self._fault("NotReached", "", _ENDED) if cut_short else {"state": "Ok"}


def _message_of(answer: dict[str, Any]) -> str:
    items = answer.get("results")
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict) and (item.get("failed") or item.get("unreachable")):
            answer = item
            break
    parts = (answer.get(key) for key in ("censored", "msg", "stderr", "module_stderr", "failed_when_result"))
    return " ".join(str(part) for part in parts if part and part is not True) or "The task failed."
