"""The first-boot partition: a cloud-init NoCloud seed."""

import asyncio
import inspect
import io
import json
import re

import pycdlib

from temper.agent import first_boot
from temper.api.base import ZONE, Json
from temper.api.host import Host
from temper.clients.kubernetes import Kube
from temper.clients.secrets import read_value
from temper.clients.tokens import Signer
from temper.rules.cluster_api.machines import metal3_meta_data
from temper.rules.machines import classes
from temper.rules.machines.meta_data import added_meta_data
from temper.rules.network.network_config import to_be_checked
from temper.state.record import Install, MachineFacts


async def seed_for(
    kube: Kube, signer: Signer, machine: MachineFacts, host: Host, install: Install, call: dict[str, str]
) -> bytes:
    """`call` is what the installed system needs for its first-boot call."""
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
    files = seed_files(meta_data(signer, machine, host, install, keys), machine.network, user_data, call)
    return await asyncio.to_thread(seed_image, files)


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


def seed_files(meta: Json, network: Json | None, user_data: bytes, call: dict[str, str]) -> dict[str, bytes]:
    files = {
        "meta-data": _as_yaml(meta),
        "user-data": user_data,
        # Vendor data runs beside the user's own, which so stays untouched.
        "vendor-data": first_boot.script(inspect.getsource(first_boot), call).encode(),
    }
    if network:
        files["network-config"] = _as_yaml(network)
    return files


def _as_yaml(document: Json) -> bytes:
    """JSON, which leaves no text a way to be read as anything else, but with YAML's escape past U+FFFF.

    cloud-init's parser does not join JSON's surrogate pairs, and its older releases refuse such characters unescaped.
    """

    def escape(found: re.Match[str]) -> str:
        code = ord(found[0])
        return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"

    return re.sub(r"[^ -~]", escape, json.dumps(document, ensure_ascii=False)).encode()


def seed_image(files: dict[str, bytes]) -> bytes:
    iso = pycdlib.PyCdlib()
    iso.new(vol_ident="CIDATA", joliet=3, rock_ridge="1.09")
    for number, (name, content) in enumerate(files.items()):
        iso.add_fp(io.BytesIO(content), len(content), f"/FILE{number}.;1", rr_name=name, joliet_path=f"/{name}")
    image = io.BytesIO()
    iso.write_fp(image)
    return image.getvalue()
