"""A class's image: its format, its pin, and what is said of it."""

import base64
import hashlib
import json

from tests.disk_images import MIB, partitioned
from tests.lab.fleet import Fleet
from tests.lab.images.test_class_images import digest_of, empty_the_cache
from tests.lab.images.test_images import INSTALLED, lab_image, read
from tests.lab.world import condition, secret
from tests.support import eventually, needs_qemu_img, to_qcow2
from tests.unit.images.test_image_cache import PACKERS, image_of


@needs_qemu_img
def test_each_format_is_installed_and_new_content_at_its_url_reinstalls_nothing(world, origin, tmp_path):
    def publish(name, content):
        (tmp_path / name).write_bytes(content)
        (tmp_path / f"{name}.sum").write_text(f"{hashlib.sha256(content).hexdigest()}  {name}\n")
        return f"sha256:{hashlib.sha256(content).hexdigest()}"

    raw = lab_image(world)
    forms = {"raw": raw, "qcow2": to_qcow2(raw, tmp_path)}
    digests = {
        f"{form}-{packer}": publish(f"{form}-{packer}", pack(content))
        for form, content in forms.items()
        for packer, pack in PACKERS.items()
        if (packer == "xz") == (form == "qcow2")  # each form and each packer; the cache's own tests have every pair
    }
    assert len(set(digests.values())) == 4
    hosts = dict(zip(digests, world.add_hosts(4), strict=True))
    for name in digests:
        world.add_class(name, image={"url": f"{origin}/{name}", "checksum": f"{origin}/{name}.sum"})
    for machine in [world.add_machine(name, machineClass=name, host=host) for name, host in hosts.items()]:
        world.until_running(machine)

    new = publish("qcow2-xz", raw)
    world.annotate("MachineClass", "qcow2-xz", "look-again", "now")
    eventually(lambda: world.get("Record", "class.qcow2-xz")["spec"]["verdict"]["images"]["default"]["digest"] == new)
    world.until_converged()
    for name, host in hosts.items():
        assert world.get("Record", f"host.{host}")["spec"]["install"]["image"]["digest"] == digests[name]
        assert read(world.disk(host), MIB, 15 * MIB) == raw[MIB : 15 * MIB], name
        assert world.account(host) == INSTALLED


def test_a_class_keeps_its_pin_while_it_can_and_says_that_its_image_has_moved_on(world, origin, tmp_path):
    def publish(mark):
        (tmp_path / "latest.raw").write_bytes(content := lab_image(world) + mark)
        (tmp_path / "SHA256SUMS").write_text(f"{digest_of(content)[7:]}  latest.raw\n")
        return digest_of(content)

    def installed(name):
        host = world.add_host()
        status = world.until_running(world.add_machine(name, host=host))["status"]
        assert world.account(host) == INSTALLED
        return read(world.disk(host), 16 * MIB, 16 * MIB + 3), status["image"]["digest"]

    def news():
        return condition(world.get("MachineClass", "lab"), "ImageMovedOn")["message"]

    old = publish(b"old")
    world.add_class(image={"url": f"{origin}/latest.raw", "checksum": f"{origin}/SHA256SUMS"})
    world.until("MachineClass", "lab", specValid=True)
    world.until_converged()
    new = publish(b"new")
    world.annotate("MachineClass", "lab", "any-edit", "has it checked before its ten minutes are up")
    eventually(lambda: f"moved on to {new}. New machines still get {old}" in news())
    assert installed("first") == (b"old", old)

    empty_the_cache(world)
    assert installed("second") == (b"new", new)
    eventually(lambda: f"{new}, which new machines get, since {old}" in news())
    world.annotate("MachineClass", "lab", "look-again", "now")
    status = eventually(lambda: "moved on" not in json.dumps(found := world.get("MachineClass", "lab")) and found)[
        "status"
    ]
    assert status["image"]["digest"] == new


def test_a_set_is_out_of_date_once_its_class_has_pinned_another_image(world, origin, tmp_path):
    def publish(content):
        (tmp_path / "latest.raw").write_bytes(content)
        (tmp_path / "SUMS").write_text(digest_of(content)[7:])

    publish(lab_image(world))
    image = {"url": f"{origin}/latest.raw", "checksum": f"{origin}/SUMS"}
    fleet = Fleet(world, 1, image=image)
    fleet.apply(replicas=1, services=[])
    world.until_running(fleet[0])
    world.apply(secret("login", username="blue", password="unneeded"))
    world.add_class(image=image | {"credentialsSecret": {"name": "login"}})
    world.until("MachineClass", "lab", specValid=True, observedGeneration=2)
    world.until_converged()
    assert fleet.changed() == {}

    publish(lab_image(world) + b"new")
    world.annotate("MachineClass", "lab", "look-again", "now")
    eventually(lambda: "the pinned image of MachineClass lab" in str(fleet.changed()))
    assert world.account(fleet.hosts[0]) == INSTALLED


def test_an_image_that_is_damaged_in_the_cache_is_fetched_again(world, origin, tmp_path):
    (tmp_path / "image").write_bytes(content := lab_image(world) + b"to be damaged".ljust(512))
    image = image_of(f"{origin}/image", content)
    world.add_class(image=image.to_json())
    world.until("MachineClass", "lab", specValid=True)
    descriptions = (world.lab.folder / "data/gateway").glob("**/*.image/*.json")
    (stream,) = (found.with_name("stream") for found in descriptions if image.checksum in found.read_text())
    with stream.open("r+b") as file:
        file.seek(100)
        file.write(b"bit rot")

    host, machine = world.add_host(), world.add_machine()
    world.until("MetalMachine", machine, phase="Failed", reason="WriteFailed", says="did not arrive")
    eventually(lambda: not stream.exists())
    world.command("retry", machine)
    world.until_running(machine)
    assert world.server(host)["installs"] == 1


def test_what_cannot_boot_or_would_be_ignored_never_reaches_a_running_server(world, origin, tmp_path):
    host, machine = world.running_machine()
    before = world.disk_digest(host)
    (tmp_path / "bios.raw").write_bytes(content := partitioned(lab_image(world), "label: gpt\ntype=linux\n"))
    world.apply(secret("data", value=base64.b64encode(b"#cloud-config\npackages: [jq]\n").decode()))
    world.add_class(image=image_of(f"{origin}/bios.raw", content).to_json(), userDataSecret={"name": "data"})
    status = world.until("MachineClass", "lab", specValid=False, says="has no EFI system partition")["status"]
    assert "is base64" in status["failureMessage"]
    world.command("reprovision", machine)
    world.until("MetalMachine", machine, reason="ClassInvalid")
    assert (world.account(host), world.disk_digest(host)) == (INSTALLED, before)
