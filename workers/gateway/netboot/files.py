"""What each path leads to, by TFTP and by HTTP alike.

The shims and the agent lie under /MAC/UUID/ARCHITECTURE/, for an invited server alone. The rest is for anyone.
"""

import re
from collections.abc import Awaitable, Callable

import structlog
from aiohttp import web

from temper.api.base import now
from temper.api.fields import Architecture
from temper.api.problems import Blocked
from temper.clients.kubernetes import KubeError, Unreadable
from temper.clients.records import Records
from temper.clients.tokens import Grant, Purpose, Signer
from temper.ramdisk.slot import BootFile, BootIso, Overflow
from temper.rules.hosts import network_boot
from temper.rules.network import boot_files
from temper.state.operation import NetworkStage
from temper.state.record import HostRecord
from workers.gateway.limits import TICKETS, Throttle
from workers.gateway.netboot import scripts
from workers.gateway.netboot.dhcp import BootRequest
from workers.gateway.netboot.invitations import Invitations, boot_of

log = structlog.get_logger()

_OF_A_SERVER = re.compile(
    r"(?P<mac>([0-9a-f]{2}[-:]){5}[0-9a-f]{2})/(?P<uuid>[-0-9a-z]{0,36})/(?P<architecture>amd64|arm64)/(?P<name>[^/]+)"
)


class Files:
    def __init__(
        self,
        origin: str,
        isos: dict[Architecture, BootIso],
        invitations: Invitations,
        records: Records,
        signer: Signer,
        slot_for: Callable[[HostRecord, dict[str, str]], Awaitable[bytes]],
    ) -> None:
        """`origin`: the URL of the plain HTTP port."""
        self._origin = origin
        self._agents = {architecture: iso.network_agent() for architecture, iso in isos.items()}
        self._invitations = invitations
        self._records = records
        self._signer = signer
        self._slot_for = slot_for
        self._throttle = Throttle(TICKETS)
        self._loaders = {name: file for agent in self._agents.values() for name, file in agent.loaders.items()}
        # A shim looks for GRUB at the root if the DHCP server has named the shim in an option, as dnsmasq does.
        shims = boot_files.SHIMS.values()
        self._for_anyone = {name: file for name, file in self._loaders.items() if name not in shims} | {
            boot_files.IPXE_SCRIPT: BootFile.of(scripts.for_any_ipxe(origin).encode()),
            "grub/grub.cfg": BootFile.of(scripts.FOR_ANY_GRUB.encode()),
        }

    def offer(self, request: BootRequest) -> str | None:
        """The boot file for a DHCP request, if it is to be answered."""
        record = self._invitations.on_offer_to(request.mac, request.uuid)
        if record is None or (boot := boot_of(record)) is None:
            return None
        file = boot_files.boot_file(request.client_type, runs_ipxe=request.runs_ipxe, signed=boot.signed)
        if file is None or file.architecture not in self._agents:
            self._invitations.note(record, hindrance=network_boot.no_file_for(request.mac, request.client_type))
            return None
        self._invitations.note(record, NetworkStage.OFFERED)
        path = file.path_for(request.mac, request.uuid)
        log.debug("offering a boot", namespace=record.namespace, host=record.spec.name, mac=request.mac, file=path)
        return f"{self._origin}/{path}" if file.by_http else path

    async def find(self, path: str, peer: str | None = None) -> BootFile | None:
        path = path.strip("/").lower()
        if (parts := _OF_A_SERVER.fullmatch(path)) is None:
            return self._for_anyone.get(path)
        record = self._invitations.find(parts["mac"].replace("-", ":"), parts["uuid"])
        agent = next((agent for name, agent in self._agents.items() if name == parts["architecture"]), None)
        if record is None or agent is None:
            return None
        if parts["name"] == "initrd":
            slot = await self._slot_with_ticket(record, peer)
            return agent.initrd(slot) if slot else None
        files = self._loaders | {
            boot_files.INVITED_IPXE_SCRIPT: BootFile.of(scripts.for_invited_ipxe(agent.arguments).encode()),
            "agent.cfg": BootFile.of(scripts.for_invited_grub(agent.arguments).encode()),
            "vmlinuz": agent.kernel,
        }
        if parts["name"] not in files or not network_boot.is_on_offer(record.spec, now()):
            return None
        self._invitations.note(record, NetworkStage.KERNEL if parts["name"] == "vmlinuz" else NetworkStage.LOADER)
        return files[parts["name"]]

    async def _slot_with_ticket(self, known: HostRecord, peer: str | None) -> bytes | None:
        """From a fresh read: with an earlier boot's ticket, the server would sit in an agent that can do nothing."""
        namespace, host = known.namespace, known.spec.name

        def take_call(record: HostRecord) -> None:
            if boot_of(record):
                network_boot.take_call(record, None, peer, now())

        try:
            async with self._throttle.admit(Grant(Purpose.TICKET, namespace, host)):
                record = await self._records.get(HostRecord, namespace, host)
                record = await self._records.update(record, take_call) if record else None
                operation = record.spec.operation if record else None
                if record and operation and network_boot.is_on_offer(record.spec, now()):
                    subject = network_boot.token_subject(operation) or ""
                    ticket = self._signer.sign(Grant(Purpose.TICKET, namespace, host, subject))
                    log.info("giving out a ticket", namespace=namespace, host=host, address=peer)
                    return await self._slot_for(record, {"ticket": ticket})
        except web.HTTPTooManyRequests:
            pass
        except (Blocked, KubeError, Unreadable, Overflow, web.HTTPException) as error:
            log.warning("cannot serve a network boot", namespace=namespace, host=host, error=str(error))
        return None
