"""Chaos with the operations that it leaves out."""

from temper.commands import retirement
from tests.lab.world import condition
from tests.reliability.aftermath import MERGE
from tests.reliability.chaos import OPERATIONS, Chaos, pick

MORE_OPERATIONS = OPERATIONS | {"attend": 4, "drain": 1, "maintain": 2, "retire": 1, "sicken": 1}
ASKED_BY = {"Provision": "create", "Reprovision": "reprovision", "Deprovision": "delete", "Reboot": "reboot"}
ASKED_BY |= {"Repair": "sicken", "Maintenance": "maintain", "Drain": "drain", "Removal": "scale", "Rollout": "roll_out"}
ASKED_BY |= {"Erase": "erase", "Retire": "retire", "Inspect": "inspect", "BurnIn": "burn_in", "Configure": "configure"}
ASKED_BY |= {"Rotate": "rotate_password"}


class Storm(Chaos):
    """What these acts begin, `attend` ends, so also if a restore has brought it back."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._sick = {}
        """For each server whose Node is kept unhealthy, its boots until then."""

    def drain(self, number):
        return self.reprovision(number, "Drain")

    def maintain(self, number):
        for machine in pick(number, self._in_phase("MetalMachine", "Running")):
            return self.world.annotate("Host", machine["status"]["host"], "maintenance", "true")
        return False

    def retire(self, number):
        async def ask(kube):
            await retirement.begin(kube, await retirement.plan(kube, self.world.namespace, name))

        (name,) = pick(number, self.fleet.hosts)
        return self._as_the_cli(ask)

    def sicken(self, number):
        """Under a shorter timeout than the class has, the checker would take most power-offs for repairs."""
        for machine in pick(number, self._in_phase("MetalMachine", "Running")):
            host = machine["status"]["host"]
            self._sick[host] = self.lab.server(host)["boots"]
            return self.lab.fault(host, "node-not-ready")
        return False

    def attend(self, number):
        super().attend(number)
        world, is_patient = self.world, number % 6 > 0  # so that most maintenances and repairs get to their power-off
        for name, boots in list(self._sick.items()):
            if self.lab.server(name)["boots"] > boots or not is_patient:
                self.lab.fault(name, "node-not-ready", clear=True)
                del self._sick[name]
        for host in world.all("Host"):
            name, reason = host["metadata"]["name"], condition(host)["reason"]
            is_wanted = "temper.metal/maintenance" in host["metadata"].get("annotations", {})
            if is_wanted and (reason == "Maintenance" or not is_patient):
                world.annotate("Host", name, "maintenance", None)
            if host["status"]["state"] == "Retired":
                self._as_the_cli(lambda kube, name=name: retirement.undo(kube, world.namespace, name))
            elif reason in ("HostInUse", "NotErased") and "retire" in condition(host)["message"]:
                self.retire(self.fleet.hosts.index(name))
        for node in world.all("Node"):
            name, metadata = node["metadata"]["name"], node["metadata"]
            if node["spec"].get("unschedulable") and "temper.metal/cordoned" not in metadata.get("annotations", {}):
                change = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "spec": {"unschedulable": None}}
                world.api.patch(world.url("Node", name), json=change, headers=MERGE)
