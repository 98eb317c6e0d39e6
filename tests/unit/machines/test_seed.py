"""The seed, as blkid, mtools, ds-identify and each of cloud-init's two sources find it."""

import json
import os
import random
import shutil
import subprocess

import pytest

from temper.agent.seed_files import extents, files_in
from temper.drivers.firstboot.cloud_init import CloudInit, seed_files
from temper.drivers.firstboot.talos import Talos
from temper.drivers.firstboot.volume import NOCLOUD, volume_of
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
def partitions(tmp_path):
    seed = CloudInit().render(META, NETWORK, b"", {}).ljust(2**23, b"x")
    for offset, size in extents(seed):
        (tmp_path / f"partition-{offset}").write_bytes(seed[offset : offset + size])
    return sorted(map(str, tmp_path.glob("partition-*")))


@pytest.mark.parametrize("size", [0, 1, 4096, 4097, 2**20])
def test_mtools_and_the_agent_read_every_file_back(tmp_path, size):
    files = seed_files(META, NETWORK, random.Random(size).randbytes(size), {}) | {"thirteen-long": b"x"}
    (tmp_path / "partition").write_bytes(volume := volume_of(files, NOCLOUD))
    (out := tmp_path / "out").mkdir()
    subprocess.run(["mcopy", "-s", "-i", tmp_path / "partition", "::*", out], check=True)
    assert {str(file.relative_to(out)): file.read_bytes() for file in out.rglob("*") if file.is_file()} == files
    assert files_in(volume) == files


def test_blkid_finds_each_sources_partition_by_what_that_asks(partitions):
    def having(token):
        command = [BLKID, "-c", os.devnull, f"-t{token}", "-odevice", *partitions]
        return subprocess.run(command, capture_output=True, text=True).stdout.split()

    # NoCloud's comes first, since an older agent makes only one partition.
    assert [having("LABEL=cidata"), having("LABEL=config-2")] == [[partition] for partition in partitions]
    assert having("TYPE=vfat") == having("BLOCK_SIZE=4096") == partitions


@pytest.mark.parametrize("size", [0, 2**20])
def test_each_partition_has_only_its_own_sources_files(size):
    seed = CloudInit().render(META, NETWORK, user_data := b"#" * size, {})
    nocloud, config_drive = (files_in(seed[offset : offset + length]) for offset, length in extents(seed))
    assert set(nocloud) == {"meta-data", "user-data", "vendor-data", "network-config"}
    assert all(path.startswith("openstack/") for path in config_drive)
    assert nocloud | config_drive == files_in(seed) == seed_files(META, NETWORK, user_data, {})


@pytest.mark.parametrize("suite", cloud_init.SUITES)
@pytest.mark.parametrize("found", ["NoCloud, ConfigDrive", "NoCloud", "ConfigDrive"])
def test_ds_identify_finds_whichever_source_the_image_has(partitions, tmp_path, suite, found):
    root = tmp_path / "root"
    files = {
        "etc/cloud/cloud.cfg": f"datasource_list: [ OVF, {found}, None ]\n",
        "proc/cmdline": "ro\n",
        # As that of RHEL 8, or of any util-linux before 2.33, it does not know the label in a FAT's boot sector.
        "bin/blkid": f'#!/bin/sh\n{BLKID} "$@" {" ".join(partitions)} | grep -v LABEL_FATBOOT\n',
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
def test_talos_finds_noclouds_label_and_a_network_that_it_can_read(tmp_path, network):
    (seed := tmp_path / "partition").write_bytes(volume := Talos().render(META, network, b"config", {}))
    assert subprocess.check_output([BLKID, "-p", "-sLABEL", "-ovalue", seed]) == b"cidata\n"
    read = json.loads(files_in(volume)["network-config"])
    intervals = [bond["parameters"]["mii-monitor-interval"] for bond in read.get("bonds", {}).values()]
    assert (read["version"], intervals) == (2, [100] if network else [])
