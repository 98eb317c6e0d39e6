"""The first-boot call. This file becomes the installed system's vendor data, so it stands alone.

It runs under the image's own Python, which cloud-init needs anyway, and that may be as old as 3.6.
"""

import base64
import http.client
import json
import ssl
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit


def script(source: str, settings: "dict[str, str]") -> str:
    encoded = base64.b64encode(json.dumps(settings).encode()).decode()
    return f'#!/usr/bin/env python3\n{source}\nmain("{encoded}")\n'


def decode(encoded: str) -> "dict[str, str]":
    return dict(json.loads(base64.b64decode(encoded)))


def call(settings: "dict[str, str]", facts: "dict[str, object]") -> bool:
    """Returns whether the gateway has given its final answer."""
    url = urlsplit(settings["url"])
    tls = ssl.create_default_context(cadata=settings["ca"] or None)
    connection = http.client.HTTPSConnection(url.netloc, timeout=30, context=tls)
    try:
        headers = {"Authorization": "Bearer " + settings["token"]}
        connection.request("POST", url.path + "/v1/first-boot", json.dumps(facts), headers)
        return connection.getresponse().status < 429
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def facts() -> "dict[str, object]":
    listing = subprocess.check_output(["ip", "-o", "addr", "show", "scope", "global"]).decode()
    return {
        "bootId": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
        "machineId": Path("/etc/machine-id").read_text().strip(),
        "systemUuid": Path("/sys/class/dmi/id/product_uuid").read_text().strip(),
        "addresses": [line.split()[3].partition("/")[0] for line in listing.splitlines()],
        "sshHostKeys": [key.read_text().strip() for key in sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub"))],
    }


def main(encoded: str) -> None:
    while not call(decode(encoded), facts()):
        time.sleep(2)
