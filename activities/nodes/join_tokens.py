"""The bootstrap token with which one install joins its cluster. It is derived, so only that cluster stores it."""

import base64
import contextlib
from collections.abc import AsyncIterator
from datetime import datetime, timedelta

from activities.nodes.clusters import unless_out_of_reach, workload_cluster
from activities.operations.guard import ClaimedServer
from temper.api.base import GROUP, Metadata, now
from temper.api.core import Secret
from temper.api.problems import Polling, Reason, Transient
from temper.clients.kubernetes import Conflict, Kube, KubeError
from temper.clients.tokens import join_token_id
from temper.state.install import InstallState

NAMESPACE = "kube-system"
INSTALL = f"{GROUP}/install"
# Beyond joinTimeout, because a Failed machine may still come up, and nothing renews its token.
GRACE = timedelta(days=1)
RENEW_AFTER = timedelta(hours=1)


class BootstrapToken(Secret):
    type: str = "bootstrap.kubernetes.io/token"


async def keep_join_token(server: ClaimedServer) -> None:
    """Creates or renews it. Only for the site's queue, whose workers have the key that the gateway has."""
    if not _may_have_token(server):
        return
    expiry = now() + timedelta(seconds=server.job.timeout) + GRACE
    async with _cluster(server) as cluster:
        token = await cluster.get(BootstrapToken, NAMESPACE, _name(server))
        if token is None:
            await cluster.create(_new_token(server, expiry))
        elif not _is_own(server, token):
            message = f"The class's cluster has a Secret {NAMESPACE}/{token.name} that is not this install's token."
            raise Polling(Reason.SECRET_INVALID, message, "Delete that Secret, or this machine.")
        elif not _lasts_until(token, expiry - RENEW_AFTER):
            await cluster.patch(token, {"data": _encoded({"expiration": _timestamp(expiry)})})


async def revoke_join_token(server: ClaimedServer) -> None:
    if not _may_have_token(server):
        return
    with unless_out_of_reach(server.machine):
        async with _cluster(server) as cluster:
            token = await cluster.get(BootstrapToken, NAMESPACE, _name(server))
            if token and _is_own(server, token):
                await cluster.delete(token, if_unchanged=False)


def _may_have_token(server: ClaimedServer) -> bool:
    install, kubernetes = server.facts.install, server.class_snapshot.kubernetes
    if install is None or install.adopted or kubernetes is None:
        return False
    return kubernetes.bootstrap_token and install.state not in (InstallState.WRITING, InstallState.RUNNING)


@contextlib.asynccontextmanager
async def _cluster(server: ClaimedServer) -> AsyncIterator[Kube]:
    assert server.class_snapshot.kubernetes
    async with workload_cluster(
        server.scope, server.job.namespace, server.class_snapshot.kubernetes.cluster
    ) as cluster:
        try:
            yield cluster
        except KubeError as error:
            if isinstance(error, Conflict) or error.status is None:
                raise
            # Not in its own words: an admission webhook may quote what it refuses.
            raise Transient(
                Reason.CLUSTER_UNREACHABLE,
                f"The class's cluster answers HTTP {error.status} about the Secret {NAMESPACE}/{_name(server)}.",
                f"For bootstrapToken, let Temper get, create, patch and delete Secrets in {NAMESPACE} there.",
            ) from None


def _name(server: ClaimedServer) -> str:
    return f"bootstrap-token-{join_token_id(server.install.id)}"


def _is_own(server: ClaimedServer, token: BootstrapToken) -> bool:
    return token.metadata.annotations.get(INSTALL) == server.install.id  # ids are short, so two may meet


def _new_token(server: ClaimedServer, expiry: datetime) -> BootstrapToken:
    install = server.install.id
    token = server.scope.gateway.signer.join_token(server.job.namespace, install, server.install.signing_key)
    public, _, secret = token.partition(".")
    server.scope.conceal(secret.encode())
    values = {
        "description": f"Lets Temper's machine {server.job.namespace}/{server.job.name} join.",
        "token-id": public,
        "token-secret": secret,
        "expiration": _timestamp(expiry),
        "usage-bootstrap-authentication": "true",
        "usage-bootstrap-signing": "true",  # kubeadm's discovery checks cluster-info against the token
        "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
    }
    metadata = Metadata(name=_name(server), namespace=NAMESPACE, annotations={INSTALL: install})
    return BootstrapToken(metadata=metadata, data=_encoded(values))


def _lasts_until(token: BootstrapToken, moment: datetime) -> bool:
    return token.value("expiration") >= _timestamp(moment).encode()  # these sort as their times do


def _timestamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _encoded(values: dict[str, str]) -> dict[str, str]:
    return {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
