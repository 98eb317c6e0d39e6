"""Ironic's API, as an operator uses it."""

import contextlib
import http.client
import json
import time
from typing import Any
from urllib.parse import urlsplit

from benchmarks.ironic.settings import SERVICE
from temper.api.base import Json
from temper.lab.folder import Folder
from temper.lab.images import IMAGE
from temper.lab.rack.server import Server

HEADERS = {"X-OpenStack-Ironic-API-Version": "1.87", "Content-Type": "application/json"}
NODES = "data/nodes.json"
LOCKED_TRIES = 600


def url(folder: Folder) -> str:
    return f"http://{folder.address(SERVICE)}"


def node_for(folder: Folder, server: Server) -> Json:
    """Ironic's node for the server, with an extra key `address` for the MAC of its port."""
    bmc = urlsplit(server.bmc_url)
    driver_info = {
        "redfish_address": f"https://{bmc.netloc}",
        "redfish_system_id": bmc.path,
        "redfish_username": server.username,
        "redfish_password": server.password,
        "redfish_verify_ca": str(folder / "pki/ca.crt"),
        "deploy_iso": f"http://{folder.address('rack')}/images/agent.iso",
    }
    node = {"uuid": server.system_id, "name": server.name, "driver": "redfish", "driver_info": driver_info}
    return node | {"address": server.mac}


def instance_info(folder: Folder) -> Json:
    return {
        "image_source": f"http://{folder.address('rack')}/images/{IMAGE}",
        "image_os_hash_algo": "sha256",
        "image_os_hash_value": (folder / "images/SHA256SUMS").read_text().split()[0],
        "image_disk_format": "raw",
        "image_type": "whole-disk",
    }


def call(folder: Folder, method: str, path: str, body: object = None) -> Any:
    for _ in range(LOCKED_TRIES):
        with contextlib.closing(http.client.HTTPConnection(folder.address(SERVICE), timeout=600)) as connection:
            connection.request(method, f"/v1/{path}", None if body is None else json.dumps(body), HEADERS)
            response = connection.getresponse()
            text = response.read().decode()
        if response.status < 300:
            return json.loads(text or "null")
        if response.status != 409:
            break
        time.sleep(0.1)
    raise http.client.HTTPException(f"Ironic answered {method} {path} with {response.status}: {text}")
