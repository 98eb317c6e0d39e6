"""A class's image: its login, its pin, and what is said of it."""

import base64
import hashlib
import json
import shutil
import threading

from tests.disk_images import MIB, partitioned
from tests.lab.fleet import Fleet
from tests.lab.images.test_images import INSTALLED, lab_image, read
from tests.lab.workers.test_guards import restarted
from tests.lab.workers.test_secrets import histories
from tests.lab.world import condition, secret
from tests.support import eventually
from tests.unit.images.test_image_cache import image_of, ok
from tests.unit.images.test_image_origins import dripping, recording
from tests.unit.test_users_files import kubeconfig


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def empty_the_cache(world):
    for entry in (world.lab.folder / "data/gateway").iterdir():
        shutil.rmtree(entry)


def test_a_login_and_a_query_serve_their_own_class_and_show_nowhere(world, new_world):
    raw, token = lab_image(world), base64.b64encode(b"blue:MARKER-password").decode()

    def answer(path, headers):
        if headers["Authorization"] != f"Basic {token}" or not path.endswith("?sig=MARKER%2F"):
            return 401, b"", {}
        return ok(f"{digest_of(raw)[7:]}  a.raw\n".encode() if "SUMS" in path else raw)

    with recording(answer) as (url, _):
        image = {"url": f"{url}/a.raw?sig=MARKER%2F", "checksum": f"{url}/SUMS?sig=MARKER%2F"}
        world.add_class(image=image)
        world.until_warned("MachineClass", "lab", "ImageUnreachable", "HTTP 401")
        assert "MARKER" not in json.dumps(world.get("MachineClass", "lab")["status"])
        image["credentialsSecret"] = {"name": "login"}
        world.add_class(image=image)
        world.until("MachineClass", "lab", specValid=False, says="Secret login does not exist")
        world.apply(secret("login", username="blue", password="MARKER-password\n"))
        host, machine = world.machine_awaiting_agent(image=image)
        empty_the_cache(world)  # so the install itself needs the login
        world.lab.fault(host, "no-boot", clear=True)
        shown = {"url": f"{url}/a.raw", "digest": digest_of(raw)}
        assert world.until_running(machine)["status"]["image"] == shown
        world.until("MachineClass", "lab", specValid=True, image=shown)

        other = new_world()
        other.apply(secret("login", username="blue", password="a guess"))
        for name, login in (("none", {}), ("guess", {"credentialsSecret": {"name": "login"}})):
            other.add_class(name, image={"url": image["url"], "checksum": digest_of(raw), **login})
            other.until("MachineClass", name, specValid=False, says="HTTP 401")
            other.delete("MachineClass", name)

    world.until_converged()
    seen = {log.name: log.read_text(errors="replace") for log in (world.lab.folder / "logs").iterdir()}
    seen["status"] = json.dumps([obj["status"] for kind in ("MachineClass", "MetalMachine") for obj in world.all(kind)])
    seen |= {"events": json.dumps(world.all("Event")), "histories": histories(world)}
    assert f"{url}/a.raw" in seen["histories"]
    assert [place for place, text in seen.items() if "MARKER" in text or token in text] == []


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


def test_a_download_stops_when_its_class_is_edited_or_deleted(world):
    ended = {"/edited": threading.Event(), "/deleted": threading.Event()}

    def answer(path, _):
        def body():
            try:
                yield from dripping()
            finally:
                ended[path].set()

        return 200, body(), {}

    with recording(answer) as (url, _):
        for name in ("edited", "deleted"):
            world.add_class(name, image=image_of(f"{url}/{name}").to_json())
        for name in ("edited", "deleted"):
            world.until("MachineClass", name, reason="ImageFetching")
        world.add_class("edited")
        assert ended["/edited"].wait(30)
        assert not ended["/deleted"].is_set()
        world.delete("MachineClass", "deleted")
        assert ended["/deleted"].wait(30)
    eventually(lambda: not list((world.lab.folder / "data/gateway").glob("*.partial")))


def test_loopback_is_closed_unless_the_operator_opens_it(world):
    with (
        recording(lambda *_: (404, b"", {})) as (url, asked),
        restarted(world.lab, without="--allow-loopback", gateway=[], worker=[]),
    ):
        host = world.manifest("Host", server := world.new_server())
        host["spec"]["bmc"]["address"] = url
        world.apply(host, secret("cluster", value=kubeconfig(url, token="t")))
        world.add_class(
            image={"url": f"{url}/a", "checksum": f"{url.replace('127.0.0.1', 'localhost')}/SUMS"},
            kubernetes={"cluster": {"kubeconfigSecret": {"name": "cluster"}}},
        )
        world.until_warned("Host", server, "AddressDenied", "--allow-loopback")
        faults = world.until("MachineClass", "lab", specValid=False, says="it is loopback")["status"]["failureMessage"]
        assert (faults.count("it is loopback"), asked) == (3, [])
        world.delete("MachineClass", "lab")
        world.delete("Host", server)
