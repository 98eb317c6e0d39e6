"""For Ignition, which reads a config from ConfigDrive: Temper's own, into which Ignition merges the user's."""

import json
import shlex
from importlib import resources

from temper.api.base import Json
from temper.drivers.firstboot import config_drive, network_manager, networkd
from temper.drivers.firstboot.volume import CONFIG_DRIVE, volume_of
from temper.rules.machines import data_urls
from temper.rules.machines.cloud_init_input import is_zipped

VERSION = "3.1.0"
"""The first in which a merged config may be compressed. That config may be of any version that the system reads."""
USER = "core"
FOLDER = "/etc/temper"
META_DATA, SCRIPT, SETTINGS, CA = (
    f"{FOLDER}/{name}" for name in ("meta-data.json", "first-boot.sh", "first-boot.curl", "gateway-ca.pem")
)
PUBLIC, PRIVATE = 0o644, 0o600

_UNIT = f"""[Unit]
Description=Tell Temper that this install has booted
# The script removes this file once the gateway has answered. Until then it runs at each boot.
ConditionPathExists={SETTINGS}
# Flatcar makes its SSH host keys in the first, and Fedora CoreOS in the second.
Wants=sshd-keygen.service sshd-keygen.target
After=sshd-keygen.service sshd-keygen.target network.target

[Service]
ExecStart=/bin/sh {SCRIPT}
StandardOutput=journal+console
Restart=on-failure
RestartSec=10

[Install]
WantedBy=multi-user.target
"""
# In a virtual machine Flatcar keeps the seed mounted, and by itself would let every user read the user data there.
_PRIVATE_MOUNT = {
    "name": "media-configdrive.mount",
    "dropins": [{"name": "temper.conf", "contents": "[Mount]\nOptions=ro,umask=0077\n"}],
}


class Ignition:
    def render(self, meta: Json, network: Json | None, user_data: bytes, call: dict[str, str]) -> bytes:
        # Afterburn, which comes with Ignition, reads the meta data.
        known = {"uuid": meta["instance-id"], "hostname": meta["local-hostname"], "public_keys": {}}
        files = {config_drive.META_DATA: known, config_drive.USER_DATA: _config(meta, network or {}, user_data, call)}
        return volume_of({path: json.dumps(content).encode() for path, content in files.items()}, CONFIG_DRIVE)

    def for_new_macs(self, network: Json, first: dict[str, str], wanted: dict[str, str]) -> dict[str, str]:
        return {}  # Ignition runs only once


def _config(meta: Json, network: Json, user_data: bytes, call: dict[str, str]) -> Json:
    """Where both have the same file or unit, Ignition lets the merged config win."""
    users = {"source": data_urls.encoded(user_data)} | ({"compression": "gzip"} if is_zipped(user_data) else {})
    # Each system reads the network's files for its own service, and passes over the others.
    public = {"/etc/hostname": f"{meta['local-hostname']}\n", SCRIPT: _script(call)} | networkd.files(network)
    public |= {CA: call["ca"]} if call["ca"] else {}
    private = {META_DATA: json.dumps(meta), SETTINGS: _curl_settings(call)} | network_manager.files(network)
    files = [
        {"path": path, "mode": mode, "overwrite": True, "contents": {"source": data_urls.encoded(text.encode())}}
        for mode, texts in ((PUBLIC, public), (PRIVATE, private))
        for path, text in texts.items()
    ]
    keys = list(dict.fromkeys(meta["public-keys"]))  # Ignition refuses a key that is there twice
    return {
        "ignition": {"version": VERSION, "config": {"merge": [users]}},
        "passwd": {"users": [{"name": USER, "sshAuthorizedKeys": keys}] if keys else []},
        "storage": {"files": files},
        "systemd": {
            "units": [{"name": "temper-first-boot.service", "enabled": True, "contents": _UNIT}, _PRIVATE_MOUNT]
        },
    }


def _script(call: dict[str, str]) -> str:
    variables = "".join(f"{key}={shlex.quote(call[key])}\n" for key in ("url", "addresses", "routers", "mtus"))
    return f"#!/bin/sh\n{variables}{resources.files(__package__).joinpath('first_boot.sh').read_text()}"


def _curl_settings(call: dict[str, str]) -> str:
    settings = {
        "url": f"{call['url']}/v1/first-boot",
        "header": f"Authorization: Bearer {call['token']}",
        "noproxy": "*",
        "max-time": "30",
    }
    if call["ca"]:  # without a folder of its own, curl would also trust the system's CAs
        settings |= {"cacert": CA, "capath": FOLDER}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
    return "\n".join([*lines, "globoff", "silent", "show-error", ""])
