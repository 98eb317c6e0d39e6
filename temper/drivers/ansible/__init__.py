"""Runs plays with ansible-runner: in a subprocess of the worker, or in a Kubernetes Job."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from temper.api.node_service import NodeServiceSpec
from temper.api.plays import AnsibleSettings, Play, PlayResult
from temper.api.problems import Problem
from temper.clients.kubernetes import Kube
from temper.drivers.ansible.host_keys import scan_host_keys
from temper.drivers.ansible.inventory import render_inventory
from temper.drivers.ansible.job import JobExecutor
from temper.drivers.ansible.local import LocalExecutor
from temper.state.service_record import Reading

__all__ = ["Executor", "executor_for", "render_inventory", "scan_host_keys"]


class Executor(Protocol):
    async def run(self, play: Play, on_wait: Callable[[Problem], Awaitable[None]]) -> PlayResult:
        """Runs the play, but never beside an earlier attempt at it.

        `on_wait` is told why it has not begun, and then, as `InProgress`, of each task that takes a while.
        If this is cancelled, `local` ends the play before it returns, and `job` leaves it for the next attempt.
        A kind of `Blocked`, or a KubeError, means that there is no result yet: call it again.
        """

    async def read_installed(self, service: NodeServiceSpec) -> Reading:
        """The roles and playbooks that the service takes from where it would run."""

    async def stop(self, namespace: str, play_id: str) -> None:
        """Ends the play if it runs, and removes all that it left. Safe to repeat; `Polling` says that it must be."""


def executor_for(settings: AnsibleSettings, kube: Kube) -> Executor:
    if settings.ansible_executor == "local":
        return LocalExecutor(kube.address, settings.ansible_forks)
    return JobExecutor(kube, settings)
