"""Firmware files for HostProfiles, and RAID volumes that are there before Temper."""

import base64
import hashlib
import time
from urllib.parse import urlsplit

import requests

from tests.invariants.observations import AskedElsewhere


def firmware(world, component, version):
    """Publishes it beside the lab's image, and returns its entry for a profile."""
    name, content = f"{world.namespace}-{component}-{version}.bin", f"component: {component}\nversion: {version}\n"
    if not (file := world.lab.folder / f"images/{name}").exists():
        file.write_text(content)
    url = f"http://{world.lab.folder.address('rack')}/images/{name}"
    checksum = f"sha256:{hashlib.sha256(content.encode()).hexdigest()}"
    return {"component": component, "version": version, "url": url, "checksum": checksum}


def make_volume(world, host, level, *drives):
    """As a person would, at the BMC."""
    world.told.append(AskedElsewhere(time.time(), "volume", host))
    storage = f"{world.server(host)['bmc']}/Storage/RAID"
    links = [{"@odata.id": f"{urlsplit(storage).path}/Drives/{number}"} for number in drives]
    login = world.get("Secret", f"{host}-bmc")["data"]  # its password may have been rotated
    requests.post(
        f"{storage}/Volumes",
        json={"RAIDType": level, "Links": {"Drives": links}},
        auth=tuple(base64.b64decode(login[key]).decode() for key in ("username", "password")),
        verify=str(world.lab.folder / "pki/ca.crt"),
        timeout=30,
    ).raise_for_status()
