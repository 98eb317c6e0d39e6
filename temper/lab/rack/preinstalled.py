"""A server as a registration finds it and as an install leaves it, with no BMC or gateway in between."""

import asyncio
import functools
import io
from pathlib import Path

from temper.agent import stream
from temper.agent.layouts import open_root
from temper.agent.stamp import MIB, examine
from temper.api.base import Model
from temper.api.host import FoundDisk, FoundNic, Hardware
from temper.api.reports import AgentReport, CachedImage, EraseMethod, FirstBoot, Order
from temper.lab.rack.board import MODEL
from temper.lab.rack.metal import Metal
from temper.lab.rack.server import CPUS, DISK_MIB, NIC_MEGABITS, PROCESSOR, Server
from temper.lab.rack.system import Firmware
from temper.rules.hosts.inventory import as_memory, as_speed
from temper.state.console import ConsolePort


class Sighting(Model):
    """What its BMC says of a server."""

    hardware: Hardware
    console_ports: list[ConsolePort]


class Preinstall(Model):
    """What a server would have told the gateway during an install."""

    report: AgentReport
    erased: EraseMethod
    first_boot: FirstBoot


def sighting_of(server: Server) -> Sighting:
    disks = [
        FoundDisk(model="Lab disk", rotational=False, serial=server.serial_of(disk), size=size * MIB)
        for disk, size in zip(server.disks, DISK_MIB, strict=True)
    ]
    hardware = Hardware(
        uuid=server.uuid,
        manufacturer="Sushy Emulator",
        model=MODEL,
        serial=server.serials["product"],
        processor=PROCESSOR,
        cpus=CPUS,
        memory=as_memory(server.memory_gib * 1024),
        macs=[server.mac],
        nics=[FoundNic(mac=server.mac, speed=as_speed(NIC_MEGABITS))],
        disks=disks,
        firmware=dict(server.board.firmware),
    )
    ports = [ConsolePort(protocol="IPMI", port=server.ipmi_port)] if server.ipmi_port else []
    return Sighting(hardware=hardware, console_ports=ports)


async def preinstall(
    firmware: Firmware, server: Server, install: str, image: CachedImage, file: Path, seed: bytes
) -> Preinstall:
    """Writes the first disk with the agent's own code, and starts the system, which makes no first-boot call.

    It counts as an install and two boots. But Temper has done none of it, so the log shows only that the system runs.
    """
    logged = len(server.log)
    report, erased = await asyncio.to_thread(_write, Metal(server, instant=True), install, image, file, seed)
    first_boot = firmware.intercept_first_boot(install)
    await server.power_on()
    del server.log[logged:]
    server.counts.update(boots=1, powerCommands=3)
    finished = {"cloudInit": {"finished": True, "errors": []}}
    return Preinstall(report=report, erased=erased, first_boot=FirstBoot.model_validate(await first_boot | finished))


def _write(metal: Metal, install: str, image: CachedImage, file: Path, seed: bytes) -> tuple[AgentReport, EraseMethod]:
    disks = metal.disks()
    for disk in disks:
        with metal.open(disk["path"]) as device:
            disk["content"] = examine(device)
    told = {"protocol": 1, **metal.identity(), "disks": disks, "inventory": metal.inventory()}
    report = AgentReport.model_validate(told)
    root = report.disks[0]
    order = Order(
        id=install, action="Write", disk=root.path, expect=root.content.fingerprint, install=install, image=image
    )
    with open_root(metal, order.to_json()) as layout:
        (erased,) = layout.write(seed, io.BytesIO(_stream_of(file, image.digest)).read).values()
    metal.cut_power()
    return report, erased  # type: ignore[return-value]  # Preinstall checks it


@functools.lru_cache(1)
def _stream_of(file: Path, _digest: str) -> bytes:
    raw = file.read_bytes()
    blocks = ((at, raw[at : at + stream.BLOCK]) for at in range(0, len(raw), stream.BLOCK))
    return b"".join(stream.frames(blocks, stream.Digest()))
