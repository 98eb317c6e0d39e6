"""What the Temporal UI shows of a running workflow: its details, and the attributes that find it."""

import textwrap
from dataclasses import dataclass
from datetime import datetime

from temporalio import workflow
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from temper.api.problems import ROUTINE, Problem
from temper.state.search import Attribute, Tags

WIDTH = 64  # a code block does not wrap, and the UI gives it half a window
BRANCHES_SHOWN = 10
DETAILS_BYTES = 16_000  # Temporal takes 20,000


@dataclass(frozen=True)
class Standing:
    step: str | None
    problem: Problem | None
    since: datetime

    @property
    def reason(self) -> str | None:
        return self.problem.reason if self.problem else None

    def __str__(self) -> str:
        problem = self.problem
        rows = {
            "Step": self.step,
            "Waiting": self.reason,
            "Since": f"{self.since:%Y-%m-%d %H:%M:%S} UTC",
            "Cause": problem and problem.message,
            "Next": problem and (problem.remedy or "It goes on by itself."),
        }
        # The UI renders details as Markdown, and problems quote servers. An indented block stays text.
        block = textwrap.TextWrapper(WIDTH, subsequent_indent=" " * 13, break_long_words=False, break_on_hyphens=False)
        return "\n".join(block.fill(f"    {label:9}{text}") for label, text in rows.items() if text)


class Display:
    """A rollout has several branches, each at a step of its own. Every other workflow has one."""

    def __init__(self) -> None:
        self._branches: dict[str, Standing] = {}

    def show(self, step: str | None, problem: Problem | None, branch: str = "") -> None:
        standing, before = Standing(step, problem, workflow.now()), self._branches.get(branch)
        if before and (before.step, before.reason) == (step, standing.reason):
            standing = Standing(step, problem, before.since)
        self._branches[branch] = standing
        self._refresh()

    def clear(self, branch: str = "") -> None:
        self._branches.pop(branch, None)
        self._refresh()

    def _refresh(self) -> None:
        worst_first = sorted(
            self._branches.values(), key=lambda standing: standing.reason is None or standing.reason in ROUTINE
        )
        details = "\n\n".join(map(str, worst_first[:BRANCHES_SHOWN]))
        workflow.set_current_details(details.encode()[:DETAILS_BYTES].decode(errors="ignore"))
        step, reason = (worst_first[0].step, worst_first[0].reason) if worst_first else (None, None)
        tag({Attribute.STEP: step, Attribute.WAITING: reason})


def tag(tags: Tags) -> None:
    """Each change is a write to Temporal's index, so only news is sent."""
    present = workflow.info().typed_search_attributes
    keys = {SearchAttributeKey.for_keyword(name.value): value for name, value in tags.items()}
    news = [
        key.value_unset() if value is None else key.value_set(value)
        for key, value in keys.items()
        if present.get(key) != value
    ]
    if news:
        workflow.upsert_search_attributes(news)


def inherited() -> TypedSearchAttributes:
    """For a child or the next run: what this run is about, but not how far it has come."""
    passing = (Attribute.STEP, Attribute.WAITING)
    return TypedSearchAttributes(
        [
            SearchAttributePair(pair.key, pair.value)
            for pair in workflow.info().typed_search_attributes
            if pair.key.name in list(Attribute) and pair.key.name not in passing
        ]
    )
