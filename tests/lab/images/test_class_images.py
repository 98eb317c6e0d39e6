"""The origin of a class's image: its login, a download that is no longer wanted, and where it may not be."""

import base64
import hashlib
import json
import shutil
import threading

from tests.lab.images.test_images import lab_image
from tests.lab.workers.test_guards import restarted
from tests.lab.workers.test_secrets import histories
from tests.lab.world import secret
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
