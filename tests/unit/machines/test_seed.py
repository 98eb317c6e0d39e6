"""The seed, as blkid, mtools, ds-identify and each of cloud-init's two sources find it."""

import json
import os
import random
import shutil
import subprocess

import pytest

from temper.agent.seed_files import files_in
from temper.drivers.firstboot.cloud_init import CloudInit, seed_files
from temper.drivers.firstboot.talos import Talos
from temper.drivers.firstboot.volume import volume_of
from tests import cloud_init
from tests.unit.network.test_renderers import LAYOUTS

BLKID = shutil.which("blkid", path=f"{os.defpath}:/usr/sbin:/sbin")
NETWORK = LAYOUTS["vlan-on-bond"]
META = {
    "instance-id": "install",
    "local-hostname": "web",
    "public-keys": ["ssh-ed25519 AAAA one", "ssh-ed25519 BBBB two"],
    "addresses": {"nodes": ["192.0.2.5"]},
    "uuid": "host",
    "metal3-name": "r1",
    "rack": "é🔥",
}
KEYS = [key.replace("-", "_") for key in META]


@pytest.fixture
def seed(tmp_path):
    (tmp_path / "partition").write_bytes(CloudInit().render(META, NETWORK, b"", {}).ljust(2**23, b"x"))
    return tmp_path / "partition"


@pytest.mark.parametrize("size", [0, 1, 4096, 4097, 2**20])
def test_mtools_and_the_agent_read_every_file_back(tmp_path, size):
    files = seed_files(META, NETWORK, random.Random(size).randbytes(size), {}) | {"thirteen-long": b"x"}
    (tmp_path / "partition").write_bytes(volume := volume_of(files))
    (out := tmp_path / "out").mkdir()
    subprocess.run(["mcopy", "-s", "-i", tmp_path / "partition", "::*", out], check=True)
    assert {str(file.relative_to(out)): file.read_bytes() for file in out.rglob("*") if file.is_file()} == files
    assert files_in(volume) == files


@pytest.mark.parametrize("token", ["LABEL=config-2", "LABEL_FATBOOT=cidata", "TYPE=vfat", "BLOCK_SIZE=4096"])
def test_blkid_finds_it_by_what_each_source_asks(seed, token):
    found = subprocess.check_output([BLKID, "-c", os.devnull, f"-t{token}", "-odevice", seed], text=True)
    assert found.split() == [str(seed)]


@pytest.mark.parametrize("suite", cloud_init.SUITES)
@pytest.mark.parametrize("found", ["NoCloud, ConfigDrive", "NoCloud", "ConfigDrive"])
def test_ds_identify_finds_whichever_source_the_image_has(seed, tmp_path, suite, found):
    root = tmp_path / "root"
    files = {
        "etc/cloud/cloud.cfg": f"datasource_list: [ OVF, {found}, None ]\n",
        "proc/cmdline": "ro\n",
        "bin/blkid": f'#!/bin/sh\nexec {BLKID} "$@" {seed}\n',
        "bin/systemd-detect-virt": "#!/bin/sh\necho none; exit 1\n",
        "run/cloud-init/ds-identify.log": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    (root / "sys/class/dmi/id").mkdir(parents=True)
    environment = {"PATH_ROOT": str(root), "PATH": f"{root}/bin:{os.defpath}"}
    subprocess.run(["sh", cloud_init.ds_identify(suite)], env=environment, check=True)
    assert (root / "run/cloud-init/cloud.cfg").read_text().strip() == f"datasource_list: [ {found}, None ]"


@pytest.mark.parametrize("suite", cloud_init.SUITES)
@pytest.mark.parametrize("source", ["NoCloud", "ConfigDrive"])
def test_each_source_gives_the_same_name_keys_network_template_values_and_vendor_data(tmp_path, suite, source):
    values = ", ".join(f"ds.meta_data.{key}" for key in KEYS)
    template = f"## template: jinja\n#!/bin/sh\n{{{{ [{values}] | tojson }}}}\n"
    awkward = dict.fromkeys(["files", "meta", "network_config", "random_seed", "hostname"], "x")
    files = seed_files(META | awkward, NETWORK, template.encode(), {})
    seen = cloud_init.boot(suite, source, tmp_path, files)
    assert seen == {"boot": "first", "name": "web", "keys": META["public-keys"], "network": NETWORK}
    scripts = tmp_path / "var/lib/cloud/instance/scripts"
    assert json.loads((scripts / "part-001").read_text().splitlines()[1]) == list(META.values())
    assert (scripts / "vendor/part-001").read_bytes() == files["vendor-data"]


@pytest.mark.parametrize("network", [None, NETWORK])
def test_talos_finds_noclouds_label_and_a_network_that_it_can_read(seed, network):
    seed.write_bytes(volume := Talos().render(META, network, b"config", {}))
    assert subprocess.check_output([BLKID, "-p", "-sLABEL", "-ovalue", seed]) == b"cidata\n"
    read = json.loads(files_in(volume)["network-config"])
    intervals = [bond["parameters"]["mii-monitor-interval"] for bond in read.get("bonds", {}).values()]
    assert (read["version"], intervals) == (2, [100] if network else [])
