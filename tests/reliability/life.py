"""One machine's life, as the scenarios of the crash matrix. They keep their order, but any may be left out."""

import operator

from tests.lab.fleet import Fleet, named, noting
from tests.lab.profiles import firmware, make_volume
from tests.lab.workloads import budget, is_cordoned, pods, set_condition, workload
from tests.lab.world import resource
from tests.support import eventually

SCENARIOS = ("Provision", "Reprovision", "Drain", "Repair", "Rollout", "Rotate", "Deprovision", "Erase", "Retire")
SCENARIOS += ("Inspect", "BurnIn", "Configure")
OF_A_MACHINE = ("Reprovision", "Drain", "Repair", "Rollout", "Rotate", "Deprovision", "Retire")
PATIENCE = 300


class Life:
    """The machine is a set's only member, has an address and runs a pod, so that no step is skipped."""

    def __init__(self, world):
        self.world = world
        world.apply(resource("Subnet", "main", network="net", cidr="127.1.0.0/16"), noting("base"), noting("hook"))
        health = {"conditions": [{"type": "Smoke", "timeout": "1s"}]}
        self.fleet = Fleet(world, 1, real=True, networks=[{"network": "net"}], health=health)
        (self.host,), self.machine = self.fleet.hosts, self.fleet[0]
        self.address = world.server(self.host)["ssh"].partition(":")[0]
        self.has_redfish, self.bios = world.lab.folder.plan.bmc != "ipmi", "1.0.0"
        self.volumes = []
        self.account = ("Off", 0, 0, 0)
        """What the rack must show once the scenario is over."""
        self.most_failed_logins = self.password_changes = 0
        self.certificates = []
        """For each that there must be by then, whether it is of a retirement."""

    def prepare(self, scenario):
        """Gives the server a machine, if the scenario needs one."""
        if scenario in OF_A_MACHINE and not self.fleet.machines():
            self.fleet.change(replicas=1, services=None, disruption=None)
            self._until_done("Provision")
            self._expect("On", boots=2, installs=1)

    def provision(self):
        self._want("1.1.0", "Enabled")
        self.fleet.apply(replicas=1, members={self.machine: {"addresses": {"net": [self.address]}}})
        self._until_done("Provision")
        self._expect("On", boots=2, installs=1)
        workload(self.world, self.machine, "web")

    def reprovision(self):
        self._start("Reprovision")
        self._until_done("Reprovision")
        self._expect("On", boots=2, installs=1)

    def drain(self):
        self._until_pod_runs()
        budget(self.world, "web", minAvailable=1)
        self._start("Drain")
        self.world.until("MetalMachine", self.machine, reason="DrainBlocked")
        budget(self.world, "web", minAvailable=0)
        self._until_done("Drain")
        assert is_cordoned(self.world, self.machine)
        assert [pod for pod in pods(self.world) if pod["spec"].get("nodeName")] == []
        self.world.kubectl("uncordon", self.machine)

    def repair(self):
        self._until_pod_runs()
        self.world.lab.fault(self.host, "no-boot")
        set_condition(self.world, self.machine, "Smoke", "True")
        _, boots, *_ = self.account
        eventually(lambda: self.world.server(self.host)["boots"] > boots, every=0.5, patience=PATIENCE)
        set_condition(self.world, self.machine, "Smoke", "False")
        self.world.lab.fault(self.host, "no-boot", clear=True)
        self._until_done("Repair")
        self._expect("On", boots=1)

    def rollout(self):
        self._until_pod_runs()
        self.fleet.change(services=named("base"), disruption={"hooks": {"before": named("hook")}})
        self.fleet.until(observedGeneration=2, reason="NotDeployed")
        self._want("1.2.0", "Disabled")
        rollout = self.fleet.start(disruption="Reboot", hardware=self.has_redfish)
        self.world.until("NodeRollout", rollout, reason="AwaitingApproval")
        self.fleet.cli("rollout", "approve", rollout, "--yes")
        assert self.fleet.until_over(rollout, every=0.5, patience=PATIENCE)["succeeded"] == 1
        self.fleet.until(reason="Ready", upToDate=1)
        assert set(self.fleet.runs(self.machine)) == {"hook", "base"}
        self._expect("On", boots=1)

    def rotate(self):
        """The BMC of a running server. One login may fail, to learn whether a change that was cut short was made."""
        world = self.world
        world.ask("host", "rotate-password", self.host, "--yes")

        def is_over():
            facts = world.get("Record", f"host.{self.host}")["spec"]
            assert (facts["rotation"]["stage"], bool(facts.get("access"))) == ("Successful", True), facts["rotation"]
            return True

        eventually(is_over, every=0.5, patience=PATIENCE)
        assert "new-password" not in world.get("Secret", f"{self.host}-bmc")["data"]
        self.most_failed_logins = self.password_changes = 1

    def deprovision(self):
        self._until_pod_runs()
        self.fleet.change(replicas=0, members=None, removalGrace="1s")
        eventually(lambda: not self.fleet.machines(), every=0.5, patience=PATIENCE)
        self.world.until("Host", self.host, state="Available")
        self._expect("Off", boots=1, erases=1)

    def erase(self):
        self.world.scribble(self.host, 1)
        self.world.decide("erase", self.host)
        eventually(lambda: self.world.until("Host", self.host, says="Every local disk was erased"), patience=PATIENCE)
        self._expect("Off", boots=1, erases=1)
        self.certificates.append(False)

    def retire(self):
        """Its set wants another machine all the while, and has no other server."""
        self.world.decide("retire", self.host)
        eventually(lambda: self.world.until("Host", self.host, state="Retired"), patience=PATIENCE)
        self.world.until("MetalMachine", self.machine, reason="NoHostFits", says="1 retired")
        self.fleet.change(replicas=0)
        eventually(lambda: not self.fleet.machines(), every=0.5, patience=PATIENCE)
        self._expect("Off", boots=2, erases=2)
        self.certificates.append(True)

    def inspect(self):
        self._end_retirement()
        self._look("inspect", "It was inspected")

    def burnin(self):
        self._end_retirement()
        self._look("burn-in", "It passed a burn-in")

    def configure(self):
        """A volume with data is erased and deleted, and another is made of its drives. Each change takes a POST."""
        if self.has_redfish:
            world = self.world
            self._end_retirement()
            world.lab.fault(self.host, "raid-controller")
            make_volume(world, self.host, "RAID0", 0, 1)
            world.scribble(self.host, 2)
            world.lab.fault(self.host, "raid-at-post")
            self._want(
                "1.3.0", "Enabled", {"volumes": [{"level": "RAID1", "count": 2, "rotational": False}]}, BMC="2.0"
            )
            eventually(lambda: "1.3.0" in str(world.get("Host", self.host)["status"]), patience=PATIENCE)
            self._look("configure", "It was brought to its profile", "--yes")
            self._expect("Off", boots=2, erases=1)
            self.volumes = ["RAID1"]

    def _end_retirement(self):
        if self.world.get("Host", self.host)["status"]["state"] == "Retired":
            self.fleet.cli("host", "retire", self.host, "--undo")
            eventually(lambda: self.world.until("Host", self.host, state="Available"), patience=PATIENCE)

    def _expect(self, power, *, boots, installs=0, erases=0):
        """So many more than before."""
        self.account = (power, *map(operator.add, self.account[1:], (boots, installs, erases)))

    def _want(self, bios, virtualization, raid=None, **more):
        """The checker reports a flash that is made twice."""
        if self.has_redfish:
            self.bios, versions = bios, {"BIOS": bios} | more
            files = [firmware(self.world, component, version) for component, version in versions.items()]
            settings = {"attributes": {"ProcVirtualization": virtualization}}
            self.world.apply(
                resource("HostProfile", "lab", bios=settings, firmware=files, **{"raid": raid} if raid else {})
            )

    def _look(self, command, outcome, *flags):
        self.fleet.cli("host", command, self.host, *flags)
        eventually(lambda: self.world.until("Host", self.host, state="Available", says=outcome), patience=PATIENCE)
        self._expect("Off", boots=1)

    def check(self):
        """Call it only after every activity attempt that hung has resumed and ended."""
        self.world.until_converged()
        assert self.world.account(self.host) == self.account
        assert self.world.server(self.host)["firmware"]["BIOS"] == self.bios
        assert self.world.server(self.host)["volumes"] == self.volumes
        assert self.world.server(self.host)["failedLogins"] <= self.most_failed_logins
        assert self.world.server(self.host)["passwordChanges"] == self.password_changes
        records = [record["spec"] for record in self.world.all("Record")]
        assert "Budget" not in {facts["kind"] for facts in records}
        assert sorted(facts["retirement"] for facts in records if facts["kind"] == "Certificate") == self.certificates
        if self.account[0] == "Off":
            self.world.assert_nothing_left(self.host, self.machine)
        else:
            self.world.until("MetalMachine", self.machine, reason="Running")
            assert not is_cordoned(self.world, self.machine)
            assert not self.world.server(self.host)["media"]
            assert [lease["spec"]["state"] for lease in self.world.all("AddressLease")] == ["Bound"]

    def _start(self, type_):
        target = {"namespace": self.world.namespace, "name": self.machine}
        id_ = f"asked/{self.world.namespace}/{type_}"
        self.world.temporal(lambda client: client.start_workflow(type_, target, id=id_, task_queue="temper"))

    def _until_pod_runs(self):
        eventually(lambda: [pod["status"]["phase"] for pod in pods(self.world)] == ["Running"], every=0.5)

    def _until_done(self, operation):
        def done():
            status = self.world.get("MetalMachine", self.machine)["status"]
            last = status["lastOperation"]
            assert (status["phase"], last["type"], last["state"]) == ("Running", operation, "Successful"), status
            return True

        eventually(done, every=0.5, patience=PATIENCE)
