"""What a simulated system learns from its seed. The lab's image stands for whichever system the seed is for."""

import json
import re
from dataclasses import dataclass

import yaml

from temper.agent import first_boot
from temper.api.base import Json
from temper.drivers.firstboot import config_drive, ignition
from temper.rules.machines import data_urls


@dataclass(frozen=True)
class Seed:
    meta_data: Json
    network: Json | None
    vendor_data: str = ""
    call: dict[str, str] | None = None
    """The settings of its first-boot call, if it makes one."""
    has_ssh: bool = True
    has_cloud_init: bool = False


def seed_of(files: dict[str, bytes]) -> Seed | None:
    if "meta-data" not in files:
        return _by_ignition(json.loads(files[config_drive.USER_DATA])) if config_drive.USER_DATA in files else None
    meta_data, network = (yaml.safe_load(files.get(name, b"")) for name in ("meta-data", "network-config"))
    if "vendor-data" not in files:
        return Seed(meta_data, network, has_ssh=False)  # Talos
    script = files["vendor-data"].decode()
    settings = re.findall(r'^main\("(.+)"\)$', script, re.MULTILINE)  # a boot hook has none
    return Seed(meta_data, network, script, first_boot.decode(settings[-1]) if settings else None, has_cloud_init=True)


def _by_ignition(config: Json) -> Seed:
    """From the files that Ignition would write. Of the network it takes only the MACs."""
    written = {
        file["path"]: data_urls.decoded(file["contents"]["source"], None).decode()
        for file in config["storage"]["files"]
    }
    curl = {key: json.loads(value) for key, value in re.findall(r"^(\S+) = (.+)$", written[ignition.SETTINGS], re.M)}
    call = {
        "url": curl["url"].removesuffix("/v1/first-boot"),
        "ca": written.get(curl.get("cacert"), ""),
        "token": curl["header"].split()[-1],
    }
    macs = re.findall(r"^PermanentMACAddress=(.+)$", "".join(written.values()), re.M)
    network = {"ethernets": {mac: {"match": {"macaddress": mac}} for mac in macs}}
    keys = [key for user in config["passwd"]["users"] for key in user["sshAuthorizedKeys"]]
    given = {"local-hostname": written["/etc/hostname"].strip(), "public-keys": keys}
    return Seed(json.loads(written[ignition.META_DATA]) | given, network, call=call)
