"""`temper host rotate-password`, with the workers' own rights."""

from tests.lab.hosts.scenes import rotate, values
from tests.lab.world import secret
from tests.support import eventually


def until_checked(world, host, failed_logins):
    """The Secret's password is the one that works."""
    eventually(lambda: world.get("Record", f"host.{host}")["spec"].get("access"))
    world.until_converged()
    address, login = world.manifest("Host", host)["spec"]["bmc"]["address"], values(world, host)
    assert world.api.get(address, auth=(login["username"], login["password"])).ok
    assert world.server(host)["failedLogins"] == failed_logins


def test_each_bmc_gets_a_password_of_its_own_or_keeps_one_that_works(world):
    running, machine = world.running_machine()
    free, strict, mute, deaf = hosts = world.add_hosts(4, real=True)
    faults = ("password-ends-sessions", "password-turned-down", "password-answer-lost", "password-ignored")
    for host, fault in zip(hosts, faults, strict=True):
        world.lab.fault(host, fault)

    done = rotate(world, "-l", "!absent")
    assert done.returncode == 3
    assert "3 of 5 rotated" in done.stdout
    assert f"{strict}: Failed. The BMC turned the new password down: HTTP 400, The value *** is not" in done.stdout
    assert f"{deaf}: Failed. The BMC said that it took the new password, but only the old one works." in done.stdout
    for host, failed_logins in {running: 0, free: 0, strict: 0, mute: 1, deaf: 1}.items():
        until_checked(world, host, failed_logins)
    assert values(world, strict) == world.login(strict)
    assert values(world, deaf)["password"] == world.login(deaf)["password"]
    new = {values(world, host)["password"] for host in (running, free, mute)}
    assert len(new - {world.login(host)["password"] for host in (running, free, mute)}) == 3
    assert (world.account(running), world.account(free)) == (("On", 2, 1, 0), ("Off", 0, 0, 0))
    world.until_running(machine)
    history = world.ask("history", f"host/{free}").stdout
    print(history)
    assert "Asked for rotate-password." in history
    assert "Password rotation: Successful." in history

    world.apply(world.manifest("Secret", f"{free}-bmc"))  # with the old password in it
    eventually(lambda: values(world, free)["password"] in new)
    until_checked(world, free, 1)

    # As after a crash amid a second rotation, with the Record lost and the old manifest applied again.
    staged = secret("", password=world.login(mute)["password"], **{"new-password": "kT7-mQ2_xB9vLz4R"})
    world.patch("Secret", f"{mute}-bmc", {"data": staged["data"]})
    eventually(lambda: values(world, mute)["password"] in new)
    until_checked(world, mute, 2)
    world.delete("MetalMachine", machine)
    assert world.account(running) == ("Off", 3, 1, 1)
