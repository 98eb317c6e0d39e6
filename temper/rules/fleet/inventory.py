"""What Ansible is told of a machine."""

from temper.api.base import Json, digest
from temper.api.fields import is_ip
from temper.api.node_set import HostName, MemberAnsible, NodeSet
from temper.api.plays import Jump, PlayHost
from temper.rules.fleet.generated_variables import generated_variables, host_names
from temper.rules.fleet.members import Member
from temper.state.revision import FrozenMember, Revision

USUAL_NETWORK = "ctlplane"
USUAL_USER = "root"
SSH_PORT = 22
_SUBNET_INPUTS = {"network", "cidr", "gateway", "routes", "nameservers", "domain", "vlan", "mtu"}


def management_network(of_set: MemberAnsible, own: MemberAnsible | None) -> str:
    return (own and own.management_network) or of_set.management_network or USUAL_NETWORK


def network_of(node_set: NodeSet, member: Member) -> str:
    own = node_set.spec.members.get(member.name)
    return management_network(node_set.spec.ansible, own.ansible if own else None)


def names_of(member: Member, network: str) -> list[HostName]:
    names = host_names(member.name, member.leases, member.subnets, network)
    if not any(name.network == network for name in names) and (address := _first_address(member)):
        return [HostName(network=network, address=address, name=member.name), *names]
    return names


def _first_address(member: Member) -> str | None:
    if given := member.machine.spec.pre_provisioned:
        return given.address
    addresses = member.facts.addresses if member.facts else []
    return next((entry.address for entry in addresses if entry.type == "InternalIP"), None)


def _of_host(member: Member) -> Json:
    hardware = member.server.hardware if member.server else None
    if member.host is None or hardware is None:
        return {}
    return {"name": member.host.name, "labels": member.host.metadata.labels, "serial": hardware.serial}


def surroundings(member: Member) -> str:
    """A digest of the generated variables' inputs, not of the variables, so that adding a variable is no drift."""
    if given := member.machine.spec.pre_provisioned:
        return digest(given.address)
    subnets = [subnet.spec.model_dump(include=_SUBNET_INPUTS, exclude_defaults=True) for subnet in member.subnets]
    return digest(sorted(lease.spec.address for lease in member.leases), subnets, _of_host(member))


def pin_subject(member: Member) -> str:
    """What pinned host keys belong to: an install's id, or a pre-provisioned machine's address."""
    given = member.machine.spec.pre_provisioned
    return given.address if given else member.install or ""


def _host_keys(member: Member) -> list[str]:
    given = member.machine.spec.pre_provisioned
    call = member.server.install.first_boot if member.server and member.server.install else None
    pin = member.facts.pin if member.facts else None
    pinned = pin.keys if pin and pin.subject == pin_subject(member) else []
    return (given.host_keys if given else call.ssh_host_keys if call else []) or pinned


def play_host(revision: Revision, member: Member) -> PlayHost | None:
    """None until it has an address, and once its set has removed it."""
    own = revision.members.get(member.name) or FrozenMember()
    network = management_network(revision.ansible, own.ansible)
    address = next((entry.address for entry in names_of(member, network) if entry.network == network), None)
    if address is None or member.is_removed:
        return None
    layers = [
        (revision.values, False),
        (revision.ansible.vars, True),
        (own.values, False),
        (own.ansible.vars, True),
        (_generated(revision, member, network), False),
    ]
    winners = {name: (value, templated) for values, templated in layers for name, value in values.items()}
    call = member.server.install.first_boot if member.server and member.server.install else None
    return PlayHost(
        name=member.name,
        groups=[revision.node_set],
        address=address,
        port=own.ansible.port or revision.ansible.port or (call.ssh_port if call else SSH_PORT),
        user=own.ansible.user or revision.ansible.user or USUAL_USER,
        private_key=revision.private_key,
        host_keys=_host_keys(member),
        jump=_jump(revision),
        variables={name: value for name, (value, _) in winners.items()},
        templated={name for name, (_, templated) in winners.items() if templated},
    )


def _jump(revision: Revision) -> Jump | None:
    if (server := revision.ansible.jump_host) is None:
        return None
    key = revision.jump_key or revision.private_key
    return Jump(address=server.address, port=server.port, user=server.user, host_keys=server.host_keys, private_key=key)


def _generated(revision: Revision, member: Member, network: str) -> Json:
    class_snapshot = member.facts.class_snapshot if member.facts else None
    routed = (
        [attached.network for attached in class_snapshot.networks if attached.default_route] if class_snapshot else []
    )
    variables = generated_variables(member.name, member.leases, member.subnets, network, default_routes=routed)
    if given := member.machine.spec.pre_provisioned:
        # Temper knows nothing else of its networks, so the set's own variables may say the rest.
        variables = ({f"{network.replace('-', '_')}_ip": given.address} if is_ip(given.address) else {}) | {
            name: value for name, value in variables.items() if name not in _given_names(revision, member)
        }
    more = {
        "temper_set": revision.node_set,
        "temper_host": _of_host(member),
        "temper_version": revision.release.version,
        "temper_images": revision.release.images,
        "temper_registries_conf": revision.registries,
    }
    return variables | {name: value for name, value in more.items() if value is not None}


def _given_names(revision: Revision, member: Member) -> set[str]:
    own = revision.members.get(member.name) or FrozenMember()
    return {*revision.values, *revision.ansible.vars, *own.values, *own.ansible.vars}


def overridden_by(revision: Revision, member: Member, extra: Json) -> Json:
    """The extra variables that take the place of a value that the machine would otherwise get."""
    host = play_host(revision, member)
    usual = host.variables if host else {}
    return {name: value for name, value in extra.items() if usual.get(name, value) != value}
