"""A class's interfaces, and the networks on them."""

from typing import Literal

from pydantic import Field

from temper.api.base import Model
from temper.api.fields import InterfaceName, NetworkName, checked_by, rule

MODES_WITH = {
    "hashPolicy": ["802.3ad", "balance-xor", "balance-tlb", "balance-alb"],
    "lacpRate": ["802.3ad"],
    "primary": ["active-backup", "balance-tlb", "balance-alb"],
}
"""In any other mode, the kernel refuses or ignores the option."""


class Bond(Model):
    model_config = checked_by(
        *(
            rule(f"!has(self.{option}) || self.mode in {modes}", f"needs the mode {' or '.join(modes)}", option)
            for option, modes in MODES_WITH.items()
        ),
        rule("!has(self.primary) || self.primary in self.members", "must be one of the members", "primary"),
    )

    mode: Literal["802.3ad", "active-backup", "balance-alb", "balance-rr", "balance-tlb", "balance-xor", "broadcast"]
    """Linux's bonding mode. 802.3ad is LACP."""
    members: list[InterfaceName] = Field(min_length=1, max_length=16)
    """Names from the `nics` of the Host, its profile or the class."""
    hash_policy: Literal["layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4"] | None = None
    """What chooses the member for a packet. Left out: layer2, which sends all for one peer through one member."""
    lacp_rate: Literal["slow", "fast"] | None = None
    """How often the switch is asked to send LACP packets: every 30 s, or every second. Left out: slow."""
    monitor_interval_ms: int | None = Field(None, ge=1, le=60000)
    """Milliseconds between checks of the members' links (miimon). Left out: 100."""
    primary: InterfaceName | None = None
    """The member that is used whenever its link is up."""


class Bridge(Model):
    """A Linux bridge with one uplink, and no spanning tree."""

    interface: InterfaceName | None = None
    """The uplink: a bond, or a NIC. Left out: the boot interface."""
    vlan: int | None = Field(None, ge=1, le=4094)
    """The uplink's VLAN. Left out: that of the networks on the bridge, or none."""
    mtu: int | None = Field(None, ge=576, le=65535)
    """Left out: that of the networks on the bridge."""


class Interface(Model):
    """With neither bond nor bridge, it is the Host's NIC of this name."""

    model_config = checked_by(
        rule("!has(self.bond) || !has(self.bridge)", "give either bond or bridge; a bridge can name a bond", "bridge")
    )

    name: InterfaceName
    """The name by which `networks` refer to it."""
    bond: Bond | None = None
    """Makes it a bond."""
    bridge: Bridge | None = None


class Network(Model):
    model_config = checked_by(
        *(
            rule(f"!has(self.{key}) || has(self.dhcp) && self.dhcp", "needs dhcp: true; or set it on the Subnet", key)
            for key in ("vlan", "mtu")
        )
    )

    network: NetworkName
    """Its addresses come from the Subnets of this network that select the Host, unless it has `dhcp`."""
    interface: InterfaceName | None = None
    """One of the class's `interfaces`, or of the Host's `nics`. Left out: the boot interface."""
    default_route: bool = False
    """Through the Subnet's gateway, or the router that DHCP names."""
    dhcp: bool | None = None
    """Its IPv4 address comes from the site's DHCP server, and it needs no Subnet."""
    vlan: int | None = Field(None, ge=1, le=4094)
    """Only with `dhcp`. Left out: untagged."""
    mtu: int | None = Field(None, ge=576, le=65535)
    """Only with `dhcp`. Left out: the interface's own."""
