"""A program for cloud-init's side: it reads a network from each line, and prints what `net-convert` makes of it."""

import argparse
import contextlib
import ctypes
import functools
import io
import json
import sys
from pathlib import Path

from cloudinit import net, util
from cloudinit.cmd.devel import net_convert
from cloudinit.config import schema
from cloudinit.net import netplan, network_state
from jsonschema import Draft7Validator

RENDERERS = {"eni": "debian", "netplan": "ubuntu", "network-manager": "rhel", "networkd": "arch", "sysconfig": "rhel"}


def rendered(folder, network, renderer):
    """The text of each file, by its name. Nothing is written."""
    files = {}
    util.write_file = lambda path, content, *_, **__: files.update({Path(path).name: content})
    given = io.StringIO(json.dumps(network))
    given.name = "the test"
    options = {"kind": "yaml", "directory": folder, "distro": RENDERERS[renderer], "debug": False, "mac": None}
    with contextlib.redirect_stderr(io.StringIO()):
        net_convert.handle_args("net-convert", argparse.Namespace(network_data=given, output_kind=renderer, **options))
    return files


@functools.cache
def validator():
    """Only the newer cloud-init has a schema for this form."""
    kind = getattr(getattr(schema, "SchemaType", None), "NETWORK_CONFIG_V2", None)
    return Draft7Validator(schema.get_schema(kind) if kind else {})


def netplans_refusal(folder, text):
    """netplan's own parser, which also looks for each device that another names."""

    class GError(ctypes.Structure):
        _fields_ = (("domain", ctypes.c_uint32), ("code", ctypes.c_int), ("message", ctypes.c_char_p))

    library = ctypes.CDLL("libnetplan.so.0.0")
    library.netplan_parser_new.restype = library.netplan_state_new.restype = ctypes.c_void_p
    parser, state = ctypes.c_void_p(library.netplan_parser_new()), ctypes.c_void_p(library.netplan_state_new())
    error = ctypes.POINTER(GError)()
    (path := Path(folder, "netplan.yaml")).touch(0o600)
    path.write_text(text)
    if library.netplan_parser_load_yaml(parser, bytes(path), ctypes.byref(error)):
        library.netplan_state_import_parser_results(state, parser, ctypes.byref(error))
    return error.contents.message.decode() if error else None


def main(folder, kernel_names):
    util.chownbyname = lambda *_: None  # this computer need not have networkd's user
    names = {}
    net.get_interfaces = lambda *_, **__: [(name, mac, "e1000", "0") for mac, name in names.items()]
    netplan.netplan_api_write_yaml_file = lambda *_: False  # it would write to this computer's own /etc
    network_state.NetworkStateInterpreter.dump_network_state = lambda _: ""  # for the log, and most of the time
    for line in sys.stdin:
        network = json.loads(line)
        # At boot, cloud-init renames the NICs before it renders.
        renamed = {
            nic["match"]["macaddress"]: nic["set-name"] for nic in network["ethernets"].values() if "set-name" in nic
        }
        names.update(kernel_names | renamed)
        files = {renderer: rendered(folder, network, renderer) for renderer in RENDERERS}
        # cloud-init's schema lacks netplan's key on-link. Where there is netplan, it has that check the network.
        plain = json.loads(line.replace('"on-link": true, ', "").replace(', "on-link": true', ""))
        refusals = [error.message for error in validator().iter_errors({"network": plain})]
        refusals += filter(None, [netplans_refusal(folder, files["netplan"]["50-cloud-init.yaml"])])
        print(json.dumps({"files": files, "refusals": refusals}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
