"""A new board's MACs, from the agent's order to the installed system's files, by way of the real cloud-init."""

import contextlib
import io
import itertools
import json
import os
import re
import shutil

import pycdlib
import pytest
import yaml

from temper.agent import new_macs
from temper.agent.orders import carry_out
from temper.agent.seed_files import AS_JSON, files_in
from temper.agent.stamp import FIRST_BOOT_BYTES, MIB, examine, first_boot_offset
from temper.api.problems import Failed
from temper.api.reports import Order, OrderResult
from temper.drivers.firstboot.cloud_init import CloudInit, seed_files
from temper.drivers.firstboot.ignition import Ignition
from temper.drivers.firstboot.talos import Talos
from temper.lab.rack.system import read_file
from temper.rules.network.new_board import macs_of, require_rewritten
from tests import cloud_init
from tests.unit.agent.test_agent import Machine, PowerCut
from tests.unit.network.test_renderers import LAYOUTS

OLD = LAYOUTS["vlan-on-bond"]
NEW = json.loads(json.dumps(OLD).replace("00:00:5e:00:53:1", "00:00:5e:00:53:a"))
USER_DATA = b"#cloud-config\nruncmd: [anything]\n"
GIVEN = {"instance-id": "one", "local-hostname": "web", "public-keys": []}, OLD, USER_DATA, {"token": "t"}
SEED = CloudInit().render(*GIVEN)
FILES = CloudInit().for_new_macs(NEW, macs_of(OLD), macs_of(NEW))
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
    return {name: content.decode() for name, content in files_in(seed).items()}


def test_the_agent_changes_only_the_ordered_files_wherever_the_power_fails(disk):
    before = seed_on(disk)
    for lasts in itertools.count():
        with contextlib.suppress(PowerCut):
            result = order(Installed(disk, lasts), FILES)
            break
        assert seed_on(disk)["user-data"] == USER_DATA.decode()
    assert lasts > 3
    assert (result["error"], result["rewritten"]) == (None, list(FILES))
    changed = FILES | {AS_JSON: json.dumps(FILES["vendor-data"])}
    assert seed_on(disk) == before | {name: text.ljust(len(before[name]), "\n") for name, text in changed.items()}
    content, start = disk.read_bytes(), first_boot_offset(12 * MIB)
    assert content[:start] + content[start + len(SEED) :] == b"x" * (12 * MIB - len(SEED))


def test_the_iso_9660_seed_of_an_earlier_install_is_rewritten_too(disk):
    iso, image, files = pycdlib.PyCdlib(), io.BytesIO(), seed_files(*GIVEN)
    iso.new(vol_ident="CIDATA", joliet=3, rock_ridge="1.09")
    for number, name in enumerate(NAMES):
        iso.add_fp(io.BytesIO(files[name]), len(files[name]), f"/FILE{number}.;1", name, f"/{name}")
    iso.write_fp(image)
    Machine(disk).write(first_boot_offset(12 * MIB), image.getvalue())
    assert order(Installed(disk), FILES)["error"] is None
    seed = Machine(disk).read(first_boot_offset(12 * MIB), FIRST_BOOT_BYTES)
    for name in NAMES:
        assert read_file(seed, rr_path=f"/{name}").strip() == FILES.get(name, files[name].decode()).encode().strip()


def test_talos_is_given_the_new_macs_and_ignition_is_not_expected_to_take_any(disk):
    Machine(disk).write(first_boot_offset(12 * MIB), Talos().render(*GIVEN))
    assert order(Installed(disk), Talos().for_new_macs(NEW, macs_of(OLD), macs_of(NEW)))["error"] is None
    assert macs_of(yaml.safe_load(seed_on(disk)["network-config"])) == macs_of(NEW)

    result = OrderResult.model_validate(order(Installed(disk), Ignition().for_new_macs(NEW, {}, {})))
    given = Order(id="o", action="AddBootEntry", disk="/dev/sda", expect="", install="i")
    require_rewritten(given, result, "Ignition")
    with pytest.raises(Failed):
        require_rewritten(given, result, "Talos")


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


@pytest.mark.parametrize(("suite", "source"), list(zip(cloud_init.SUITES, ["NoCloud", "ConfigDrive"], strict=True)))
def test_cloud_init_takes_the_new_macs_once_keeps_an_edit_and_sees_no_new_instance(
    suite, source, disk, tmp_path, monkeypatch
):
    root, rendered = tmp_path / "root", tmp_path / "root/etc/netplan/50-cloud-init.yaml"
    (root / "bin").mkdir(parents=True)
    (root / "bin/readlink").symlink_to(shutil.which("readlink"))
    (root / "bin/netplan").write_text(f'#!/bin/sh\n[ "$1" = apply ] && echo "$1" >> {root}/netplan.log\n')
    (root / "bin/netplan").chmod(0o755)
    cloud_init.run(suite, "")  # fetches it, while apt-get can still be found
    monkeypatch.setenv("PATH", f"{root}/bin")  # which has no python3

    def boot(files):
        confined = {}
        for name, text in files.items():
            changed = re.sub(r'(root: Path = Path\(\\?")/', rf"\g<1>{root}", text).replace("os.sync()", "pass")
            assert ("#cloud-boothook" in text) == (str(root) in changed)
            confined[name] = changed.encode()
        which = cloud_init.boot(suite, source, root, confined)["boot"]
        return which, macs_of(yaml.safe_load(rendered.read_text())["network"])

    installed = seed_on(disk)
    assert boot(installed) == ("first", macs_of(OLD))
    rendered.write_text(rendered.read_text() + "# an edit\n")
    order(Installed(disk), FILES)
    changed = seed_on(disk)
    assert boot(changed | {name: installed[name] for name in ("vendor-data", AS_JSON)}) == ("later", macs_of(OLD))
    assert boot(changed) == boot(changed) == ("later", macs_of(NEW))
    assert rendered.read_text().endswith("# an edit\n")
    assert (root / "netplan.log").read_text() == "apply\n"
