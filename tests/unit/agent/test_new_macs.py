"""A new board's MACs, from the agent's order to the installed system's files, by way of the real cloud-init."""

import contextlib
import itertools
import json
import os
import sys
from pathlib import Path

import pytest
import yaml

from temper.agent import new_macs
from temper.agent.orders import carry_out
from temper.agent.stamp import FIRST_BOOT_BYTES, MIB, examine, first_boot_offset
from temper.drivers.firstboot.nocloud import NoCloud
from temper.lab.rack.system import read_file
from temper.rules.network.new_board import macs_of
from tests import cloud_init
from tests.unit.agent.test_agent import Machine, PowerCut
from tests.unit.network.test_renderers import LAYOUTS

OLD = LAYOUTS["vlan-on-bond"]
NEW = json.loads(json.dumps(OLD).replace("00:00:5e:00:53:1", "00:00:5e:00:53:a"))
USER_DATA = b"#cloud-config\nruncmd: [anything]\n"
SEED = NoCloud().render({"instance-id": "one", "local-hostname": "web"}, OLD, USER_DATA, {"token": "t"})
FILES = NoCloud().for_new_macs(NEW, macs_of(OLD), macs_of(NEW))
NAMES = ("meta-data", "user-data", "vendor-data", "network-config")


class Installed(Machine):
    def run(self, *command, stdin=""):
        efi = {"node": f"{self.path}1", "start": 2048, "size": 1, "type": "C12A7328-F81F-11D2-BA4B-00A0C93EC93B"}
        return json.dumps({"partitiontable": {"sectorsize": 512, "partitions": [efi]}})

    def write(self, offset, data):
        for at in range(0, len(data), 2048):  # the power may fail amid a write
            super().write(offset + at, data[at : at + 2048])


@pytest.fixture
def disk(tmp_path):
    (tmp_path / "disk").write_bytes((b"x" * first_boot_offset(12 * MIB) + SEED).ljust(12 * MIB, b"x"))
    return tmp_path / "disk"


def order(machine, files):
    wanted = {"id": "o", "action": "AddBootEntry", "disk": machine.path, "seedFiles": files}
    return carry_out(machine, None, wanted | {"expect": examine(machine)["fingerprint"]})


def seed_on(disk):
    seed = Machine(disk).read(first_boot_offset(12 * MIB), FIRST_BOOT_BYTES)
    return {name: read_file(seed, rr_path=f"/{name}").decode() for name in NAMES}


def test_the_agent_changes_only_the_ordered_files_wherever_the_power_fails(disk):
    before = seed_on(disk)
    for lasts in itertools.count():
        with contextlib.suppress(PowerCut):
            result = order(Installed(disk, lasts), FILES)
            break
        assert seed_on(disk)["user-data"] == USER_DATA.decode()
    assert lasts > 3
    assert (result["error"], result["rewritten"]) == (None, list(FILES))
    assert seed_on(disk) == before | {name: text.ljust(len(before[name]), "\n") for name, text in FILES.items()}
    content, start = disk.read_bytes(), first_boot_offset(12 * MIB)
    assert content[:start] + content[start + len(SEED) :] == b"x" * (12 * MIB - len(SEED))


@pytest.mark.parametrize("more", [{"vendor-data": "x" * len(SEED)}, {"unknown": "x"}])
def test_nothing_is_written_unless_every_file_fits(disk, more):
    before = disk.read_bytes()
    assert "no room" in order(Installed(disk), FILES | more)["error"]
    assert disk.read_bytes() == before


@pytest.mark.parametrize("lasts", range(4))
def test_two_macs_are_exchanged_once_wherever_the_power_fails(tmp_path, monkeypatch, lasts):
    first = macs_of(OLD)
    left, right = first.values()
    file = tmp_path / "etc/network/interfaces"
    for path in (file, tmp_path / new_macs.STATE):
        path.parent.mkdir(parents=True)
    file.write_bytes(f"# \xe9dited\n{left.upper()} {right}".encode("latin-1"))
    syncs = itertools.count()

    def sync():
        if next(syncs) == lasts:
            raise PowerCut

    monkeypatch.setattr(os, "sync", sync)
    for _ in range(3):
        with contextlib.suppress(PowerCut):
            new_macs.rewrite(first, {"left": right, "right": left}, tmp_path)
    assert file.read_bytes() == f"# \xe9dited\n{right} {left}".encode("latin-1")

    new_macs.rewrite(first, macs_of(NEW), tmp_path)  # and then another board
    assert file.read_bytes().split()[-2:] == [mac.encode() for mac in macs_of(NEW).values()]


# The calls of `cloud-init init --local` and of `cloud-init init`, on a system that lies in a folder.
BOOT = """
import shutil, sys
from cloudinit import dmi, net, sources, stages, util
from cloudinit.distros import networking
from cloudinit.net import netplan, network_state
from cloudinit.distros.debian import Distro
from cloudinit.settings import PER_ALWAYS, PER_INSTANCE

root = sys.argv[1]
paths = {"cloud_dir": root + "/var/lib/cloud", "run_dir": root + "/run"}
config = {"datasource_list": ["NoCloud"], "system_info": {"distro": "debian", "paths": paths}}
stages.fetch_base_config = lambda *_, **__: util.get_builtin_cfg() | config
util.find_devs_with = lambda *_, **__: ["/dev/seed"]
util.mount_cb = lambda _, read, data: read(root + "/seed", data)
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
    init.apply_network_config(bring_up=False)
init.update()
ran, _ = init.cloudify().run("consume_data", init.consume_data, args=[PER_INSTANCE], freq=PER_INSTANCE)
if not ran:
    init.consume_data(PER_ALWAYS)
print("first" if ran else "later")
"""


@pytest.mark.parametrize("suite", cloud_init.SUITES)
def test_cloud_init_takes_the_new_macs_once_keeps_an_edit_and_sees_no_new_instance(suite, disk, tmp_path, monkeypatch):
    root, rendered = tmp_path / "root", tmp_path / "root/etc/netplan/50-cloud-init.yaml"
    for folder in ("seed", "bin"):
        (root / folder).mkdir(parents=True)
    (root / "bin/netplan").write_text(f'#!/bin/sh\n[ "$1" = apply ] && echo "$1" >> {root}/netplan.log\n')
    (root / "bin/netplan").chmod(0o755)
    cloud_init.run(suite, "")  # fetches it, while apt-get can still be found
    monkeypatch.setenv("PATH", f"{root}/bin:{Path(sys.executable).parent}")

    def boot(files):
        for name, text in files.items():
            confined = text.replace('Path("/")', f'Path("{root}")').replace("os.sync()", "pass")
            assert ("#cloud-boothook" in text) == (str(root) in confined)
            (root / "seed" / name).write_text(confined)
        return cloud_init.run(suite, BOOT, str(root)).strip(), macs_of(yaml.safe_load(rendered.read_text())["network"])

    installed = seed_on(disk)
    assert boot(installed) == ("first", macs_of(OLD))
    rendered.write_text(rendered.read_text() + "# an edit\n")
    order(Installed(disk), FILES)
    changed = seed_on(disk)
    assert boot(changed | {"vendor-data": installed["vendor-data"]}) == ("later", macs_of(OLD))
    assert boot(changed) == boot(changed) == ("later", macs_of(NEW))
    assert rendered.read_text().endswith("# an edit\n")
    assert (root / "netplan.log").read_text() == "apply\n"
