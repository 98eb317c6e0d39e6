"""Connects from a person's own computer to a cluster that a namespace's Secret names."""

import os
from urllib.parse import urlsplit

from temper.api.fields import SecretKeyRef
from temper.clients.kubeconfig import connect_with
from temper.clients.kubernetes import LOOPBACK, Kube
from temper.clients.secrets import read_value
from temper.rules.machines.classes import VALUE
from temper.rules.network.destinations import Destinations


async def other_cluster(kube: Kube, namespace: str, ref: SecretKeyRef) -> Kube:
    """Loopback is allowed only with TEMPER_ALLOW_LOOPBACK, or if Temper's own cluster is there too, as in a lab."""
    loopback = os.environ.get("TEMPER_ALLOW_LOOPBACK") == "true" or urlsplit(kube.address).hostname in LOOPBACK
    destinations = Destinations(loopback=loopback)
    return await read_value(kube, namespace, ref, VALUE, lambda saved: connect_with(saved, destinations))
