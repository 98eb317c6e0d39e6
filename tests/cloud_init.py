"""Debian's cloud-init, unpacked into the lab's cache. It is never installed, so it never acts on this computer."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from temper.api.base import digest
from temper.lab import tools
from tests.networks import KERNEL_NAMES

SUITES = ("bookworm", "trixie")
"""They have cloud-init 22.4 and 25.1. The newer one has a schema for network configuration."""
# What cloud-init imports and Temper's own environment lacks.
LIBRARIES = ("configobj", "six", "jsonpatch", "json-pointer", "jsonschema", "pyrsistent")
NETPLAN = ("libnetplan0", "libglib2.0-0", "libpcre2-8-0", "libyaml-0-2")


def _debian_mirror():
    """The Debian mirror that this computer's apt uses, if any."""
    if not shutil.which("apt-get"):
        return None
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    return next((uri for uri in subprocess.check_output(command, text=True).split() if uri.endswith("/debian/")), None)


def _fetch():
    folder = tools.cache_folder() / f"cloud-init-{digest(SUITES, LIBRARIES, NETPLAN)[:8]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            mirror = _debian_mirror()
            if mirror is None and not os.environ.get("CI"):
                pytest.skip("needs Debian's apt-get, to fetch cloud-init")
            with tempfile.TemporaryDirectory(dir=folder.parent) as work:
                _unpack(mirror, Path(work))
                Path(work, "unpacked").rename(folder)
    return folder


def _unpack(mirror, work):
    (work / "lists/partial").mkdir(parents=True)
    (work / "sources.list").write_text("".join(f"deb {mirror} {suite} main\n" for suite in SUITES))
    options = {
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": work / "lists/partial",
        "Dir::State::Lists": work / "lists",
        "Dir::Cache": work,
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
    subprocess.run([*apt, "update"], check=True)
    for suite in SUITES:
        (target := work / "unpacked" / suite).mkdir(parents=True)
        packages = [f"cloud-init/{suite}", *(f"python3-{library}/{SUITES[0]}" for library in LIBRARIES)]
        packages += [f"{package}/{SUITES[0]}" for package in NETPLAN]
        subprocess.run([*apt, "download", *packages], cwd=work, check=True)
        for package in list(work.glob("*.deb")):
            subprocess.run(["dpkg-deb", "--extract", package, target], check=True)
            package.unlink()


def _environment(suite):
    libraries = _fetch() / suite / "usr/lib"
    (native,) = libraries.glob("*-linux-gnu*")
    return os.environ | {"PYTHONPATH": str(libraries / "python3/dist-packages"), "LD_LIBRARY_PATH": str(native)}


@contextlib.contextmanager
def converters(folder):
    """For each suite, a function that renders a network with every renderer. One process serves all its calls."""
    program = Path(__file__).with_name("net_convert.py").read_text()
    command, pipe = [sys.executable, "-c", program, str(folder), json.dumps(KERNEL_NAMES)], subprocess.PIPE

    def convert(process, network):
        print(json.dumps(network), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    with contextlib.ExitStack() as stack:
        started = (
            stack.enter_context(subprocess.Popen(command, env=_environment(suite), stdin=pipe, stdout=pipe, text=True))
            for suite in SUITES
        )
        yield {suite: functools.partial(convert, process) for suite, process in zip(SUITES, started, strict=True)}


def run(suite, program, *arguments):
    """Runs a Python program that can import this suite's `cloudinit`, and returns its output."""
    environment = _environment(suite)
    done = subprocess.run([sys.executable, "-c", program, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


# The calls of `cloud-init init --local` and of `cloud-init init`, on a system that lies in a folder.
_BOOT = """
import json, shutil, sys
from cloudinit import dmi, net, sources, stages, util
from cloudinit.distros import networking
from cloudinit.net import netplan, network_state
from cloudinit.sources import DataSourceConfigDrive
from cloudinit.distros.debian import Distro
from cloudinit.settings import PER_ALWAYS, PER_INSTANCE

root, source = sys.argv[1:]
paths = {"cloud_dir": root + "/var/lib/cloud", "run_dir": root + "/run"}
config = {"datasource_list": [source], "system_info": {"distro": "debian", "paths": paths}}
util.ensure_dir(settings := root + "/etc/cloud/cloud.cfg.d")
stages.fetch_base_config = lambda *_, **__: util.get_builtin_cfg() | util.read_conf_d(settings) | config
inject = DataSourceConfigDrive.write_injected_files
DataSourceConfigDrive.write_injected_files = lambda files: inject({root + path: files[path] for path in files})
DataSourceConfigDrive.find_candidate_devs = lambda **_: ["/dev/seed"]
util.find_devs_with = lambda *_, **__: ["/dev/seed"]
util.mount_cb = lambda _, read, *data, **__: read(root + "/seed", *data)
util.get_cmdline = dmi.read_dmi_data = lambda *_: ""
networking.LinuxNetworking.wait_for_physdevs = networking.LinuxNetworking.apply_network_config_names = lambda *_: None
net.get_interfaces_by_mac = network_state.get_interfaces_by_mac = lambda *_, **__: {}
netplan.Renderer.features = []
netplan.netplan_api_write_yaml_file = lambda *_, **__: False  # it would write to this computer's own /etc
renderer = netplan.Renderer({"netplan_path": root + "/etc/netplan/50-cloud-init.yaml"})
Distro.apply_network_config = lambda _, network, **__: renderer.render_network_state(
    network_state.parse_net_config_data(network), target=root
)
shutil.rmtree(paths["run_dir"], ignore_errors=True)
for existing in ("check", "trust"):
    init = stages.Init(ds_deps=[sources.DEP_FILESYSTEM])
    init.read_cfg()
    util.ensure_dirs([*init._initial_subdirs(), paths["run_dir"]])
    if existing == "check":
        init.purge_cache()
    init.fetch(existing=existing)
    init.instancify()
    if existing == "check":
        network = init._find_networking_config()[0]
    init.apply_network_config(bring_up=False)
init.update()
ran, _ = init.cloudify().run("consume_data", init.consume_data, args=[PER_INSTANCE], freq=PER_INSTANCE)
if not ran:
    init.consume_data(PER_ALWAYS)
name, keys = init.datasource.get_hostname().hostname, init.datasource.get_public_ssh_keys()
print(json.dumps({"boot": "first" if ran else "later", "name": name, "keys": keys, "network": network}))
"""


def boot(suite, source, root, files):
    """Of an image that has only this source, with these files in its seed. Returns what cloud-init made of them."""
    for name, content in files.items():
        (root / "seed" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "seed" / name).write_bytes(content)
    return json.loads(run(suite, _BOOT, str(root), source))


def ds_identify(suite):
    return _fetch() / suite / "usr/lib/cloud-init/ds-identify"
