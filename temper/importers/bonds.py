"""A bond, from the kernel's own names for its mode and its options, as every source has them."""

import re
from collections.abc import Callable, Sequence

import yaml

from temper.api.interfaces import MODES_WITH, Bond, Interface, Network
from temper.importers import values
from temper.importers.source import Field

# In the order of the kernel's numbers, which a source may give instead.
_MODES = ("balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb")
_HASH_POLICIES = ("layer2", "layer3+4", "layer2+3", "encap2+3", "encap3+4")
_LACP_RATES = ("slow", "fast")


def _named_or_numbered(names: Sequence[str]) -> Callable[[str], str]:
    known = {str(number): name for number, name in enumerate(names)} | {name: name for name in names}

    def parse(text: str) -> str:
        if text not in known:
            raise ValueError(f"must be {', '.join(names[:-1])} or {names[-1]}")
        return known[text]

    return parse


def bond_of(at: Field, mode: Field, members: dict[str, str], options: dict[str, Field]) -> Bond | None:
    """`members` has the NIC's name for each of the source's. With no mode, it is active-backup."""
    name = mode.take(_named_or_numbered(_MODES)) or "active-backup"
    readers: dict[str, tuple[str, Callable[[str], object]]] = {
        "xmit_hash_policy": ("hashPolicy", _named_or_numbered(_HASH_POLICIES)),
        "lacp_rate": ("lacpRate", _named_or_numbered(_LACP_RATES)),
        "miimon": ("monitorIntervalMs", values.whole(1, 60000)),
        "primary": ("primary", lambda text: members.get(text, text)),
    }
    settings = {}
    for key, option in options.items():
        setting, read = readers.get(re.sub("^bond_", "", key.replace("-", "_")), ("", None))
        if read is None:
            option.drop("Of a bond's options, Temper has xmit_hash_policy, lacp_rate, miimon and primary.")
        elif name not in MODES_WITH.get(setting, _MODES):
            option.drop(f"It does nothing in the mode {name}.")
        elif setting == "monitorIntervalMs" and option.text == "0":
            option.drop("Temper's bonds always watch their links.")
        elif setting == "primary" and read(option.text) not in members.values():
            option.drop("It is none of the bond's members.")
        elif option:
            settings[setting] = option.take(read)
    return at.build(Bond, mode=name, members=list(members.values()), **settings)


def for_the_class(interfaces: list[Interface], networks: list[Network]) -> str:
    """The lines for a class that the import cannot make, since the source has no image. They are YAML."""
    parts: dict[str, Sequence[Interface | Network]] = {"interfaces": interfaces, "networks": networks}
    spec = {key: [each.model_dump(exclude_defaults=True) for each in listed] for key, listed in parts.items() if listed}
    return yaml.safe_dump(spec, default_flow_style=True, sort_keys=False, width=float("inf")).strip()
