"""The proof of first boot for a system that can make no call: its Node."""

from ipaddress import ip_address

from temper.api.core import Node
from temper.api.fields import is_ip
from temper.api.problems import Expecting, Reason
from temper.api.reports import FirstBoot
from temper.rules.machines.progress import awaiting_first_boot
from temper.rules.nodes.matching import how_to_mark, on_server, own_node
from temper.state.record import HostFacts, MachineFacts


def proof_among(nodes: list[Node], machine: MachineFacts, host: HostFacts) -> FirstBoot:
    """What the call would have said. The install then goes on as any other does, and waits for the Node to be Ready.

    A Node stays Ready for a while after its system has died, and looks just the same. So only one counts that was
    registered after the agent fetched the seed, when no earlier system can have been running on the server.
    """
    install, node = host.install, own_node(nodes, machine, host)
    assert install
    if node is None or not on_server(node, host) or not node.status.node_info.boot_id:
        problem = awaiting_first_boot(install)
        raise Expecting(problem.reason, problem.message, how_to_mark(host) or problem.remedy)
    info, registered = node.status.node_info, node.metadata.creation_timestamp
    if info.machine_id == install.former_system:
        message = f"Node {node.name} reports from the system that this install was to replace."
        remedy = "If it is stale, delete it. If that system runs, have the server boot from its root disk."
        raise Expecting(Reason.NODE_CONFLICT, message, remedy)
    if registered is None or install.seeded is None or registered < install.seeded:
        message = f"Node {node.name} is older than this install, so it does not prove that the install has booted."
        raise Expecting(Reason.NODE_CONFLICT, message, "Delete it, and restart the kubelet.")
    internal = [each.address for each in node.status.addresses if each.type == "InternalIP" and is_ip(each.address)]
    return FirstBoot(
        boot_id=info.boot_id[:256],
        machine_id=info.machine_id[:256],
        system_uuid=info.system_uuid[:256],
        addresses=[ip_address(address.partition("%")[0]) for address in internal[:256]],
        ssh_host_keys=[],
    )
