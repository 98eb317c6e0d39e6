"""cloud-init's NoCloud format: an ISO 9660 file system with the label CIDATA."""

import inspect
import io
import json
import re

import pycdlib

from temper.agent import first_boot, new_macs
from temper.api.base import Json


class NoCloud:
    def render(self, meta: Json, network: Json | None, user_data: bytes, call: dict[str, str]) -> bytes:
        return _as_iso(seed_files(meta, network, user_data, call))

    def for_new_macs(self, network: Json, first: dict[str, str], wanted: dict[str, str]) -> dict[str, str]:
        # cloud-init reads the seed at each boot, but from then on takes only the interfaces' names from the network.
        # It does run boot hooks. This one takes the place of the first-boot call, which has been made.
        hook = f"#cloud-boothook\n#!/usr/bin/env python3\n{inspect.getsource(new_macs)}\nmain({first!r}, {wanted!r})\n"
        return {"network-config": _as_yaml(network).decode(), "vendor-data": hook}


def seed_files(meta: Json, network: Json | None, user_data: bytes, call: dict[str, str]) -> dict[str, bytes]:
    files = {
        "meta-data": _as_yaml(meta),
        "user-data": user_data,
        # Temper's script goes into the vendor data, so that the user data stays untouched.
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


def _as_iso(files: dict[str, bytes]) -> bytes:
    iso = pycdlib.PyCdlib()
    iso.new(vol_ident="CIDATA", joliet=3, rock_ridge="1.09")
    for number, (name, content) in enumerate(files.items()):
        iso.add_fp(io.BytesIO(content), len(content), f"/FILE{number}.;1", rr_name=name, joliet_path=f"/{name}")
    image = io.BytesIO()
    iso.write_fp(image)
    return image.getvalue()
