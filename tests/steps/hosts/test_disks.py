"""Disks that an install must not trip over."""

import hashlib

from tests.lab.world import condition


def test_a_second_copy_of_the_image_holds_the_install_until_a_person_gives_it_up(world):
    host = world.add_host()
    with world.disk(host, 1).open("r+b") as disk:
        disk.write(world.image.read_bytes())
    before = [world.disk_digest(host, index) for index in (0, 1)]
    world.decide("take-over", host)  # in advance, so with no word about that disk
    world.add_class()
    machine = world.add_machine()
    assert "D1" in condition(world.until("Host", host, state="Held", reason="DuplicateInstall"))["message"]
    assert [world.disk_digest(host, index) for index in (0, 1)] == before

    world.decide("take-over", host)
    world.until_running(machine)
    with world.disk(host, 1).open("rb") as disk:
        assert b"EFI PART" not in disk.read(2**20)
    assert world.account(host) == ("On", 2, 1, 0)


def test_an_image_larger_than_the_disk_costs_nothing_of_what_was_taken_over(world, origin, tmp_path):
    content = (world.lab.folder / "images/lab.raw").read_bytes().ljust(122 * 2**20, b"\0")
    (tmp_path / "large.raw").write_bytes(content)
    world.add_class(image={"url": f"{origin}/large.raw", "checksum": f"sha256:{hashlib.sha256(content).hexdigest()}"})
    host = world.add_host()
    smaller = world.manifest("Host", host)["spec"]["rootDisk"]["serial"].replace("D0", "D1")  # of 128 MiB
    world.patch("Host", host, {"spec": {"rootDisk": {"serial": smaller}}})
    world.scribble(host, 1)
    before = world.disk_digest(host, 1)
    world.decide("take-over", host)
    machine = world.add_machine()
    world.until("MetalMachine", machine, phase="Failed", reason="WriteFailed", says="Nothing was written")
    world.until_converged()

    world.delete("MetalMachine", machine)
    assert (world.disk_digest(host, 1), world.account(host)) == (before, ("Off", 1, 0, 0))
