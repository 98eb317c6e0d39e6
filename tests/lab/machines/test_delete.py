"""Deleting a machine undoes what that machine did, and nothing else."""

import pytest

from tests.lab.world import secret
from tests.support import eventually


@pytest.mark.core
def test_a_running_machine_is_powered_off_and_erased_though_its_class_is_gone(world):
    world.apply(secret("join", value="#!/bin/sh\njoin --token only-for-this-tenant\n"))
    host, machine = world.running_machine(userDataSecret={"name": "join"})
    world.scribble(host, 1)
    data_disk = world.disk_digest(host, 1)
    world.delete("MachineClass", "lab")

    world.delete("MetalMachine", machine)
    assert "machine" not in world.until("Host", host, state="Available", power="Off")["status"]
    assert world.account(host) == ("Off", 3, 1, 1)
    root = world.disk(host).read_bytes()
    assert b"EFI PART" not in root
    assert b"only-for-this-tenant" not in root
    assert world.disk_digest(host, 1) == data_disk
    world.assert_nothing_left(host, machine)


def test_a_deletion_ends_the_reinstall_that_it_meets_and_lets_go_of_a_host_that_is_to_go_too(world):
    host, machine = world.running_machine()
    world.lab.fault(host, "no-boot")
    world.command("reprovision", machine)
    world.until("MetalMachine", machine, reason="AwaitingAgent")
    world.delete("Host", host, wait=False)
    world.until("Host", host, reason="HostInUse", says=machine)

    world.delete("MetalMachine", machine, wait=False)
    eventually(lambda: world.server(host)["boots"] == 4)  # for the erase
    world.lab.fault(host, "no-boot", clear=True)
    world.until_gone("MetalMachine", machine)
    world.until_gone("Host", host)
    assert world.account(host) == ("Off", 4, 1, 1)
    world.assert_nothing_left(host, machine)


@pytest.mark.core
def test_a_protected_machine_leaves_its_server_running(world):
    host, machine = world.running_machine()
    world.annotate("MetalMachine", machine, "protect", "true")
    world.delete("MetalMachine", machine)
    world.until("Host", host, state="Held", reason="Protected")
    assert world.account(host) == ("On", 2, 1, 0)
    assert world.get("Node", machine)
