"""A mirrored root, on disks with 4096-byte sectors."""

from temper.lab.images import MIRRORABLE
from tests.lab.hosts.scenes import is_blank
from tests.lab.world import condition
from tests.support import eventually


def test_a_mirror_runs_on_either_half_says_so_and_is_erased_as_far_as_it_is_there(world):
    host = world.add_host()
    world.lab.fault(host, "large-sectors")
    world.patch("Host", host, {"spec": {"rootDisk": {"serial": None, "model": "Lab disk"}}})
    world.add_class(rootMirror=True)
    world.until("MachineClass", "lab", reason="ImageUnsupported", says="no known file system in partition 2")
    image = world.get("MachineClass", "lab")["spec"]["image"]
    world.add_class(rootMirror=True, image=image | {"url": image["url"].replace(world.image.name, MIRRORABLE)})
    machine = world.add_machine()

    def until_mirror(reason):
        eventually(lambda: condition(world.get("MetalMachine", machine), "RootMirrored")["reason"] == reason)

    until_mirror("MirrorWhole")
    assert world.account(host) == ("On", 2, 1, 0)

    world.lab.fault(host, "disk-0-pulled")
    until_mirror("MirrorDegraded")
    assert "whole only on LAB" in world.ask("why", machine).stdout
    world.command("reboot", machine)
    world.until_done(machine, "Reboot")

    world.delete("MetalMachine", machine)
    world.until("Host", host, state="Held", reason="NotErased", says="D0, is gone")
    assert is_blank(world, host, disks=[1])
    assert world.account(host) == ("Off", 4, 1, 1)
