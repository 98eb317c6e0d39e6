"""For Talos's `nocloud` platform, which reads NoCloud's files, but no vendor data, and runs nothing of Temper's."""

import copy

from temper.api.base import Json
from temper.drivers.firstboot.cloud_init import as_yaml
from temper.drivers.firstboot.volume import NOCLOUD, volume_of


class Talos:
    def render(self, meta: Json, network: Json | None, user_data: bytes, call: dict[str, str]) -> bytes:
        files = {
            "meta-data": as_yaml(meta | {"hostname": meta["local-hostname"]}),
            "user-data": user_data,
            # Without this file it would not take its host name either.
            "network-config": _network_config(network or {"version": 2}),
        }
        return volume_of(files, label=NOCLOUD)

    def for_new_macs(self, network: Json, first: dict[str, str], wanted: dict[str, str]) -> dict[str, str]:
        return {"network-config": _network_config(network).decode()}  # it reads that at each boot


def _network_config(network: Json) -> bytes:
    network = copy.deepcopy(network)
    for bond in network.get("bonds", {}).values():  # cloud-init's schema wants text there, and Talos a number
        bond["parameters"]["mii-monitor-interval"] = int(bond["parameters"]["mii-monitor-interval"])
    return as_yaml(network)
