"""A server that boots by BIOS, and an image that does not."""

import hashlib

from tests.lab.machines.test_provision import INSTALLED
from tests.unit.images.test_image_cache import NOISE, ok, origin


def test_a_bios_server_is_installed_once_its_host_says_so_and_never_gets_an_image_for_uefi_alone(world):
    host = world.add_host()
    world.lab.fault(host, "bios-only")
    blank = world.disk_digest(host)
    world.add_class()
    machine = world.add_machine()
    held = world.until("Host", host, state="Held", reason="WrongBootMode", says="in Legacy mode")
    assert (held["status"]["hardware"]["architecture"], world.disk_digest(host)) == ("amd64", blank)
    assert world.get("MachineClass", "lab")["status"]["bootsOn"] == ["amd64/UEFI", "amd64/Legacy"]

    world.patch("Host", host, {"spec": {"boot": {"mode": "Legacy"}}})
    world.until_running(machine)
    assert world.account(host) == INSTALLED
    assert world.get("Host", host)["status"]["hardware"]["architecture"] == "amd64"  # though it has registered anew

    with origin(lambda _: ok(NOISE)) as url:
        for_uefi = {"url": f"{url}/uefi.raw", "checksum": f"sha256:{hashlib.sha256(NOISE).hexdigest()}"}
        world.patch("MachineClass", "lab", {"spec": {"image": for_uefi}})
        cannot = "unable to boot the image (amd64/Legacy, not amd64/UEFI)"
        world.until("MetalMachine", world.add_machine("other"), reason="NoHostFits", says=cannot)
        world.command("reprovision", machine)
        world.until("MetalMachine", machine, reason="ImageCannotBoot", says=cannot)
        assert world.account(host) == INSTALLED

        world.patch("MachineClass", "lab", {"spec": {"hardware": {"architecture": "arm64"}}})
        world.until("MachineClass", "lab", reason="ImageUnsupported", says="boots only on amd64/UEFI")


def test_a_reinstall_leaves_the_system_running_on_a_dell_that_is_set_to_the_other_mode(world):
    host, machine = world.running_machine()
    world.lab.fault(host, "dell-no-boot-mode")
    world.patch("Host", host, {"spec": {"boot": {"mode": "Legacy"}}})
    world.command("reprovision", machine)
    world.until("MetalMachine", machine, reason="WrongBootMode", says="is set to boot in UEFI mode")
    assert world.account(host) == INSTALLED
