"""What a virtual server does while it is on: QEMU runs, and the rack watches its root disk."""

import asyncio
import contextlib
import os
import shutil
import socket
from pathlib import Path

import structlog
import yaml

from temper.agent.seed_files import files_in
from temper.agent.stamp import FIRST_BOOT_BYTES, MAGIC, STAMP_BYTES, first_boot_offset, stamp_offset
from temper.lab.folder import Folder
from temper.lab.rack.server import Server
from temper.lab.vm import qemu
from temper.lab.vm.switch import tagged_port

log = structlog.get_logger()

DISK_MIB = (6144, 128)
DHCP_ADDRESS = "10.0.2.15"
POLL_SECONDS = 0.2


class VirtualFirmware:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    async def boot(self, server: Server, iso: Path | None) -> None:
        await server.until_fault("no-boot", present=False)
        async with tagged_port() if "tagged-port" in server.faults else contextlib.nullcontext(()) as switch:
            await self._run(server, iso, switch)

    async def _run(self, server: Server, iso: Path | None, switch: tuple[int, ...]) -> None:
        account = _Account(server)
        guest = await asyncio.create_subprocess_exec(*self._command(server, iso, switch), pass_fds=switch)
        try:
            while guest.returncode is None:
                await asyncio.sleep(POLL_SECONDS)
                account.update()
            log.info("the guest has stopped", server=server.name, status=guest.returncode)
        finally:
            with contextlib.suppress(ProcessLookupError):
                guest.kill()
            await guest.wait()
            account.update()
            server.ssh_port = None

    def _command(self, server: Server, iso: Path | None, switch: tuple[int, ...]) -> list[str]:
        folder, (root, data) = self._folder, server.disks
        variables = folder / f"disks/{server.name}.nvram"
        if not variables.exists():
            shutil.copyfile(qemu.BLANK_VARIABLES, variables)
        with socket.create_server((server.address, 0)) as probe:
            server.ssh_port = probe.getsockname()[1]
        ssh = qemu.Forward(f"{server.address}:{server.ssh_port}", _guest_address(server.present_disks))
        # A BIOS has no boot entries, so its setup must put the root disk before the others.
        firmware, order = (qemu.SEABIOS, ",bootindex=1") if server.boots_by_bios else (qemu.FIRMWARE, "")
        sectors = f"logical_block_size={server.sector_size},physical_block_size={server.sector_size}"
        drives = {
            root: qemu.drive("root", root, f"nvme,serial={server.serial_of(root)},{sectors}{order}"),
            data: qemu.drive("data", data, f"scsi-hd,serial={server.serial_of(data)},{sectors}"),
        }
        return [
            *qemu.board(server.uuid, variables, folder / f"logs/console-{server.name}.log", firmware),
            *(option for disk in server.present_disks for option in drives[disk]),
            *qemu.nic(
                "nic", server.mac, [folder.plan.ports[service] for service in ("gateway", "kubernetes")], ssh, switch
            ),
            *(qemu.boot_cd(iso) if iso else []),  # without it, the firmware follows its own boot entries
        ]


class _Account:
    """Counts an install when its stamp appears, and an erase when a stamp goes."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._stamp = self._read()

    def update(self) -> None:
        before, self._stamp = self._stamp, self._read()
        if self._stamp != before:
            erased = before.startswith(MAGIC) and not self._stamp.startswith(MAGIC)
            self._server.counts.update(installs=b'"Installed"' in self._stamp, erases=erased)

    def _read(self) -> bytes:
        disk = self._server.disks[0]
        return _read(disk, stamp_offset(disk.stat().st_size), STAMP_BYTES)


def _guest_address(disks: list[Path]) -> str:
    """Where the system on the disks has been told to be. QEMU must know that to lead SSH there."""
    seeds = (files_in(_read(disk, first_boot_offset(disk.stat().st_size), FIRST_BOOT_BYTES)) for disk in disks)
    networks = (yaml.safe_load(seed["meta-data"])["addresses"] for seed in seeds if "meta-data" in seed)
    addresses = (str(address) for by_network in networks for listed in by_network.values() for address in listed)
    return next((address for address in addresses if address.startswith("10.0.2.")), DHCP_ADDRESS)


def _read(disk: Path, offset: int, length: int) -> bytes:
    with disk.open("rb") as file:
        return os.pread(file.fileno(), length, offset)
