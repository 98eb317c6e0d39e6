"""Connects from a person's own computer to a place that a namespace's objects name."""

import os
from urllib.parse import urlsplit

from temper.api.fields import SecretKeyRef
from temper.clients.kubeconfig import connect_with
from temper.clients.kubernetes import Kube
from temper.clients.plain_http import LOOPBACK
from temper.clients.secrets import read_value
from temper.rules.machines.classes import VALUE
from temper.rules.network.destinations import Destinations


def destinations_for(kube: Kube) -> Destinations:
    """Loopback is allowed only with TEMPER_ALLOW_LOOPBACK, or if Temper's own cluster is there too, as in a lab."""
    loopback = os.environ.get("TEMPER_ALLOW_LOOPBACK") == "true" or urlsplit(kube.address).hostname in LOOPBACK
    return Destinations(loopback=loopback)


async def other_cluster(kube: Kube, namespace: str, ref: SecretKeyRef) -> Kube:
    return await read_value(kube, namespace, ref, VALUE, lambda saved: connect_with(saved, destinations_for(kube)))
