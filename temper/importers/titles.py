"""Which of a rack list's columns a title means. Case, spaces and punctuation do not count."""

import re
import string
from collections.abc import Iterable
from dataclasses import dataclass, field

from temper.importers import values

# With their other names, among which are EKS Anywhere's.
COLUMNS = {
    "name": ["hostname", "host"],
    "bmc_address": ["bmc_ip", "bmc", "bmc_url"],
    "bmc_port": ["redfish_port"],
    "bmc_protocol": ["bmc_scheme"],
    "bmc_system": ["bmc_system_id", "redfish_system_id"],
    "bmc_username": ["bmc_user"],
    "bmc_password": [],
    "bmc_secret": [],
    "bmc_ca_secret": [],
    "bmc_insecure": [],
    "serial": [],
    "boot_mac": ["mac", "mac_address"],
    "boot_mode": [],
    "boot_method": [],
    "architecture": ["arch"],
    "nics": [],
    "root_disk": ["disk"],
    "root_disk_serial": [],
    "root_disk_wwn": [],
    "site": [],
    "zone": [],
    "labels": [],
    "provisioned": [],
    "class": ["machine_class"],
    "network": [],
    "ip_address": ["ip"],
    "netmask": [],
    "gateway": [],
    "on_link": [],
    "nameservers": [],
    "vlan_id": ["vlan"],
}
NO_SERIAL = ("n/a", "na", "none", "tbd", "unknown", "-", "?")
LABEL = "label "
"""Followed by a label's key, it names a column that holds that label."""

_BMC = r"(bmc|i?drac\d*|ilo\d*|ipmi|xcc\d*|imm\d*|cimc|irmc|ilom|oob)"
_OF_VENDORS = [
    ("name", r"(server|node|system)name"),
    ("bmc_address", rf"{_BMC}(ip(v4)?(addr(ess)?)?|addr(ess)?|url)"),
    ("bmc_address", _BMC),
    ("bmc_username", rf"{_BMC}(user(name)?|login)"),
    ("bmc_password", rf"{_BMC}(pass(word)?|pw)"),
    ("serial", r"servicetag|svctag"),
    ("serial", r"(system|server)?serial(number|no)?|sn"),
    ("boot_mac", r"(nic1|lom1|eth0|pxe)mac(addr(ess)?)?"),
]
"""For each column, the surest title first."""
_ANY_OF_VENDORS = re.compile("|".join(pattern for _, pattern in _OF_VENDORS))
_SIGNS = re.compile(f"[ {re.escape(''.join(sign for sign in string.punctuation if sign not in '-_.'))}]+")


def bare(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.casefold())


_BY_TITLE = {bare(title): column for column, others in COLUMNS.items() for title in (column, *others)}


@dataclass(frozen=True)
class Titles:
    given: dict[str, str] = field(default_factory=dict)
    """A person's word on what titles mean. An empty column leaves that title out."""
    labels: dict[str, str] = field(default_factory=dict)
    """The titles whose cells also become labels, and the key of each."""

    def columns(self, header: Iterable[str]) -> list[str | None]:
        """A person's word comes first, then Temper's own titles, and of a vendor's the leftmost for each column."""
        titles, given = list(map(bare, header)), {bare(title): column for title, column in self.given.items()}
        taken = {given[title] for title in titles if title in given}
        own = {title: column for title, column in _BY_TITLE.items() if column not in taken} | given
        found = [own.get(title) or None for title in titles]
        others = [index for index, title in enumerate(titles) if title not in own and _ANY_OF_VENDORS.fullmatch(title)]
        # A guessed login would overwrite the Secret that the list names.
        barred = ("bmc_username", "bmc_password") if "bmc_secret" in found else ()
        for column, pattern in _OF_VENDORS:
            index = next((index for index in others if re.fullmatch(pattern, titles[index])), None)
            if index is not None and column not in (*found, *barred):
                found[index] = column
        return found

    def label_columns(self, header: Iterable[str]) -> dict[int, str]:
        keys = {bare(title): key for title, key in self.labels.items()}
        return {index: LABEL + keys[title] for index, title in enumerate(map(bare, header)) if title in keys}

    def known(self, header: Iterable[str]) -> int:
        return len(set(self.columns(header)) - {None})

    def absent_from(self, header: Iterable[str]) -> list[str]:
        titles = set(map(bare, header))
        wanted = [*(title for title, column in self.given.items() if column), *self.labels]
        return [title for title in wanted if bare(title) not in titles]


def mapping(text: str) -> tuple[str, str]:
    title, equals, column = text.rpartition("=")
    if not equals or not bare(title) or (column.strip() and bare(column) not in _BY_TITLE):
        raise ValueError(f"must be TITLE=COLUMN, with a title of the sheet and one of {', '.join(COLUMNS)}")
    return title, _BY_TITLE.get(bare(column), "")


def labelling(title: str) -> tuple[str, str]:
    return title, values.label_key(as_label(title).lower())


def as_label(text: str) -> str:
    """Spaces and the signs that no label can hold become dashes. Any other character stays, and so is refused."""
    return _SIGNS.sub("-", text.strip()).strip("-_.")
