"""Subnets, which are put together from many places of the input before they are made."""

from collections import defaultdict
from dataclasses import dataclass, field
from ipaddress import collapse_addresses, ip_address, ip_network
from typing import Any

from temper.api.base import Metadata
from temper.api.subnet import Range, Subnet, SubnetSpec
from temper.importers.output import Output
from temper.importers.source import Field
from temper.importers.values import IpNetwork, as_name
from temper.rules.network.subnets import fault_of, routers_astray


@dataclass
class Draft:
    at: Field
    namespace: str
    name: str
    network: str
    cidr: IpNetwork
    ranges: list[Range] = field(default_factory=list)
    """With no ranges, the Subnet gives out only fixed addresses: the source does not say that the others are free."""
    claims: dict[str, str] = field(default_factory=dict)
    """Addresses that the source has given out, by holder."""
    nameservers: list[str] = field(default_factory=list)
    settings: dict[str, tuple[object, Field]] = field(default_factory=dict)

    def add_nameservers(self, addresses: list[str]) -> None:
        self.nameservers = list(dict.fromkeys([*self.nameservers, *addresses]))

    def spec(self, exclude: list[str]) -> SubnetSpec | None:
        settings = {"nameservers": self.nameservers} | {key: value for key, (value, _) in self.settings.items()}
        values = {"network": self.network, "cidr": str(self.cidr), "ranges": self.ranges, **settings}
        return self.at.build(SubnetSpec, exclude=exclude, **values)

    def setting(self, name: str) -> object:
        return self.settings[name][0] if name in self.settings else None

    def agree(self, at: Field, setting: str, value: object) -> None:
        """A Subnet has one gateway, one VLAN and so on, where the source may have one for each server."""
        if at.raw.value and not value and at.text != "0" and not isinstance(value, list):
            return  # its fault has been reported
        known, first = self.settings.setdefault(setting, (value or None, at))
        if known != (value or None):
            at.error(f"It differs from {first.place}, and the Subnet {self.cidr} has one {setting} setting for all.")

    def fill(self, at: Field, setting: str, value: object) -> None:
        """As `agree`, for a setting that the Subnet's own source may have left out."""
        if not self.setting(setting):
            self.settings.pop(setting, None)
        self.agree(at, setting, value)


class Subnets:
    def __init__(self) -> None:
        self._drafts: dict[tuple[str, str], dict[IpNetwork, Draft]] = defaultdict(dict)
        self._in_use: dict[str, set[str]] = defaultdict(set)

    def draft(self, at: Field, namespace: str, network: str, cidr: IpNetwork, name: str = "") -> Draft:
        drafts = self._drafts[namespace, network]
        if cidr not in drafts:
            drafts[cidr] = Draft(at, namespace, as_name(name or f"{network}-{cidr}"), network, cidr)
        return drafts[cidr]

    def of(self, namespace: str, network: str) -> list[Draft]:
        return list(self._drafts.get((namespace, network), {}).values())

    def in_use(self, namespace: str, address: str) -> None:
        """Has every Subnet of the namespace exclude the address."""
        self._in_use[namespace].add(address)

    def finish(self, output: Output) -> None:
        drafts = [draft for by_cidr in self._drafts.values() for draft in by_cidr.values()]
        widest: Draft | None = None
        for draft in sorted(drafts, key=lambda draft: (draft.namespace, draft.cidr.version, draft.cidr)):
            if widest and widest.namespace == draft.namespace and widest.cidr.overlaps(draft.cidr):
                draft.at.note(f"Its Subnet overlaps that of {widest.at.place}, and Temper uses only one. Merge them.")
            else:
                widest = draft
        for draft in drafts:
            spec = draft.spec(self._exclusions(draft))
            # In a rack list, which is typed by hand, a router outside the subnet is likely a typo and stays an error.
            if spec and draft.at.origin.unit != "row" and routers_astray(spec):
                spec.on_link = True
                draft.at.note("A router lies outside its subnet, so the Subnet has onLink. Check that this is meant.")
            made = output.add(draft.at, Subnet, Metadata(name=draft.name, namespace=draft.namespace), spec)
            if made and (fault := fault_of(made, [], {})):
                draft.at.error(fault.message)

    def _exclusions(self, draft: Draft) -> list[str]:
        if not draft.ranges:
            return [str(draft.cidr)]
        known = self._in_use[draft.namespace]
        taken: list[Any] = [ip_network(address) for address in known if ip_address(address) in draft.cidr]
        return [str(block[0] if block.num_addresses == 1 else block) for block in collapse_addresses(taken)]
