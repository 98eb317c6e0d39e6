"""Hosts and machines as rows, for a table, a spreadsheet or a program."""

from collections import Counter

from temper.api.base import ZONE, Json, Resource
from temper.api.fields import size_in_bytes
from temper.api.host import Hardware, Host
from temper.api.machine import MetalMachine
from temper.clients.kubernetes import Kube
from temper.commands.diagnose.situation import Situation, read_situation, selected
from temper.rules.fleet.members import natural_order

HOST_COLUMNS = (
    *("namespace", "name", "state", "reason", "power", "zone", "site", "manufacturer", "model", "serial"),
    *("cpus", "memoryGiB", "machine", "image", "bmc", "uuid"),
)
MACHINE_COLUMNS = (
    *("namespace", "name", "state", "reason", "set", "class", "host", "zone", "site", "model", "node", "addresses"),
    *("image", "imageDigest"),
)


async def host_rows(kube: Kube, namespace: str | None, selector: str) -> list[Json]:
    situation = await read_situation(kube, namespace)
    chosen = await selected(kube, situation, namespace, selector) if selector else situation.resources
    return _in_order([host_row(situation, host) for host in chosen if isinstance(host, Host)])


async def machine_rows(kube: Kube, namespace: str | None, selector: str) -> list[Json]:
    """A selector matches a machine by its own labels, as for kubectl."""
    situation = await read_situation(kube, namespace)
    chosen = await selected(kube, situation, namespace, selector) if selector else situation.resources
    return _in_order([_of_machine(situation, machine) for machine in chosen if isinstance(machine, MetalMachine)])


def _in_order(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=lambda row: (row["namespace"], natural_order(row["name"])))


def _common(resource: Resource, host: Host | None) -> Json:
    ready = resource.status.condition("Ready") if resource.status else None
    hardware = (host and host.status and host.status.hardware) or Hardware(uuid="")
    return {
        "namespace": resource.namespace,
        "name": resource.name,
        "reason": ready.reason if ready else None,
        "zone": (host or resource).metadata.labels.get(ZONE),
        "site": host.spec.site if host else None,
        "manufacturer": hardware.manufacturer,
        "model": hardware.model,
        "serial": hardware.serial,
        "cpus": hardware.cpus,
        "memoryGiB": size_in_bytes(hardware.memory) // 2**30 if hardware.memory else None,
        "uuid": hardware.uuid or None,
        "labels": (host.metadata.labels if host else {}) | resource.metadata.labels,
    }


def host_row(situation: Situation, host: Host) -> Json:
    status, machine = host.status, situation.machine_on(host)
    row = _common(host, host) | {
        "state": status and status.state,
        "power": status and status.power,
        "machine": status and status.machine,
        "image": machine.status.image.url if machine and machine.status and machine.status.image else None,
        "bmc": host.spec.bmc.address,
    }
    return {column: row[column] for column in (*HOST_COLUMNS, "labels")}


def _of_machine(situation: Situation, machine: MetalMachine) -> Json:
    status = machine.status
    image, addresses = (status.image, status.addresses or []) if status else (None, [])
    row = _common(machine, situation.host_of(machine) if status and status.host else None) | {
        "state": status and status.phase,
        "set": machine.node_set,
        "class": machine.spec.machine_class or None,
        "host": status and status.host,
        "node": status and status.node,
        "addresses": [address.address for address in addresses if address.type == "InternalIP"],
        "image": image and image.url,
        "imageDigest": image and image.digest,
    }
    return {column: row[column] for column in (*MACHINE_COLUMNS, "labels")}


def grouped(rows: list[Json], keys: list[str]) -> list[Json]:
    """How many rows have each value. A key that is no column is a label's, as is one that begins with `label:`."""

    def value(row: Json, key: str) -> object:
        is_column = key in row and key not in ("labels", "addresses")
        return row[key] if is_column else row["labels"].get(key.removeprefix("label:"))

    counts = Counter(tuple(value(row, key) for key in keys) for row in rows)
    in_order = sorted(counts, key=lambda values: [(value is None, natural_order(str(value))) for value in values])
    return [dict(zip(keys, values, strict=True)) | {"count": counts[values]} for values in in_order]
