"""Knows a Talos machine config, and what a class needs for one. A ValueError completes "The user data ..."."""

import re

import yaml

from temper.api.machine_class import MachineClassSpec
from temper.rules.machines.cloud_init_input import MAX_DEPTH, is_too_large

# A lone CR ends a line of YAML too. A no-break space is a mistake, which `check` then places.
_VERSION = re.compile(r"""(?:^|\r)version:[ \t\xa0]*["']?v1alpha1\b""", re.M)
_MACHINE = re.compile(r"(?:^|\r)machine:", re.M)


def is_meant(text: str) -> bool:
    return bool(_VERSION.search(text) and _MACHINE.search(text))


def check(text: str, *, zipped: bool) -> None:
    if zipped:
        raise ValueError("is a Talos config in gzip, which Talos does not unpack")
    try:
        too_large = is_too_large(text)
    except (yaml.YAMLError, UnicodeError) as error:
        where = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise ValueError(f"is not valid YAML{where}; check it with `talosctl validate --mode cloud`") from None
    if too_large:
        raise ValueError(f"nests more than {MAX_DEPTH} deep, or stands for too many values")


def check_class(spec: MachineClassSpec) -> None:
    if spec.kubernetes is None:
        raise ValueError("is for Talos, whose only proof of a boot is its Node, so the class needs `kubernetes`")
    if any(interface.bridge for interface in spec.interfaces):
        raise ValueError("is for Talos, which takes no bridge from Temper; move the class's bridges into it")
    if any(interface.bond and interface.bond.primary for interface in spec.interfaces):
        raise ValueError("is for Talos, which takes no bond's primary from Temper; leave that out of the class")
