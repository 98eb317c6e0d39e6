"""Decides when a task is worth naming, since each naming costs a write to the API server."""

from __future__ import annotations

AFTER_SECONDS = 2
EVERY_SECONDS = 3


class Ticker:
    def __init__(self) -> None:
        self._task, self._began = "", 0.0
        self._told, self._told_at = "", float("-inf")

    def news(self, task: str, now: float) -> str | None:
        """The task to name; "" if the one last named is over and the present one is young; None if nothing is due."""
        if task != self._task:
            self._task, self._began = task, now
        if task == self._told or now < self._told_at + EVERY_SECONDS:
            return None
        news = task if now >= self._began + AFTER_SECONDS else ""
        if news == self._told:
            return None
        # Taking a name back does not delay the next one.
        self._told, self._told_at = news, now if news else self._told_at
        return news
