"""Which addresses a machine gets: for each of its networks, one of each IP version that is offered to its Host."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_address

from temper.api.fields import is_ip
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Polling, Problem, Reason, Waiting
from temper.api.subnet import AddressLease, LeaseState, Subnet
from temper.rules.hosts.booting import is_fenced
from temper.rules.hosts.restores import is_in_doubt, lost_on
from temper.rules.network.subnets import (
    IpAddress,
    can_be_chosen,
    can_be_fixed,
    fault_of,
    first_free,
    is_checked,
    network_of,
)
from temper.state.record import HostFacts, MachineFacts
from temper.state.subnet_record import SubnetFacts

ADDRESS_WAITS = (
    *(Reason.NO_SUBNET, Reason.SUBNET_FULL, Reason.SUBNET_INVALID, Reason.SUBNET_OVERLAPS),
    *(Reason.ADDRESS_TAKEN, Reason.ADDRESS_UNUSABLE, Reason.IN_PROGRESS),
)
"""Every reason for which `assign` may wait."""


@dataclass(frozen=True)
class Assignment:
    subnet: Subnet
    address: IpAddress


@dataclass(frozen=True)
class AddressBook:
    """All that one namespace knows about addresses."""

    subnets: list[Subnet]
    subnet_facts: dict[str, SubnetFacts]
    leases: list[AddressLease]
    machines: list[MetalMachine]
    machine_facts: list[MachineFacts]

    @cached_property
    def holders(self) -> dict[IpAddress, tuple[str, str]]:
        """The id and name of each address's machine. Machines' Records count too, so a lost lease frees no address."""
        recorded = {
            ip_address(address): (facts.id, facts.name)
            for facts in self.machine_facts
            for address in facts.leased
            if is_ip(address)
        }
        leased = (lease.spec for lease in self.leases)
        return recorded | {ip_address(lease.address): (lease.machine_id, lease.machine) for lease in leased}

    @cached_property
    def spoken_for(self) -> set[IpAddress]:
        fixed = (
            address for machine in self.machines for listed in machine.spec.addresses.values() for address in listed
        )
        given = (machine.spec.pre_provisioned.address for machine in self.machines if machine.spec.pre_provisioned)
        return {*self.holders, *map(ip_address, (*fixed, *filter(is_ip, given)))}

    def obstacle(self, subnet: Subnet) -> Problem | None:
        if subnet.fault:
            return Problem(reason=Reason.SUBNET_INVALID, message=f"Cannot read {subnet.fault}.", remedy="Correct it.")
        if subnet.deleting or subnet.paused:
            message = f"Subnet {subnet.name} is {'being deleted' if subnet.deleting else 'paused'}."
            return Problem(reason=Reason.NO_SUBNET, message=message, remedy="It gives out no more addresses.")
        if not is_checked(subnet, self.subnet_facts.get(subnet.name)):
            return Problem(reason=Reason.IN_PROGRESS, message=f"Subnet {subnet.name} is being checked.")
        return fault_of(subnet, self.subnets, self.subnet_facts)


def assign(
    book: AddressBook, machine: MetalMachine, id_: str, host: Host, class_snapshot: MachineClassSpec
) -> list[Assignment]:
    """All of them or none, so that a machine that must wait hoards nothing."""
    require_static(class_snapshot, "spec.addresses", machine.spec.addresses)
    networks = [network.network for network in class_snapshot.networks if not network.dhcp]
    return [assignment for network in networks for assignment in _on_network(book, network, machine, id_, host)]


def require_static(class_snapshot: MachineClassSpec, field: str, named: Iterable[str]) -> None:
    """A machine's `field` can give addresses only to networks that its class has, and that do not ask DHCP."""
    networks = {network.network: network for network in class_snapshot.networks}
    for name in sorted(named):
        if name not in networks or networks[name].dhcp:
            fault = "has dhcp in the class" if name in networks else "the class does not have"
            message = f"{field} names the network {name}, which {fault}."
            raise Waiting(Reason.ADDRESS_UNUSABLE, message, "Correct the one or the other.")


def _on_network(book: AddressBook, network: str, machine: MetalMachine, id_: str, host: Host) -> list[Assignment]:
    offered = [
        subnet
        for subnet in sorted(book.subnets, key=lambda subnet: subnet.name)
        if subnet.spec.network == network and subnet.spec.host_selector.matches(host.metadata.labels)
    ]
    if not offered:
        message = f"No Subnet of the network {network} selects Host {host.name}."
        raise Waiting(Reason.NO_SUBNET, message, "Create one, or widen a hostSelector.")
    wanted = dict.fromkeys(map(ip_address, machine.spec.addresses.get(network, [])))
    assignments = [_fixed(book, offered, address, id_) for address in wanted]
    for version in sorted(
        {network_of(subnet.spec).version for subnet in offered} - {address.version for address in wanted}
    ):
        assignments.append(
            _chosen(book, [subnet for subnet in offered if network_of(subnet.spec).version == version], id_)
        )
    return assignments


