"""The way to the cluster that a class's Nodes are in."""

import contextlib
import functools
from collections.abc import AsyncIterator, Iterator

from activities.runtime.definition import Scope
from temper.api.machine import MetalMachine
from temper.api.machine_class import Cluster
from temper.api.problems import Blocked, Reason, Transient, Waiting
from temper.clients.kubeconfig import connect_with
from temper.clients.kubernetes import Conflict, Kube, KubeError
from temper.clients.secrets import read_value
from temper.rules.machines.classes import VALUE
from temper.rules.network.destinations import Denied
from temper.rules.nodes.drain import is_denial

OUT_OF_REACH = (
    Reason.SECRET_INVALID,
    Reason.CLUSTER_UNREACHABLE,
    Reason.LOCAL_CLUSTER_FORBIDDEN,
    Reason.ADDRESS_DENIED,
)


@contextlib.asynccontextmanager
async def workload_cluster(scope: Scope, namespace: str, cluster: Cluster) -> AsyncIterator[Kube]:
    ref = cluster.kubeconfig_secret
    if ref is None:
        if not (scope.settings.allow_local_cluster and scope.settings.trusts(namespace)):
            raise Waiting(
                Reason.LOCAL_CLUSTER_FORBIDDEN,
                f"This Temper does not allow `cluster: {{local: true}}` in the namespace {namespace}.",
                "Give a kubeconfigSecret, or see the workers' --allow-local-cluster and --trusted-namespaces.",
            )
        yield scope.kube
        return
    connect = functools.partial(connect_with, destinations=scope.settings.destinations())
    async with await read_value(scope.kube, namespace, ref, VALUE, connect) as kube:
        try:
            yield kube
        except Conflict:
            raise
        except Denied as denied:
            raise Denied(f"the server of the kubeconfig in Secret {ref.name}", denied.why) from None
        except KubeError as error:
            # Its own words would name the server and the user, and those come from the Secret.
            cause = f"answers HTTP {error.status}" if error.status else "cannot be reached"
            cause += f": {error}" if is_denial(str(error)) else ""
            raise Transient(
                Reason.CLUSTER_UNREACHABLE,
                f"The cluster of the kubeconfig in Secret {ref.name} {cause}.",
                "Check that cluster, and that the kubeconfig has the rights that the manual lists. "
                "If it is gone for good, a deletion with --force does without it.",
            ) from None


@contextlib.contextmanager
def unless_cluster_is_gone() -> Iterator[None]:
    try:
        yield
    except Waiting as waiting:
        if waiting.problem.reason != Reason.SECRET_MISSING:
            raise


@contextlib.contextmanager
def unless_out_of_reach(machine: MetalMachine) -> Iterator[None]:
    """For tidying up after the power-off. A forced deletion needs no cluster, and then leaves its Node behind."""
    try:
        with unless_cluster_is_gone():
            yield
    except Blocked as blocked:
        if not (machine.forced and blocked.problem.reason in OUT_OF_REACH):
            raise
