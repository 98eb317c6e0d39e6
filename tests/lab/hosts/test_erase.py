"""`temper host erase`: the operation that needs no machine."""

import pytest

from tests.lab.hosts.scenes import erasing_but_stuck, is_blank


@pytest.mark.core
def test_an_erase_frees_a_server_of_its_last_owners_data(world, patient_commands):
    world.add_class()
    world.add_class("other")
    host = world.add_host()
    world.lab.fault(host, "stores-data")
    (first,) = world.running_machines("first")
    refused = world.ask("host", "erase", host, "--yes")
    assert (refused.returncode, f"Machine {first} has Host {host}" in refused.stderr) == (1, True)
    world.delete("MetalMachine", first)
    world.until("Host", host, state="Available", says=f"temper host erase {host}")
    world.until("MetalMachine", second := world.add_machine("second", "other"), reason="NoHostFits")

    unconfirmed = world.ask("host", "erase", host)
    assert (unconfirmed.returncode, "data of MachineClass lab" in unconfirmed.stderr) == (1, True)
    assert world.account(host) == ("Off", 3, 1, 1)
    assert not is_blank(world, host)

    assert "is being erased" in world.decide("erase", host)
    world.until_running(second)
    assert world.account(host) == ("On", 6, 2, 2)


def test_a_cancel_is_not_withdrawn_by_the_next_and_the_last_does_without_the_bmc(world, monkeypatch):
    host = erasing_but_stuck(world)
    world.annotate("Host", host, "paused", "true")
    with monkeypatch.context() as patched:
        patched.setattr("temper.commands.hosts.ANSWER_SECONDS", 0)
        for _ in range(2):
            assert "It ends the Erase when it can" in world.ask("host", "cancel", host).stdout
    world.patch("Host", host, {"spec": {"site": "unserved"}})
    world.annotate("Host", host, "paused", None)
    world.until("Host", host, state="Held", reason="NoWorker")
    world.delete("Host", host, wait=False)
    world.ask("host", "cancel", host)
    world.until_gone("Host", host)
    assert world.account(host) == ("On", 1, 0, 0)