def _fixed(book: AddressBook, offered: list[Subnet], address: IpAddress, id_: str) -> Assignment:
    holder_id, holder = book.holders.get(address, (id_, ""))
    if holder_id != id_:
        remedy = f"Choose another. If that machine is gone and its server off, delete the AddressLease for {address}."
        raise Waiting(Reason.ADDRESS_TAKEN, f"The address {address} is held by the machine {holder}.", remedy)
    homes = [subnet for subnet in offered if can_be_fixed(subnet.spec, address)]
    if not homes:
        cidrs = ", ".join(subnet.spec.cidr for subnet in offered)
        message = f"{address} is not an address that a machine can have in this Host's Subnets ({cidrs})."
        raise Waiting(Reason.ADDRESS_UNUSABLE, message, "Correct spec.addresses.")
    return Assignment(_usable(book, homes)[0], address)


def _chosen(book: AddressBook, offered: list[Subnet], id_: str) -> Assignment:
    held = [address for address, (holder, _) in book.holders.items() if holder == id_]
    if any(facts.id == id_ and facts.bound for facts in book.machine_facts):
        # It is being installed again, and keeps what it has even if the Subnet would no longer give it.
        for subnet in offered:
            if kept := [address for address in held if can_be_fixed(subnet.spec, address)]:
                return Assignment(subnet, min(kept, key=int))
    usable = _usable(book, offered)
    for subnet in usable:
        if kept := [address for address in held if can_be_chosen(subnet.spec, address)]:
            return Assignment(subnet, min(kept, key=int))
    for subnet in usable:
        if address := first_free(subnet.spec, book.spoken_for):
            return Assignment(subnet, address)
    message = f"No address is free in Subnet {', '.join(subnet.name for subnet in usable)}."
    raise Waiting(Reason.SUBNET_FULL, message, "Widen its ranges, add a Subnet, or delete a machine.")


def _usable(book: AddressBook, subnets: list[Subnet]) -> list[Subnet]:
    obstacles = [book.obstacle(subnet) for subnet in subnets]
    if all(obstacles) and obstacles[0]:
        raise Waiting.of(obstacles[0])
    return [subnet for subnet, obstacle in zip(subnets, obstacles, strict=True) if obstacle is None]


def present_addresses(
    book: AddressBook, machine: MetalMachine, id_: str, host: Host, seen: list[str]
) -> list[Assignment]:
    """Of an adopted server: its fixed addresses and those `seen` on its Node, as far as a Subnet has them."""
    fixed = (address for listed in machine.spec.addresses.values() for address in listed)
    shown = []
    for text in seen:
        with contextlib.suppress(ValueError):  # a Node may say anything
            shown.append(ip_address(text))
    retained = {ip_address(lease.spec.address) for lease in book.leases if lease.spec.state == LeaseState.RETAINED}
    shown += [ip_address(lease.spec.address) for lease in book.leases if lease.spec.machine_id == lost_on(host.name)]
    offered = [subnet for subnet in book.subnets if subnet.spec.host_selector.matches(host.metadata.labels)]
    assignments = []
    for address in dict.fromkeys([*map(ip_address, fixed), *shown]):
        homes = [subnet for subnet in offered if can_be_fixed(subnet.spec, address) and not subnet.deleting]
        if not homes:
            continue
        holder_id, holder = book.holders.get(address, (id_, ""))
        # A lease is Retained for the sake of a server that may still have the address. This is that server.
        if holder_id != id_ and not (address in retained and address in shown):
            raise Polling(
                Reason.ADDRESS_TAKEN,
                f"The server has the address {address}, which is held by the machine {holder}.",
                f"Find out which of the two has it. If that machine is gone, delete the AddressLease for {address}.",
            )
        assignments.append(Assignment(min(homes, key=lambda subnet: book.obstacle(subnet) is not None), address))
    return assignments


def is_stray(lease: AddressLease, holder: MachineFacts | None) -> bool:
    """Whether an abandoned attempt left this lease Reserved. No server has been told of such an address."""
    if lease.spec.state != LeaseState.RESERVED:
        return False
    if holder is None or holder.id != lease.spec.machine_id:
        return True
    return holder.bound and lease.spec.address not in holder.leased


def may_release(host: HostFacts, *, bound: bool) -> bool:
    """The addresses are on no disk, or the server is off. `bound`: the machine has begun an install."""
    install = host.install
    written = bound if install is None else install.on_disk or is_in_doubt(host)
    return not written or is_fenced(host)
