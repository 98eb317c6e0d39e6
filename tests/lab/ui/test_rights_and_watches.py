"""The page as the API server sees it: with its user's rights, and through watches alone."""

import contextlib
import re
import socket

from tests.lab.fleet import Fleet, named, noting
from tests.lab.ui.visitor import visiting
from tests.reliability.proxy import Proxy
from tests.support import eventually


class Counting(Proxy):
    def __init__(self, lab, port):
        super().__init__(lab, lab.folder.plan.ports["kubernetes"], port)
        self.not_watches = []

    async def attend(self, request, body):
        if "watch" not in request.query:
            self.not_watches.append(f"{request.method} {request.path}")
        return await self.relay(request, body)


def test_open_pages_ask_nothing_but_their_watches_and_say_when_the_cluster_is_lost(world, tmp_path):
    fleet, here = Fleet(world, 1), world.namespace
    world.apply(noting("ntp"))
    fleet.apply(replicas=1, services=named("ntp"))
    fleet.until(running=1)
    (host,), rollout = fleet.hosts, fleet.start(disruption="Reimage", force=True)
    world.until("NodeRollout", rollout, reason="AwaitingApproval")
    screens = {"": "overview", "racks?as=table": "racks", "sets": "sets", f"host/{here}/{host}": "server"}
    screens |= {f"nodeset/{here}/{fleet.name}": "set", f"noderollout/{here}/{rollout}": "rollout"}
    screens |= {f"machineclass/{here}/lab": "object"}

    def all_screens():
        return {screen: visitor.poll(path, f"{screen}.html") for path, screen in screens.items()}

    with socket.socket() as reserved, contextlib.ExitStack() as connected:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))  # so that nothing else is given the port while the proxy is away
        proxy = connected.enter_context(Counting(world.lab, reserved.getsockname()[1]))
        with visiting(world, tmp_path, port=proxy.port) as visitor:
            for path in screens:
                visitor.open(path)
            eventually(lambda: not any("Reading…" in text for text in all_screens().values()))
            assert "root disk ERASED" in all_screens()["rollout"]
            proxy.not_watches.clear()

            world.patch("Host", host, {"metadata": {"labels": {"topology.kubernetes.io/zone": "elsewhere"}}})
            eventually(
                lambda: all("elsewhere" in all_screens()[screen] for screen in ("racks", "server", "set", "rollout"))
            )
            assert proxy.not_watches == []

            connected.close()
            shown = eventually(lambda: re.search("lost the cluster.*", all_screens()["racks"], re.S))
            assert host in shown[0]
            with Counting(world.lab, proxy.port):
                eventually(lambda: "lost the cluster" not in all_screens()["racks"])


def test_a_user_can_do_just_what_kubernetes_allows_and_is_told_what_it_does_not(world, tmp_path):
    host, here = world.add_host(), world.namespace
    world.kubectl("create", "serviceaccount", "ada")
    with visiting(world, tmp_path, token=world.kubectl("create", "token", "ada").strip()) as visitor:
        assert re.search(r"You lack a right.*cannot list resource", visitor.open("racks", 403), re.S)

        world.kubectl("create", "role", "look", "--verb=get,list,watch", "--resource=*.temper.metal")
        world.kubectl("create", "rolebinding", "look", "--role=look", f"--serviceaccount={here}:ada")
        assert "Available" in eventually(lambda: visitor.open(f"host/{here}/{host}"))
        refused = visitor.submit(f"host/{here}/{host}/maintenance", reason="a DIMM")
        assert (refused.status_code, "cannot patch resource" in refused.text) == (403, True)
        assert "temper.metal/maintenance" not in world.get("Host", host)["metadata"]["annotations"]

        assert f"Did you mean {host}?" in visitor.open(f"host/{here}/{host}x", 404)
        assert "is not a name" in visitor.open(f"host/{here}/%3Cb%3E", 409)
        assert "has no such action" in visitor.open(f"host/{here}/{host}/approve", 404)


def test_adopt_reboot_reprovision_and_cancel_do_what_their_commands_do(world, tmp_path):
    world.add_class(kubernetes=None)
    host, here = world.add_host(), world.namespace
    world.lab.power(host, "on")
    machine = world.add_machine(host=host)
    world.until("Host", host, state="Held")
    with visiting(world, tmp_path) as visitor:
        assert "is kept as it is" in visitor.submit(f"host/{here}/{host}/adopt").text
        world.until_running(machine)
        world.until_converged()
        path = f"metalmachine/{here}/{machine}"
        stale = re.search(r'name="shown" value="(\w+)"', visitor.open(f"{path}/reprovision"))[1]
        assert "has not failed" in visitor.open(f"{path}/retry", 409)

        world.add_class(kubernetes=None, erase={"onReimage": "AllDisks"})
        widened = visitor.http.post(f"{visitor.root}{path}/reprovision", data={"shown": stale, "name": machine})
        assert (widened.status_code, "has changed since you were asked" in widened.text) == (409, True)
        assert "is being reprovisioned" in visitor.submit(f"{path}/reprovision", name=machine).text
        world.until_done(machine, "Reprovision")
        assert "is being rebooted" in visitor.submit(f"{path}/reboot").text
        world.until_done(machine, "Reboot")
        assert world.account(host)[:3] == ("On", 4, 1)

        fleet = Fleet(world, 0, suffix="-set", kubernetes=None)
        fleet.apply(replicas=1)
        rollout = fleet.start(disruption="Reboot")
        assert "is being cancelled" in visitor.submit(f"noderollout/{here}/{rollout}/cancel").text
        fleet.until_over(rollout, "Cancelled")
