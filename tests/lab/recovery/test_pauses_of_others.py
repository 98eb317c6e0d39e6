"""Another object's pause holds up only what it must, and is named only while it lasts."""

from tests.lab.fleet import Fleet, held_until, named, says, service
from tests.support import eventually


def test_a_machine_s_health_is_checked_while_its_maintenance_waits_for_a_paused_host(world):
    host, machine = world.running_machine()
    world.annotate("Host", host, "paused", "true")
    world.patch("Host", host, {"spec": {"maintenance": True}})
    eventually(lambda: says(world, "MetalMachine", machine, "Tended") == ("False", "Paused"))
    world.lab.fault(host, "node-not-ready")
    world.until("MetalMachine", machine, phase="Unknown")
    world.lab.fault(host, "node-not-ready", clear=True)
    world.until("MetalMachine", machine, phase="Running")
    assert world.server(host)["power"] == "On"
    world.annotate("Host", host, "paused", None)
    eventually(lambda: world.server(host)["power"] == "Off")


def end_pause_and_see_the_play(fleet, folder, kind, name):
    world = fleet.world
    eventually(lambda: says(world, kind, name, "Ready") == ("False", "Paused"))
    (folder / "gate").unlink()
    (folder / "begun").unlink(missing_ok=True)
    world.annotate("NodeSet", fleet.name, "paused", None)
    eventually((folder / "begun").exists)
    eventually(lambda: says(world, kind, name, "Ready") == ("False", "InProgress"))
    (folder / "gate").touch()
    eventually(lambda: says(world, kind, name, "Ready")[0] == "True")


def slow_fleet(world, folder, **spec):
    fleet = Fleet(world, 1)
    (folder / "gate").touch()
    world.apply(service("slow", f"touch {folder}/begun; {held_until(folder / 'gate')}"))
    fleet.apply(replicas=1, **spec)
    fleet.until(running=1)
    return fleet


def test_a_member_that_is_being_configured_no_longer_names_its_set_s_pause(world, tmp_path):
    fleet = slow_fleet(world, tmp_path, services=named("slow"))
    fleet.roll_out()
    world.lab.fault(fleet.hosts[0], "ssh-down")
    world.command("reprovision", fleet[0])
    world.until("MetalMachine", fleet[0], reason="SSHUnreachable")
    world.annotate("NodeSet", fleet.name, "paused", "true")
    world.until("MetalMachine", fleet[0], reason="Paused")
    world.lab.fault(fleet.hosts[0], "ssh-down", clear=True)
    end_pause_and_see_the_play(fleet, tmp_path, "MetalMachine", fleet[0])


def test_a_member_that_is_being_verified_no_longer_names_its_set_s_pause(world, tmp_path):
    fleet = slow_fleet(world, tmp_path, disruption={"hooks": {"verify": named("slow")}})
    world.lab.fault(fleet.hosts[0], "ssh-down")
    world.command("reboot", fleet[0])
    world.until("MetalMachine", fleet[0], reason="SSHUnreachable")
    world.annotate("NodeSet", fleet.name, "paused", "true")
    world.until("MetalMachine", fleet[0], reason="Paused")
    world.lab.fault(fleet.hosts[0], "ssh-down", clear=True)
    end_pause_and_see_the_play(fleet, tmp_path, "MetalMachine", fleet[0])


def test_a_rollout_that_is_playing_no_longer_names_its_set_s_pause(world, tmp_path):
    fleet = slow_fleet(world, tmp_path, services=named("slow"))
    world.lab.fault(fleet.hosts[0], "ssh-down")
    rollout = fleet.start(unreachableRetries=10)
    world.until("NodeRollout", rollout, reason="SSHUnreachable")
    world.annotate("NodeSet", fleet.name, "paused", "true")
    world.until("NodeRollout", rollout, reason="Paused")
    world.lab.fault(fleet.hosts[0], "ssh-down", clear=True)
    end_pause_and_see_the_play(fleet, tmp_path, "NodeRollout", rollout)


def test_an_operation_s_hook_names_each_pause_of_the_host_while_it_lasts(world, tmp_path):
    fleet = slow_fleet(world, tmp_path, disruption={"hooks": {"before": named("slow")}})
    host, machine = fleet.hosts[0], fleet[0]
    (tmp_path / "gate").unlink()
    world.command("reboot", machine)
    for _ in range(2):
        eventually((tmp_path / "begun").exists)
        world.until("MetalMachine", machine, reason="InProgress")
        world.annotate("Host", host, "paused", "true")
        world.until("MetalMachine", machine, reason="Paused")
        (tmp_path / "begun").unlink()
        world.annotate("Host", host, "paused", None)
    (tmp_path / "gate").touch()
    world.until_done(machine, "Reboot")
