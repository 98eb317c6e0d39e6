"""Puts a new board's MACs in place of the old ones, in the installed system's network files.

This file becomes a boot hook in the vendor data, so it stands alone, and runs under a Python as old as 3.6.
It must fit where the first-boot call was.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

FILES = (
    "etc/cloud/cloud.cfg.d/*temper-network.cfg",
    "etc/netplan/*.yaml",
    "etc/network/interfaces",
    "etc/network/interfaces.d/*",
    "etc/NetworkManager/system-connections/*",
    "etc/sysconfig/network*/ifcfg-*",
    "etc/systemd/network/**/*",
    "etc/udev/rules.d/*net*.rules",
)
STATE = "var/lib/cloud/instance/temper-macs.json"
WITHOUT_NETPLAN = (
    "udevadm control --reload",
    "udevadm trigger --action=add --subsystem-match=net",
    "udevadm settle",
    # Not `restart`, which would start a service that this system does not use. ifupdown's has failed by now.
    "systemctl --no-block try-restart systemd-networkd.service",
    "systemctl --no-block try-restart NetworkManager.service",
    "ifup --all --force",
)


def main(first: "dict[str, str]", wanted: "dict[str, str]", root: Path = Path("/")) -> None:
    """Both have a MAC for each interface: that of the install, and that of this board."""
    if rewrite(first, wanted, root):
        for command in ("netplan apply",) if shutil.which("netplan") else WITHOUT_NETPLAN:
            if shutil.which(command.split()[0]):
                subprocess.call(command.split())


def rewrite(first: "dict[str, str]", wanted: "dict[str, str]", root: Path) -> bool:
    """Returns whether it changed a file, which it does once for each board."""
    path = root / STATE
    state = json.loads(path.read_text()) if path.exists() else {"macs": first, "due": {}}
    new = {old: wanted[name] for name, old in state["macs"].items() if old != wanted[name]}
    if not (new or state["due"]):
        return False
    due = state["due"]
    for file in (file for pattern in FILES for file in root.glob(pattern) if file.is_file()):
        before = due.get(str(file), file.read_bytes().decode("latin-1"))
        after = re.sub(r"(?i)(?:[0-9a-f]{2}:){5}[0-9a-f]{2}", lambda mac: new.get(mac[0].lower(), mac[0]), before)
        if after != before:
            due[str(file)] = after
    # The new texts are kept first. Replacing twice after a power cut would undo an exchange of two MACs.
    _keep(path, {"macs": wanted, "due": due})
    for name, text in due.items():
        Path(name).write_bytes(text.encode("latin-1"))
    _keep(path, {"macs": wanted, "due": {}})
    return bool(due)


def _keep(path: Path, state: object) -> None:
    draft = path.with_suffix(".new")
    draft.touch(0o600)  # a network's files may hold passwords
    draft.write_text(json.dumps(state))
    os.sync()
    draft.replace(path)
    os.sync()
