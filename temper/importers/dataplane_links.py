"""The interface, bond, VLAN and gateway with which the OpenStack dataplane operator installs a set's servers."""

from temper.api.interfaces import Interface, Network
from temper.importers import bonds, values
from temper.importers.dataplane_generated import MANAGEMENT
from temper.importers.job import Job
from temper.importers.manifests import Manifest


def convert(job: Job, source: Manifest, networks: dict[str, str]) -> None:
    """The VLAN and the gateway go to the Subnet. The rest belongs in the class, which the user writes."""
    metal, management = source.spec["baremetalSetTemplate"], networks.get(MANAGEMENT, MANAGEMENT)
    if len(drafts := job.subnets.of(source.namespace, management)) == 1:
        for key, setting, read in (("ctlplaneVlan", "vlan", values.vlan), ("ctlplaneGateway", "gateway", values.ip)):
            if metal[key]:
                drafts[0].fill(metal[key], setting, metal[key].take(read))
    if not (name := metal["ctlplaneInterface"].take(values.interface_name)):
        return
    interfaces = []
    if wanted := metal["ctlplaneBond"]:
        members = {member: member for member in wanted["bondInterfaces"].take_all(values.interface_name)}
        bond = bonds.bond_of(wanted, wanted["bondMode"], members, wanted["bondOptions"].entries())
        interfaces.append(Interface(name=name, bond=bond))
    sections = (source.spec["nodeTemplate"], *source.spec["nodes"].entries().values())
    entries = [entry for section in sections for entry in section["networks"].items()]
    routed = {entry["name"].text.lower() for entry in entries if entry["defaultRoute"].take(values.yes)} or {MANAGEMENT}
    own_names = dict.fromkeys([MANAGEMENT, *(entry["name"].text.lower() for entry in entries)])
    attached = [
        Network.model_construct(network=networks.get(own, own), interface=name, default_route=own in routed)
        for own in own_names
    ]
    check = " Move each network that the set's network template has on another interface." * (len(attached) > 1)
    metal["ctlplaneInterface"].note(f"Give the class {bonds.for_the_class(interfaces, attached)}.{check}")
