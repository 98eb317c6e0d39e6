"""What the tests of drains share, here and in tests/steps."""

from tests.lab.world import condition, resource
from tests.support import eventually

NETWORK = {"networks": [{"network": "lan"}]}
RUNNING, ERASED = ("On", 2, 1, 0), ("Off", 3, 1, 1)


def add_node(world, name, like, **info):
    """Another Node that reports as `like` does."""
    status = like["status"] | {"nodeInfo": like["status"]["nodeInfo"] | info}
    manifest = {"metadata": {"name": name}, "spec": {"providerID": f"k3s://{name}"}, "status": status}
    assert world.api.post(world.url("Node"), json=manifest).ok


def until_deletion_waits(world, host, machine, reason, says):
    world.delete("MetalMachine", machine, wait=False)
    way_out = f"temper machine delete {machine} -n {world.namespace} --force"
    eventually(lambda: way_out in condition(world.until("MetalMachine", machine, reason=reason, says=says))["message"])
    assert world.account(host) == RUNNING


def add_subnet(world):
    world.apply(
        resource(
            "Subnet", "lan", network="lan", cidr="192.0.2.0/24", ranges=[{"start": "192.0.2.9", "end": "192.0.2.9"}]
        )
    )


def is_untouched(world, pod):
    return "deletionTimestamp" not in world.get("Pod", pod)["metadata"]
