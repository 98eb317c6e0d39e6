"""What lifting a restraint asks first, and the conditions that a GitOps controller reads."""

from tests.lab.commands.test_gitops import PAUSED, PROTECT, progress, restraints
from tests.lab.world import condition, resource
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


def test_what_may_pass_is_reconciling_and_what_needs_a_person_is_stalled(world):
    machine = world.add_machine()
    world.apply(resource("Subnet", "bad", network="net", cidr="198.51.100.0/24", gateway="203.0.113.1"))
    assert progress(world.until("MetalMachine", machine, reason="ClassMissing")) == [("Reconciling", "ClassMissing")]
    stalled = world.until("Subnet", "bad", reason="SubnetInvalid", observedGeneration=1)
    assert progress(stalled) == [("Stalled", "SubnetInvalid")]
    assert condition(stalled, "Stalled")["message"] == condition(stalled)["message"]
    world.patch("Subnet", "bad", {"spec": {"gateway": "198.51.100.1"}})
    assert progress(world.until("Subnet", "bad", reason="Valid", observedGeneration=2)) == []
    assert_one_line_error(world.ask("protect", "subnet/bad"), "Only a Host or a machine")
