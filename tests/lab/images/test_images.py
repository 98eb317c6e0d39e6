"""An image's way from its origin to a disk ends in a finished install or a clear reason, whatever breaks."""

import random
from contextlib import contextmanager

import psutil

from temper.lab.parts import parts_of
from tests.small_disk import leave_free, small_disk
from tests.support import eventually
from tests.unit.images.test_image_cache import MIB, image_of, ok
from tests.unit.images.test_image_cache import origin as answering

INSTALLED = ("On", 2, 1, 0)


def lab_image(world):
    return (world.lab.folder / "images/lab.raw").read_bytes()


def read(disk, start, end):
    with disk.open("rb") as opened:
        opened.seek(start)
        return opened.read(end - start)


@contextmanager
def gateway_caching_in(lab, folder):
    usual = lab.folder / "data/gateway"
    lab.stop("gateway", kill=True, wipe=True)
    usual.symlink_to(folder)
    try:
        lab.start("gateway")
        yield
    finally:
        lab.stop("gateway", kill=True)
        usual.unlink()


def test_a_download_that_is_cut_short_or_fills_the_disk_touches_no_server_and_heals(world, tmp_path):
    host, raw = world.add_host(), lab_image(world)
    answers = [(200, raw[:4096], {"Content-Length": len(raw)})]
    with (
        answering(lambda _: answers[-1]) as url,
        small_disk(tmp_path / "small", 64) as disk,
        gateway_caching_in(world.lab, disk),
    ):
        ballast = leave_free(disk, 1)
        world.add_class(image=image_of(url, raw).to_json())
        machine = world.add_machine()
        world.until_warned("MachineClass", "lab", "ImageUnreachable", "cut short")
        world.until_warned("MetalMachine", machine, "ClassInvalid", "cut short")

        answers.append(ok(raw))
        world.until_warned("MachineClass", "lab", "CacheFull", "No space left on device")
        world.until_warned("MetalMachine", machine, "ClassInvalid", "Make room")
        assert world.account(host) == ("Off", 0, 0, 0)

        ballast.unlink()
        world.until_running(machine)
    assert world.account(host) == INSTALLED


def test_half_an_image_is_not_called_installed_and_a_restart_or_a_power_cut_is_made_good(world, origin, tmp_path):
    # Far more than sockets hold, so that the gateway is still sending when the disks hang.
    (tmp_path / "large.raw").write_bytes(raw := lab_image(world) + random.Random(0).randbytes(80 * MIB))
    world.add_class(image=image_of(f"{origin}/large.raw", raw).to_json())
    steady, cut = hosts = world.add_hosts(2)
    disks, machines = {host: world.disk(host) for host in hosts}, []
    for host, disk in disks.items():
        machines.append(world.add_machine(host, host=host))
        eventually(lambda disk=disk: read(disk, 5 * MIB, 6 * MIB) == raw[5 * MIB : 6 * MIB], every=0.02)
        world.lab.fault(host, "disk-hangs")

    gateway = psutil.Process(parts_of(world.lab.folder)["gateway"].processes[0].find().pid)
    assert sum(file.path.endswith("/stream") for file in gateway.open_files()) == 2
    world.lab.stop("gateway", kill=True, wipe=True)
    world.lab.power(cut, "off")
    for host, machine in zip(hosts, machines, strict=True):
        world.until("MetalMachine", machine, phase="Provisioning", reason="GatewayUnreachable")
        assert world.get("Record", f"host.{host}")["spec"]["install"]["state"] == "Writing"
        assert read(disks[host], 0, MIB) == bytes(MIB)  # no partition table, so nothing to boot
        world.lab.fault(host, "disk-hangs", clear=True)

    world.lab.start("gateway")
    for machine in machines:
        world.until_running(machine)
    assert (world.account(steady), world.account(cut)) == (INSTALLED, ("On", 3, 1, 0))
    for disk in disks.values():
        assert read(disk, 16 * MIB, len(raw)) == raw[16 * MIB :]
