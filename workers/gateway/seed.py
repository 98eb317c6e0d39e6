"""Gathers what goes into a machine's first-boot partition, the seed."""

import asyncio

from temper.api.base import ZONE, Json
from temper.api.host import Host
from temper.clients.kubernetes import Kube
from temper.clients.secrets import read_value
from temper.clients.tokens import Signer
from temper.drivers.firstboot import first_boot_format
from temper.rules.cluster_api.machines import metal3_meta_data
from temper.rules.machines import classes
from temper.rules.machines.meta_data import added_meta_data
from temper.rules.network.network_config import to_be_checked
from temper.state.install import Install, System
from temper.state.record import MachineFacts


async def seed_for(
    kube: Kube, signer: Signer, machine: MachineFacts, host: Host, install: Install, call: dict[str, str]
) -> tuple[System, bytes]:
    """What will read it, and the seed. `call` is what the installed system needs for its first-boot call."""
    assert machine.class_snapshot
    class_snapshot, keys, user_data = machine.class_snapshot, [], b""
    if class_snapshot.ssh_key_secret:
        keys = await read_value(
            kube, host.namespace, class_snapshot.ssh_key_secret, classes.SSH_KEYS, classes.public_keys
        )
    if class_snapshot.user_data_secret:
        user_data = await read_value(
            kube, host.namespace, class_snapshot.user_data_secret, classes.VALUE, classes.user_data
        )
    call = call | {"addresses": " ".join(machine.leased)} | to_be_checked(machine.network or {})
    meta = meta_data(signer, machine, host, install, keys)
    system = classes.system_of(user_data)
    return system, await asyncio.to_thread(first_boot_format(system).render, meta, machine.network, user_data, call)


def meta_data(signer: Signer, machine: MachineFacts, host: Host, install: Install, ssh_keys: list[str]) -> Json:
    assert machine.class_snapshot
    kubernetes = machine.class_snapshot.kubernetes
    own: Json = {
        "instance-id": install.id,
        "local-hostname": machine.name,
        "public-keys": ssh_keys,
        "name": machine.name,
        "provider_id": machine.provider_id,
        "zone": host.metadata.labels.get(ZONE, ""),
        "addresses": {
            network: [address for address, on in machine.leased.items() if on == network]
            for network in machine.leased.values()
        },
        "kubernetes_node": kubernetes is not None,
    }
    if kubernetes and kubernetes.bootstrap_token:
        own["bootstrap_token"] = signer.join_token(host.namespace, install.id, install.signing_key)
    return metal3_meta_data(machine, host) | added_meta_data(machine.class_snapshot, machine, host) | own
