"""For cloud-init: the same data as its NoCloud source reads it, and as its ConfigDrive source does."""

import inspect
import json
import re

from temper.agent import first_boot, mirror_watch, new_macs
from temper.agent.seed_files import AS_JSON, VENDOR_DATA, next_offset
from temper.api.base import Json
from temper.drivers.firstboot import config_drive
from temper.drivers.firstboot.volume import CONFIG_DRIVE, NOCLOUD, volume_of

NETWORK_FILE = "/etc/cloud/cloud.cfg.d/90-temper-network.cfg"

# A shell runs the quoted lines, and Python skips them. Some systems have no python3, only cloud-init's own Python
# under another name. cloud-init runs the script, so that is the parent's program.
_FIND_PYTHON = '''#!/bin/sh
""":"
for python in "$(command -v python3)" "$(readlink "/proc/$PPID/exe")"; do
    case "${python##*/}" in *python2*) ;; *python*) exec "$python" "$0" ;; esac
done
echo "temper: This system has no Python 3, not even for cloud-init, so Temper's script cannot run." >>/dev/console
exit 1
"""
'''


class CloudInit:
    def render(self, meta: Json, network: Json | None, user_data: bytes, call: dict[str, str]) -> bytes:
        # Each source goes by a label, and older systems see only one on a file system. NoCloud's comes first, because
        # an older agent makes one partition of the whole seed, as does any agent under an MBR that has room for one.
        files = seed_files(meta, network, user_data, call)
        drive = {path: files.pop(path) for path in list(files) if path.startswith(f"{config_drive.FOLDER}/")}
        first = volume_of(files, NOCLOUD)
        return first.ljust(next_offset(first), b"\0") + volume_of(drive, CONFIG_DRIVE)

    def for_new_macs(self, network: Json, first: dict[str, str], wanted: dict[str, str]) -> dict[str, str]:
        # cloud-init reads the seed at each boot, but from then on takes only the interfaces' names from the network.
        # It does run boot hooks. This one takes the place of the first-boot call, which has been made.
        hook = f"#cloud-boothook\n{_FIND_PYTHON}{inspect.getsource(new_macs)}\nmain({first!r}, {wanted!r})\n"
        return {"network-config": as_yaml(network).decode(), VENDOR_DATA: hook}


def seed_files(meta: Json, network: Json | None, user_data: bytes, call: dict[str, str]) -> dict[str, bytes]:
    # Temper's script goes into the vendor data, so that the user data stays untouched.
    script = first_boot_script(call)
    files = {"meta-data": as_yaml(meta), "user-data": user_data, VENDOR_DATA: script.encode()}
    injected = {}
    if network:
        files["network-config"] = as_yaml(network)
        # ConfigDrive's own network_data.json has no bridges, no on-link routes and no names for VLANs. But cloud-init
        # writes injected files, and reads its settings anew, before it sets up the network.
        injected[NETWORK_FILE] = as_yaml({"network": network})
    return files | config_drive.files(meta, user_data, injected) | {AS_JSON: json.dumps(script).encode()}


def first_boot_script(call: dict[str, str]) -> str:
    return f'{_FIND_PYTHON}{inspect.getsource(first_boot)}\n{_for_mirror(call)}main("{first_boot.encode(call)}")\n'


def _for_mirror(call: dict[str, str]) -> str:
    """Lines that leave a service behind, which outlasts the first-boot call."""
    if "mirrorToken" not in call:
        return ""
    settings = {"url": call["url"], "ca": call["ca"], "token": call["mirrorToken"], "install": call["install"]}
    return (
        f"source, watch = {inspect.getsource(mirror_watch)!r}, {{'__name__': 'watch'}}\n"
        f"exec(source, watch)\nwatch['install'](source, {settings!r})\n"
    )


def as_yaml(document: Json) -> bytes:
    """JSON, which leaves no text a way to be read as anything else, but with YAML's escape past U+FFFF.

    cloud-init's parser does not join JSON's surrogate pairs, and its older releases refuse such characters unescaped.
    """

    def escape(found: re.Match[str]) -> str:
        code = ord(found[0])
        return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"

    return re.sub(r"[^ -~]", escape, json.dumps(document, ensure_ascii=False)).encode()
