"""What the installed system makes of md's files in sysfs."""

import json
import subprocess
import sys

import pytest

from temper.agent import md, mirror_watch
from temper.drivers.firstboot.cloud_init import first_boot_script
from tests.unit.agent.test_agent import INSTALL

BOTH = {"sda": "in_sync", "nvme0n1": "in_sync"}


def add_array(root, name, array, members):
    link = root / f"dev/disk/by-id/md-uuid-{array.bytes.hex(':', 4)}"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(f"../../{name}")
    for disk, state in members.items():
        (member := root / f"sys/block/{name}/md/dev-{disk}1").mkdir(parents=True)
        (member / "block").symlink_to(root / f"sys/devices/block/{disk}/{disk}1")
        (member / "state").write_text(f"{state}\n")


@pytest.mark.parametrize(
    ("members", "seen"),
    [
        (BOTH, ("Whole", ["nvme0n1", "sda"])),
        ({"sda": "in_sync"}, ("Degraded", ["sda"])),
        (BOTH | {"sda": "faulty"}, ("Degraded", ["nvme0n1"])),
        (BOTH | {"sda": "spare"}, ("Rebuilding", ["nvme0n1"])),
    ],
)
def test_the_worst_of_the_install_s_arrays_counts_and_no_other_array(tmp_path, members, seen):
    add_array(tmp_path, "md127", md.array_id(INSTALL, 1), BOTH)
    add_array(tmp_path, "md126", md.array_id(INSTALL, 2), members)
    add_array(tmp_path, "md0", md.array_id("0" * 32, 2), {"sdc": "in_sync"})
    assert mirror_watch.look(INSTALL, tmp_path) == seen


def test_a_root_that_is_on_no_array_is_not_whole(tmp_path):
    assert mirror_watch.look(INSTALL, tmp_path) == ("Degraded", [])


def test_only_the_first_boot_of_a_mirror_installs_the_service(tmp_path):
    call = {"url": "https://gateway.test", "ca": "", "token": "first"}
    assert "temper-mirror" not in first_boot_script(call)
    script = first_boot_script(call | {"mirrorToken": "lasting", "install": INSTALL}).rpartition("\nmain(")[0]
    script = script.replace("/var/lib/temper-mirror", f"{tmp_path}/home").replace("/etc/systemd/system", str(tmp_path))
    subprocess.run([sys.executable, "-"], input=script, text=True, check=True, env={"PATH": str(tmp_path)})
    assert json.loads((tmp_path / "home/settings.json").read_text()) == call | {"token": "lasting", "install": INSTALL}
    assert (tmp_path / "home").stat().st_mode & 0o077 == 0
    assert f"ExecStart={sys.executable} {tmp_path}/home/watch.py" in (tmp_path / "temper-mirror.service").read_text()
