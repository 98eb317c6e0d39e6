"""Work of every kind, brought to a wait and then let go. Together the scenes run every workflow and every activity."""

from tests.lab.cluster_api.objects import ClusterApi
from tests.lab.fleet import Fleet, named, noting, service
from tests.lab.workloads import budget, guarded_pod, is_cordoned, set_condition
from tests.lab.world import resource
from tests.support import eventually

SERVERS = 21
INSTALLED, REBOOTED, REINSTALLED, ERASED = ("On", 2, 1, 0), ("On", 3, 1, 0), ("On", 4, 2, 0), ("Off", 3, 1, 1)
SCENES = {}


def scene(play):
    SCENES[play.__name__.replace("_", "-")] = play
    return play


def until_waiting(world, machine, reason):
    world.until("MetalMachine", machine, reason=reason)


def ask_temporal(world, type_, machine):
    id_, target = f"asked/{world.namespace}/{type_}", {"namespace": world.namespace, "name": machine}
    world.temporal(lambda client: client.start_workflow(type_, target, id=id_, task_queue="temper"))
    return id_


def cancel(world, id_):
    world.temporal(lambda client: client.get_workflow_handle(id_).cancel())


class Gate:
    """A service that runs until the gate opens."""

    def __init__(self, world):
        self._file = world.lab.folder / f"data/gate-{world.namespace}"
        world.apply(service("gate", f"touch {self._file}.reached; until test -e {self._file}; do echo; sleep 1; done"))

    def until_reached(self):
        eventually(self._file.with_suffix(".reached").exists, every=0.5)

    def open(self):
        self._file.touch()


# Installs


@scene
def no_class(world):
    machine = world.add_machine()
    until_waiting(world, machine, "ClassMissing")
    yield
    world.add_class(networks=[{"network": "lan"}])
    until_waiting(world, machine, "NoHostFits")
    host = world.add_host()
    until_waiting(world, machine, "NoSubnet")
    world.apply(resource("Subnet", "lan", network="lan", cidr="192.0.2.0/24"))
    world.until_running(machine)
    assert world.account(host) == INSTALLED


@scene
def no_bmc(world):
    world.add_class()
    host = world.add_host()
    machine = world.add_machine_with_fault(host, "bmc-down")
    until_waiting(world, machine, "BMCUnreachable")
    yield
    world.lab.fault(host, "bmc-down", clear=True)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


@scene
def no_agent(world):
    host, machine = world.machine_awaiting_agent()
    yield
    world.lab.fault(host, "no-boot", clear=True)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


def writing(world):
    world.add_class()
    host = world.add_host()
    world.lab.fault(host, "disk-hangs")
    machine = world.add_machine()
    world.until_writing(host)
    until_waiting(world, machine, "AwaitingDisk")
    return host, machine


@scene
def mid_write(world):
    host, machine = writing(world)
    yield
    world.lab.fault(host, "disk-hangs", clear=True)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


@scene
def no_first_boot(world):
    host, machine = writing(world)
    world.lab.fault(host, "no-boot")
    world.lab.fault(host, "disk-hangs", clear=True)
    until_waiting(world, machine, "AwaitingFirstBoot")
    yield
    world.lab.fault(host, "no-boot", clear=True)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


@scene
def no_node(world):
    world.add_class()
    host = world.add_host()
    world.lab.fault(host, "node-not-ready")
    machine = world.add_machine()
    until_waiting(world, machine, "AwaitingNode")
    yield
    world.lab.fault(host, "node-not-ready", clear=True)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


@scene
def failed(world):
    host, machine = world.machine_awaiting_agent(health={"joinTimeout": "10s"})
    world.until("MetalMachine", machine, phase="Failed")
    world.add_class()
    yield
    ask_temporal(world, "Retry", machine)
    world.until("MetalMachine", machine, phase="Provisioning", reason="AwaitingAgent")
    world.lab.fault(host, "no-boot", clear=True)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


@scene
def no_owner(world):
    ClusterApi(world, "v1beta2").create("TemperMachine", world.namespace, machineClass="lab")
    world.until("TemperMachine", world.namespace, reason="AwaitingOwner")
    yield
    world.delete("TemperMachine", world.namespace)


# Operations on a running machine


@scene
def blocked_deletion(world):
    host, machine = world.running_machine()
    guarded_pod(world, machine)
    world.delete("MetalMachine", machine, wait=False)
    until_waiting(world, machine, "DrainBlocked")
    yield
    world.lab.fault(host, "no-boot")
    budget(world, "db", minAvailable=0)
    until_waiting(world, machine, "AwaitingAgent")
    world.lab.fault(host, "no-boot", clear=True)
    world.until_gone("MetalMachine", machine)
    assert world.account(host) == ERASED


@scene
def failing_erase(world):
    host, machine = world.running_machine()
    world.lab.fault(host, "no-boot")
    world.lab.fault(host, "disk-fails")
    world.delete("MetalMachine", machine, wait=False)
    until_waiting(world, machine, "AwaitingAgent")
    yield
    world.lab.fault(host, "no-boot", clear=True)
    world.until_gone("MetalMachine", machine)
    world.until("Host", host, state="Held", reason="NotErased")
    world.delete("Host", host)
    assert world.account(host) == ("Off", 3, 1, 0)


