"""From a real registry with a login to a running machine."""

import json

import pytest

from tests.lab.images.test_class_images import digest_of, empty_the_cache
from tests.lab.images.test_images import INSTALLED, lab_image
from tests.lab.world import condition, secret
from tests.registry import PASSWORD, USER, basic, registry
from tests.support import eventually


@pytest.mark.core
def test_a_machine_runs_the_image_of_a_tag_and_a_new_push_shows(world, tmp_path):
    raw = lab_image(world)
    with registry(tmp_path, world.lab.folder / "pki") as real:
        real.push("os/lab:stable", {"lab.raw": raw, "README": b"Not the disk."})
        image = {"url": real.url("os/lab:stable"), "credentialsSecret": {"name": "login"}}
        world.apply(secret("login", username=USER, password=PASSWORD))
        host, machine = world.machine_awaiting_agent(image=image)
        empty_the_cache(world)  # so the install itself needs the registry
        world.lab.fault(host, "no-boot", clear=True)
        assert world.until_running(machine)["status"]["image"] == {"url": image["url"], "digest": digest_of(raw)}

        real.push("os/lab:stable", {"lab.raw": b"newer"})
        world.annotate("MachineClass", "lab", "any-edit", "has it checked before its ten minutes are up")
        news = f"moved on to {digest_of(b'newer')}. New machines still get {digest_of(raw)}"
        eventually(lambda: news in condition(world.get("MachineClass", "lab"), "ImageMovedOn")["message"])
    assert world.account(host) == INSTALLED
    seen = json.dumps([world.all(kind) for kind in ("MachineClass", "Record", "Event")])
    seen += (world.lab.folder / "logs/gateway.log").read_text()
    assert PASSWORD not in seen
    assert basic().split()[1] not in seen
