"""What lifting a restraint asks first."""

from tests.lab.commands.test_gitops import PAUSED, PROTECT, restraints
from tests.support import assert_one_line_error


def test_lifting_a_host_s_annotation_asks_before_it_lets_its_machine_be_installed_or_deleted(world):
    host, machine = world.machine_awaiting_agent()
    assert world.ask("protect", host).returncode == 0
    world.until("MetalMachine", machine, reason="Protected")
    assert_one_line_error(world.ask("unprotect", host), f"{machine} waits for a protection to end", "--yes")
    assert world.ask("pause", host).returncode == 0
    world.delete("MetalMachine", machine, wait=False)
    assert_one_line_error(world.ask("resume", host), f"{machine} has been deleted", "--yes")
    assert restraints(world.get("Host", host)) == {PAUSED, PROTECT}
    assert world.ask("resume", host, "--yes").returncode == 0
    world.until_gone("MetalMachine", machine)
