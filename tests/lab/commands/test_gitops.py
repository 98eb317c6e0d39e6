"""Pauses and protections under a GitOps controller, and the conditions that it reads."""

import pytest

from tests.lab.world import condition, resource
from tests.support import assert_one_line_error, eventually

FLUX = "kustomize-controller"
PAUSED, PROTECT = "temper.metal/paused", "temper.metal/protect"


def merged(one, other):
    return one | {key: merged(one.get(key, {}), value) for key, value in other.items()}


def apply_as_flux(world, obj):
    """Flux first takes over the fields of every manager whose name begins with kubectl. Its apply then drops them."""
    kind, name = obj["kind"], obj["metadata"]["name"]

    def take_over():
        metadata = world.get(kind, name)["metadata"]
        taken = [entry for entry in metadata["managedFields"] if entry["manager"].startswith(("kubectl", FLUX))]
        own = taken[0] | {"manager": FLUX, "operation": "Apply"}
        for entry in taken:
            own["fieldsV1"] = merged(own["fieldsV1"], entry["fieldsV1"])
        entries = [*(entry for entry in metadata["managedFields"] if entry not in taken), own]
        world.patch(
            kind, name, {"metadata": {"managedFields": entries, "resourceVersion": metadata["resourceVersion"]}}
        )
        return True

    if world.get(kind, name):
        eventually(take_over)
    answer = world.try_apply(obj, fieldManager=FLUX)
    assert answer.ok, answer.text
    return answer.json()


def restraints(obj):
    return obj["metadata"].get("annotations", {}).keys() & {PAUSED, PROTECT}


def progress(obj):
    return [
        (one["type"], one["reason"]) for one in obj["status"]["conditions"] if one["type"] in ("Reconciling", "Stalled")
    ]


@pytest.mark.core
def test_a_pause_and_a_protection_outlast_flux_and_say_when_git_would_undo_them(world):
    name = world.new_server()
    host, target = world.manifest("Host", name), f"host/{name}"
    assert apply_as_flux(world, host)["status"] == {"observedGeneration": -1}  # which kstatus reads as InProgress
    assert progress(world.until("Host", name, state="Available")) == []
    world.kubectl("annotate", target, f"{PAUSED}=true")
    assert restraints(apply_as_flux(world, host)) == set()

    world.kubectl("annotate", target, f"{PAUSED}=true")
    assert [world.ask(command, target).returncode for command in ("pause", "protect")] == [0, 0]
    assert restraints(apply_as_flux(world, host)) == {PAUSED, PROTECT}
    assert progress(world.until("Host", name, reason="Paused")) == []
    assert "no longer protected" in world.ask("unprotect", name).stdout
    assert restraints(apply_as_flux(world, host)) == {PAUSED}

    for in_git, command in (("true", "resume"), ("false", "pause")):
        apply_as_flux(world, host | {"metadata": host["metadata"] | {"annotations": {PAUSED: in_git}}})
        done = world.ask(command, target)
        assert (done.returncode, f"that {FLUX} applies has {PAUSED}" in done.stdout) == (3, True)

    world.delete("Host", name, wait=False)  # as pruning does
    assert_one_line_error(world.ask("resume", target), "has been deleted", "--yes")
    assert world.ask("resume", target, "--yes").returncode == 0
    world.until_gone("Host", name)
    assert_one_line_error(world.ask("pause", target), "There is no")


@pytest.mark.core
def test_what_may_pass_is_reconciling_and_what_needs_a_person_is_stalled(world):
    """Only the watcher's own reporter can show this: tests/steps adds these conditions in its place."""
    machine = world.add_machine()
    world.apply(resource("Subnet", "bad", network="net", cidr="198.51.100.0/24", gateway="203.0.113.1"))
    assert progress(world.until("MetalMachine", machine, reason="ClassMissing")) == [("Reconciling", "ClassMissing")]
    stalled = world.until("Subnet", "bad", reason="SubnetInvalid", observedGeneration=1)
    assert progress(stalled) == [("Stalled", "SubnetInvalid")]
    assert condition(stalled, "Stalled")["message"] == condition(stalled)["message"]
    world.patch("Subnet", "bad", {"spec": {"gateway": "198.51.100.1"}})
    assert progress(world.until("Subnet", "bad", reason="Valid", observedGeneration=2)) == []
    assert_one_line_error(world.ask("protect", "subnet/bad"), "Only a Host or a machine")
