"""What a Host's hardware takes from the agent, and what of that outlasts a reading of the BMC."""

from datetime import datetime

from temper.api.host import FoundDisk, FoundGpu, FoundNic, Hardware
from temper.api.problems import one_line
from temper.api.reports import AgentReport, Disk, Inventory, SeenNic
from temper.rules.hosts.identity import is_server
from temper.state.record import HostFacts

PARTS = ("processor", "disks", "nics", "gpus")
BY_AGENT = (*PARTS, "cpus", "memory", "inspected", "nics_unsettled")
"""A BMC may count sockets for processors, overlook add-in cards, and know nothing of switches."""


def as_speed(megabits: int | None) -> str | None:
    if not megabits or megabits < 0:
        return None
    return f"{megabits / 1000:g}G" if megabits >= 1000 else f"{megabits}M"


def as_memory(mebibytes: int) -> str:
    return f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi"


def note_report(facts: HostFacts, report: AgentReport, now: datetime) -> None:
    """An agent of an earlier release tells no inventory, and changes nothing."""
    if report.inventory and (hardware := _own(facts, report)):
        hardware.disks = [_disk(disk) for disk in report.disks if disk.attachment == "Local"]
        note_inventory(facts, report, report.inventory)  # first, since it asks whether an agent has looked before
        hardware.inspected = now


def note_inventory(facts: HostFacts, report: AgentReport, seen: Inventory | None) -> None:
    """An order's result brings one too, since by then more switches have been heard."""
    if seen is None or (hardware := _own(facts, report)) is None:
        return
    earlier = {} if seen.settled else {nic.mac: nic for nic in hardware.nics or []}
    were_heard = hardware.knows_links and all(nic.mac.lower() in earlier for nic in seen.nics)
    hardware.nics_unsettled = None if seen.settled or were_heard else True
    hardware.nics = [_nic(nic, earlier.get(nic.mac.lower())) for nic in seen.nics]
    hardware.gpus = [FoundGpu(vendor=_text(gpu.vendor), model=_text(gpu.model)) for gpu in seen.gpus]
    hardware.processor = _text(seen.processor) or hardware.processor
    hardware.cpus = seen.cpus or hardware.cpus
    hardware.memory = as_memory(seen.mebibytes) if seen.mebibytes else hardware.memory
    firmware = hardware.firmware or {}
    if (bios := _text(seen.bios)) and firmware.get("BIOS") in (None, facts.bios_by_agent):
        hardware.firmware, facts.bios_by_agent = firmware | {"BIOS": bios}, bios


def with_inspection(read: Hardware, known: Hardware | None) -> Hardware:
    """What the agent has seen of this server stands until it looks again. For firmware the BMC's word comes first."""
    if known is None or known.uuid != read.uuid:
        return read
    read = read.model_copy(update={"firmware": read.firmware or known.firmware})  # the inventory may fail to be read
    read.raid = known.raid  # only a survey reads it
    if known.inspected is None:  # not every visit asks for the parts, and some BMCs show them only with the power on
        return read.model_copy(update={part: getattr(read, part) or getattr(known, part) for part in PARTS})
    kept = {part: value for part in BY_AGENT if (value := getattr(known, part)) is not None}
    bios = {name: version for name, version in (known.firmware or {}).items() if name == "BIOS"}
    return read.model_copy(update=kept | {"firmware": bios | (read.firmware or {}) or None})


def _own(facts: HostFacts, report: AgentReport) -> Hardware | None:
    """An agent that was booted on another server says nothing about this one."""
    return facts.hardware if facts.hardware and is_server(facts.hardware, report.system_uuid, report.serials) else None


def _disk(disk: Disk) -> FoundDisk:
    names = {part: _text(getattr(disk, part)) for part in ("serial", "wwn", "vendor", "model")}
    unusual = None if disk.sector_size == 512 else disk.sector_size
    return FoundDisk(size=disk.size, rotational=disk.rotational, sector_size=unusual, **names)


def _nic(seen: SeenNic, earlier: FoundNic | None) -> FoundNic:
    nic = FoundNic(
        mac=one_line(seen.mac).lower(), speed=as_speed(seen.megabits), switch=_text(seen.switch), port=_text(seen.port)
    )
    if earlier:
        nic.speed = nic.speed or earlier.speed
        if nic.switch is None and nic.port is None:
            nic.switch, nic.port = earlier.switch, earlier.port
    return nic


def _text(text: str) -> str | None:
    return one_line(text) or None
