"""In which stages, waves and batches a rollout takes its machines."""

import itertools
from collections.abc import Iterator

from temper.api.fields import share_of
from temper.api.node_rollout import NodeRolloutSpec
from temper.rules.fleet.budget import Budget
from temper.rules.fleet.members import Member
from temper.rules.fleet.rollout_targets import (
    SetView,
    is_taken,
    is_to_be_reimaged,
)
from temper.state.fleet_record import (
    Batch,
    ServicePrint,
)

ALL_SETS = "*"
WIDEST_DISRUPTION = 50
"""So that one wave fits one run of the workflow."""


def batches_by_target(
    spec: NodeRolloutSpec, views: list[SetView], able: dict[str, list[Member]]
) -> Iterator[tuple[list[Batch], list[str]]]:
    """Yields the batches and the service names of each stage of each target (a set, or all sets).

    A service for all sets is a stage of its own, between what each set lists before it and after it.
    """
    shared = list(
        dict.fromkeys(
            service.name for view in views for service in view.revision.fingerprint.services if service.all_node_sets
        )
    )
    for view in views:
        services = view.revision.fingerprint.services
        stages: dict[int, list[ServicePrint]] = {}
        if spec.disruption == "None":
            stage = 0
            for service in services:
                if service.all_node_sets:
                    stage = max(stage, 2 * shared.index(service.name) + 2)
                else:
                    stages.setdefault(stage, []).append(service)
        else:
            stages[0] = services  # a machine is disturbed once, and must be whole before it comes back
        for stage, listed in stages.items():
            yield (
                list(_batches_of(spec, view, stage, listed, able[view.node_set.name])),
                [service.name for service in listed],
            )
    for index, name in enumerate(shared):
        members = [member for view in views if view.revision.service(name) for member in able[view.node_set.name]]
        yield list(_by_site(members, stage=2 * index + 1, target=ALL_SETS, wave=0)), [name]


def _batches_of(
    spec: NodeRolloutSpec, view: SetView, stage: int, services: list[ServicePrint], members: list[Member]
) -> Iterator[Batch]:
    due = [member for member in members if is_taken(spec, view, services, member)]
    place = {"stage": stage, "target": view.node_set.name}
    for wave, together in enumerate(_waves(spec, view.budget, due)):
        if spec.disruption == "None":
            yield from _by_site(together, wave=wave, **place)
        else:  # each on its own, so that none holds a slot while another waits for one
            for member in together:
                spared = spec.disruption == "Reimage" and not is_to_be_reimaged(spec, view, member)
                yield from _by_site([member], wave=wave, disruptive=True, only_drained=spared or None, **place)


def _waves(spec: NodeRolloutSpec, budget: Budget, members: list[Member]) -> Iterator[list[Member]]:
    asked = [share_of(amount, len(members)) for amount in spec.batches] or [len(members)]
    sizes = itertools.chain(asked, itertools.repeat(asked[-1]))
    disruptive = spec.disruption != "None"
    keys, widest = (budget.topology_keys, min(budget.limit, WIDEST_DISRUPTION)) if disruptive else ([], len(members))
    by_domain = sorted(members, key=lambda member: member.domain(*keys))
    for _, domain in itertools.groupby(by_domain, key=lambda member: member.domain(*keys)):
        left = list(domain)
        while left:
            size = min(next(sizes), widest)
            yield left[:size]
            left = left[size:]


def _by_site(members: list[Member], **fields: object) -> Iterator[Batch]:
    for site in dict.fromkeys(member.site for member in members):
        yield Batch.model_validate(
            {"site": site, "machines": [member.name for member in members if member.site == site], **fields}
        )
