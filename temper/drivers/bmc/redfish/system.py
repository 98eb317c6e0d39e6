"""The ComputerSystem that a Host's address leads to, as last read."""

import re
from functools import cached_property
from urllib.parse import urlsplit

from temper.api.base import Json
from temper.api.host import Hardware, Power
from temper.api.problems import Reason, Waiting
from temper.drivers.bmc.redfish import processors
from temper.drivers.bmc.redfish.errors import Unsupported
from temper.drivers.bmc.redfish.extras import text
from temper.drivers.bmc.redfish.line import Line, etag_of
from temper.drivers.bmc.redfish.login import ROOT
from temper.rules.hosts.identity import server_uuid

MAX_MANAGERS = 8


class System:
    def __init__(self, line: Line, address: str) -> None:
        self.line = line
        known = line.login.systems
        # The remembered path is popped, so that a failed read makes the next visit search afresh.
        self.path = known.pop(address, "") or self._find(address)
        self.refresh()
        known[address] = self.path

    def refresh(self) -> None:
        response = self.line.get(self.path)
        self.json: Json = dict(response.json())
        self.path, self.etag = response.url, etag_of(response)

    @property
    def uuid(self) -> str:
        if uuid := server_uuid(str(self.json.get("UUID"))):
            return uuid
        raise Unsupported("it reports no UUID that tells this server from others")

    @property
    def power(self) -> Power:
        state = self.json.get("PowerState")
        return Power(state) if state in list(Power) else Power.UNKNOWN

    def is_made_by(self, *vendors: str) -> bool:
        """Old firmware, and servers sold under another name, name their maker only beside `Manufacturer`."""
        names = [self.json.get("Manufacturer"), *(self.json.get("Oem") or {}), *self.line.login.makers]
        return not set(vendors).isdisjoint(re.findall("[a-z]+", " ".join(map(str, names)).lower()))

    @cached_property
    def managers(self) -> list[Json]:
        links = self.json.get("Links") or {}
        managers = links.get("ManagedBy") or links.get("Managers") or []
        return [self.line.read(manager["@odata.id"]) for manager in managers[:MAX_MANAGERS]]

    def hardware(self) -> Hardware:
        summary = self.json.get("ProcessorSummary") or {}
        gibibytes = (self.json.get("MemorySummary") or {}).get("TotalSystemMemoryGiB")
        macs = (text(nic.json().get("MACAddress")) for nic in self.line.members(self.json.get("EthernetInterfaces")))
        return Hardware(
            uuid=self.uuid,
            manufacturer=text(self.json.get("Manufacturer")),
            model=text(self.json.get("Model")),
            serial=text(self.json.get("SerialNumber")),
            sku=text(self.json.get("SKU")),
            architecture=processors.architecture(self.line, self.json),
            cpus=summary.get("LogicalProcessorCount") or summary.get("Count"),
            memory=f"{round(gibibytes)}Gi" if gibibytes else None,
            macs=sorted({mac.lower() for mac in macs if mac}),
        )

    def _find(self, address: str) -> str:
        path = urlsplit(address).path
        if path.rstrip("/") not in ("", "/redfish", "/redfish/v1", "/redfish/v1/Systems"):
            return path
        paths = system_paths(self.line)
        if len(paths) > 1:
            raise Waiting(
                Reason.BMC_UNSUPPORTED,
                f"The BMC at {address} has {len(paths)} systems: {', '.join(paths[:8])}.",
                "End spec.bmc.address with the path of one.",
            )
        return paths[0]


def system_paths(line: Line) -> list[str]:
    systems = line.read_if_present((line.read(ROOT).get("Systems") or {}).get("@odata.id"))
    if paths := [str(member["@odata.id"]) for member in systems.get("Members") or []]:
        return paths
    raise Unsupported("it lists no server", "Give the address of a server's BMC, not a switch's or a chassis's.")
