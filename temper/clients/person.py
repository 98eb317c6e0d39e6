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
    """Loopback is open only to a person who says so, or who has Temper's own cluster there, as with a lab."""
    loopback = os.environ.get("TEMPER_ALLOW_LOOPBACK") == "true" or urlsplit(kube.address).hostname in LOOPBACK
    destinations = Destinations(loopback=loopback)
    return await read_value(kube, namespace, ref, VALUE, lambda saved: connect_with(saved, destinations))
