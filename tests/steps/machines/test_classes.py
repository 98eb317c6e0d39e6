"""What the check of a class finds wrong with its image."""

import hashlib


def test_a_url_is_checked_even_if_its_content_is_cached_and_no_host_matches(world, origin):
    digest = hashlib.sha256(world.image.read_bytes()).hexdigest()
    world.add_class()
    world.until("MachineClass", "lab", specValid=True)
    world.add_class("moved", image={"url": f"{origin}/gone.raw", "checksum": f"sha256:{digest}"})
    world.until("MachineClass", "moved", specValid=False, says="HTTP 404")

    image = world.manifest("MachineClass", "lab")["spec"]["image"]
    world.add_class("moved", image=image | {"url": f"{origin}/unlisted.raw"})
    status = world.until("MachineClass", "moved", reason="ImageUnreachable", says="unlisted.raw: HTTP 404")["status"]
    assert "does not list unlisted.raw" in status["failureMessage"]

    world.delete("MachineClass", "moved")
    world.until_gone("Record", "class.moved")
    world.until_converged()


def test_a_format_that_cannot_be_installed_is_named(world, origin, tmp_path):
    (tmp_path / "disk.img").write_bytes(content := b"KDMV" + bytes(100))
    world.add_class(image={"url": f"{origin}/disk.img", "checksum": f"sha256:{hashlib.sha256(content).hexdigest()}"})
    world.until("MachineClass", "lab", specValid=False, says="is a VMDK file")
