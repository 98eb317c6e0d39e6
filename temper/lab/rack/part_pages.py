"""The Redfish pages of a server's processors, drives and event log, which the emulator lacks."""

from temper.api.base import Json
from temper.lab.rack.server import NIC_MEGABITS, PROCESSOR, Server

_ENABLED = {"State": "Enabled", "Health": "OK"}


def page_at(server: Server, system: str, path: str) -> Json | None:
    """`system` is the path of the server's own page."""
    if not path.startswith((f"{system}/Processors", f"{system}/Storage", f"{system}/LogServices")):
        return None
    drives = {
        f"{system}/Storage/1/Drives/{number}": _member("Drive.v1_4_0", str(number))
        | {"CapacityBytes": disk.stat().st_size, "MediaType": "SSD", "Model": "Lab disk"}
        | {"SerialNumber": server.serial_of(disk), "Status": _ENABLED}
        for number, disk in enumerate(server.disks)
        if not server.controller.describe(disk)
    }
    log = f"{system}/LogServices/SEL"
    failure = _member("LogEntry.v1_4_0", "1") | {
        "@odata.id": f"{log}/Entries/1",
        "EntryType": "Event",
        "Severity": "Critical",
        "Created": "2026-01-05T08:30:00+00:00",
        "Message": "Power supply 2 has failed.",
    }
    processor = {"ProcessorType": "CPU", "Model": PROCESSOR, "Status": _ENABLED}
    controllers = ("1", "RAID") if server.controller.drives else ("1",)
    pages = drives | {
        f"{system}/Processors": _collection("Processor", [_link(f"{system}/Processors/CPU")]),
        f"{system}/Processors/CPU": _member("Processor.v1_3_0", "CPU") | processor,
        f"{system}/Storage": _collection("Storage", [_link(f"{system}/Storage/{id_}") for id_ in controllers]),
        f"{system}/Storage/1": _member("Storage.v1_4_0", "1") | {"Drives": [*map(_link, drives)]},
        f"{system}/LogServices": _collection("LogService", [_link(log)]),
        log: _member("LogService.v1_1_0", "SEL") | {"Entries": _link(f"{log}/Entries")},
        f"{log}/Entries": _collection("LogEntry", [failure] * ("psu-fails" in server.faults)),
    }
    return _link(path) | pages[path] if path in pages else None


def complete(server: Server, system: str, path: str, page: Json) -> None:
    """Adds to one of the emulator's own pages."""
    if path == system:
        page |= {name: _link(f"{system}/{name}") for name in ("Processors", "Storage", "LogServices")}
        page["Status"] = _ENABLED | {"HealthRollup": "Critical" if "psu-fails" in server.faults else "OK"}
    elif path.startswith(f"{system}/EthernetInterfaces/"):
        page |= {"SpeedMbps": NIC_MEGABITS, "LinkStatus": "LinkUp"}


def _link(path: str) -> Json:
    return {"@odata.id": path}


def _member(schema: str, id_: str) -> Json:
    kind = schema.partition(".")[0]
    return {"@odata.type": f"#{schema}.{kind}", "Id": id_, "Name": f"{kind} {id_}"}


def _collection(kind: str, members: list[Json]) -> Json:
    name = f"{kind}Collection"
    return {"@odata.type": f"#{name}.{name}", "Name": name, "Members": members, "Members@odata.count": len(members)}