@scene
def blocked_drain(world):
    host, machine = world.running_machine()
    guarded_pod(world, machine)
    reboot = ask_temporal(world, "Reboot", machine)
    until_waiting(world, machine, "DrainBlocked")
    cancel(world, reboot)
    world.until_running(machine)
    world.until_converged()
    ask_temporal(world, "Drain", machine)
    until_waiting(world, machine, "DrainBlocked")
    yield
    budget(world, "db", minAvailable=0)
    world.until_done(machine, "Drain")
    assert (world.account(host), is_cordoned(world, machine)) == (INSTALLED, True)


@scene
def reprovision(world):
    host, machine = world.running_machine()
    world.lab.fault(host, "no-boot")
    ask_temporal(world, "Reprovision", machine)
    until_waiting(world, machine, "AwaitingAgent")
    yield
    world.lab.fault(host, "no-boot", clear=True)
    world.until_done(machine, "Reprovision")
    assert world.account(host) == REINSTALLED


@scene
def repair(world):
    host, machine = world.running_machine(health={"conditions": [{"type": "Smoke", "timeout": "3s"}]})
    world.lab.fault(host, "no-boot")
    set_condition(world, machine, "Smoke", "True")
    eventually(lambda: world.server(host)["boots"] == 3, every=0.5)
    set_condition(world, machine, "Smoke", "False")
    yield
    world.lab.fault(host, "no-boot", clear=True)
    world.until_done(machine, "Repair")
    assert world.account(host) == REBOOTED


@scene
def board_swap(world):
    host, machine = world.running_machine()
    world.patch("Host", host, {"spec": {"maintenance": True}})
    world.until("Host", host, state="Maintenance", power="Off")
    world.lab.fault(host, "new-board")
    world.patch("Host", host, {"spec": {"maintenance": False}})
    world.until("Host", host, reason="WrongServer")
    yield
    world.decide("replace", host)
    world.until_done(machine, "Maintenance")
    assert world.account(host) == ("On", 4, 1, 0)
    world.temper("doctor", "--host", host, "-n", world.namespace)


# Sets and rollouts


@scene
def rollout(world):
    """The first machine is in mid-reboot, and the second waits for its turn."""
    fleet = Fleet(world, 2)
    world.apply(noting("base"))
    fleet.apply(replicas=2, services=named("base"))
    fleet.until(running=2)
    for host in fleet.hosts:
        world.lab.fault(host, "no-boot")
    name = fleet.start(disruption="Reboot")
    world.until("NodeRollout", name, reason="AwaitingApproval")
    fleet.cli("rollout", "approve", name)
    eventually(lambda: REBOOTED in map(world.account, fleet.hosts), every=0.5)
    yield
    for host in fleet.hosts:
        world.lab.fault(host, "no-boot", clear=True)
    assert fleet.until_over(name, every=0.5)["succeeded"] == 2
    assert [world.account(host) for host in fleet.hosts] == [REBOOTED] * 2
    assert [fleet.runs(machine) for machine in fleet.machines()] == [["base"]] * 2


@scene
def removal(world):
    """A member is removed, wanted again, and removed for good."""
    fleet = Fleet(world, 1)
    fleet.apply(replicas=1)
    fleet.until(reason="Ready", running=1)
    yield
    fleet.change(replicas=0)
    world.until("MetalMachine", fleet[0], phase="Removed", says="is erased at")
    fleet.change(replicas=1)
    fleet.until(reason="Ready", running=1)
    assert world.account(fleet.hosts[0]) == REBOOTED
    fleet.change(replicas=0, removalGrace="1s")
    world.until_gone("MetalMachine", fleet[0])
    assert world.account(fleet.hosts[0]) == ("Off", 4, 1, 1)


@scene
def mid_play(world):
    """After its rollout the machine is installed again, and so configured again, between hooks that fail once."""
    fleet, gate = Fleet(world, 1), Gate(world)
    world.apply(service("hook", "test -e tried || { touch tried; exit 1; }"))
    hooks = {"before": named("hook"), "after": named("hook")}
    fleet.apply(replicas=1, services=named("gate"), disruption={"hooks": hooks})
    name = fleet.start()
    gate.until_reached()
    yield
    gate.open()
    assert fleet.until_over(name, every=0.5)["succeeded"] == 1
    ask_temporal(world, "Reprovision", fleet[0])
    world.until_done(fleet[0], "Reprovision")
    fleet.until(reason="Ready", upToDate=1)
    assert world.account(fleet.hosts[0]) == REINSTALLED


@scene
def no_role(world):
    world.apply(resource("NodeService", "motd", role="absent"))
    yield
    world.until("NodeService", "motd", reason="InputMissing")


@scene
def cancelled_play(world):
    """Its machine is no Node, so its power is polled."""
    fleet, gate = Fleet(world, 1, kubernetes=None), Gate(world)
    fleet.apply(replicas=1, services=named("gate"))
    name = fleet.start()
    gate.until_reached()
    yield
    id_ = f"noderollout/{world.namespace}/{name}/rollout"
    eventually(lambda: id_ in dict(world.workflows(running=True)), every=0.5)  # an upgrade ends the first run
    cancel(world, id_)
    fleet.until_over(name, "Cancelled", every=0.5)
    gate.open()
    assert world.account(fleet.hosts[0]) == INSTALLED
