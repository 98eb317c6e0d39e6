"""What `--help` adds to the docstrings: whole summaries, an example, and a word for each value in place of its type."""

import re
from typing import Any

EXAMPLES = {
    "status": "-A -l topology.kubernetes.io/zone=rack-1",
    "why": "web-0",
    "ui": "-A",
    "history": "host/r1-u09",
    "doctor": "-n metal",
    "support-bundle": "bundle.tar.gz",
    "diff": "-f manifests/ --prune",
    "pause": "host/r1-u09",
    "resume": "host/r1-u09",
    "protect": "machine/db-0",
    "unprotect": "machine/db-0",
    "inventory": "compute > inventory.yaml",
    "demo": "--keep",
    "import": "rack.xlsx -n metal > rack.yaml",
    "import netbox": "https://netbox.example.com --site fra1 --role server -n metal > fra1.yaml",
    "backup": "fleet.backup --secrets --passphrase-file passphrase",
    "restore": "fleet.backup --passphrase-file passphrase --dry-run",
    "prepare-move": "-n metal",
    "completion": "zsh",
    "machine list": "--group-by image",
    "machine drain": "web-0",
    "machine reboot": "web-0",
    "machine reprovision": "web-0",
    "machine retry": "web-0",
    "machine cancel": "web-0",
    "machine logs": "web-0",
    "machine delete": "web-0",
    "set approve": "compute",
    "set cancel": "compute",
    "rollout plan": "compute --disruption Reboot --batches 1,50%",
    "rollout start": "compute --batches 1,50% --watch",
    "rollout watch": "new-kernel",
    "rollout pause": "new-kernel",
    "rollout resume": "new-kernel",
    "rollout approve": "new-kernel",
    "rollout cancel": "new-kernel",
    "rollout withdraw": "new-kernel",
    "rollout retry": "new-kernel --watch",
    "rollout undo": "new-kernel --watch",
    "rollout logs": "new-kernel --machine compute-3",
    "host list": "-A -o csv > servers.csv",
    "host maintenance": "r1-u09 --reason 'replacing a DIMM'",
    "host power": "r1-u09 on",
    "host locate": "r1-u09",
    "host console": "r1-u07",
    "host rotate-password": "-l topology.kubernetes.io/zone=rack-1",
    "host retire": "r1-u09",
    "host certificate": "r1-u09 -o json",
    "host check": "192.0.2.9 --username root",
    "host discover": "192.0.2.0/24 --credentials-secret bmc-login > hosts.yaml",
    "host take-over": "r1-u09",
    "host configure": "r1-u09",
    "host erase": "r1-u09 --secure",
    "host inspect": "-l rack=r1",
    "host burn-in": "r1-07 --duration 12h",
    "host adopt": "r1-u09 --machine db-0 --class storage",
    "host replace": "r1-u09",
    "host trust": "-l topology.kubernetes.io/zone=rack-1",
    "host cancel": "r1-u09",
    "host confirm-off": "r1-u09",
    "network-boot dhcp-config": "dnsmasq --address 192.0.2.2 > /etc/dnsmasq.d/temper.conf",
    "lab up": "--servers 10",
    "lab env": "> lab.env",
    "lab servers": "-o json",
    "lab power": "lab-0 off",
    "lab fault": "lab-0 bmc-down",
    "lab stop": "worker --kill",
    "lab start": "worker",
    "lab down": "",
    "lab fetch": "",
    "ramdisk build": "-o agent.iso",
}
_WORDS = {"path": "FILE", "int": "N", "int range": "N"}


def describe(path: str, command: Any) -> None:
    command.short_help = re.split(r"(?<=\.)\s", command.help, maxsplit=1)[0]
    command.epilog = f"\b\nExample: temper {path} {EXAMPLES[path]}".rstrip()  # \b keeps the line from being wrapped
    for parameter in command.params:
        if parameter.type_descriptor.is_choice:
            continue
        if parameter.param_type_name == "argument":
            parameter.display_type_rich = lambda ctx: None  # typer has no setting for this
        elif not parameter.metavar and not parameter.is_flag:
            word = max(parameter.opts, key=len).rpartition("-")[2].upper()
            parameter.metavar = _WORDS.get(parameter.display_type(None).strip("<>"), word)
