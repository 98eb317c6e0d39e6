"""Writes seeded Hosts and machines into a lab, in an order that gives the watcher no cause to start a workflow.

The watcher's digest covers a resource's UID, so the resource comes first. With an id and no Record it looks as in the
middle of a restore, and is left alone. If one of the watcher's watches lags, a workflow runs and finds nothing to do.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any, TypeVar
from uuid import uuid4

import aiohttp

from benchmarks.seeding import facts
from temper.api.base import Json, Resource, now
from temper.api.core import Node
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.reports import CachedImage
from temper.clients.kubernetes import Conflict, Kube, parse, path_of
from temper.clients.records import Records
from temper.clients.secrets import get_secret
from temper.clients.tls import certificates_in
from temper.clients.tokens import Grant, Purpose, Signer
from temper.drivers.bmc.credentials import read_credentials
from temper.lab.folder import Folder
from temper.lab.rack.preinstalled import Preinstall, Sighting
from temper.rules.nodes.marks import name_provider
from temper.state.hold import TakeOver
from temper.state.install import Install
from temper.state.record import HostRecord, MachineFacts, MachineRecord, Record, ServerRecord
from workers.gateway.contact import Contact
from workers.gateway.seed import seed_for

T = TypeVar("T", bound=Resource)

JOIN_SECONDS = 120


@contextlib.asynccontextmanager
async def seeder(folder: Folder, manager: str) -> AsyncIterator["Seeder"]:
    """`manager` owns the manifests' fields, as if it had applied them itself."""
    rack = aiohttp.ClientSession(f"http://{folder.address('rack')}")
    async with rack, await Kube.connect(folder / "kubeconfig") as kube:
        yield Seeder(folder, kube, rack, manager)


class Seeder:
    """Each call is about one server, so many may run at once."""

    def __init__(self, folder: Folder, kube: Kube, rack: aiohttp.ClientSession, manager: str) -> None:
        self.kube = kube
        self._records = Records(kube)
        self._rack = rack
        self._manager = manager
        self._signer = Signer((folder / "pki/signing.key").read_bytes())
        gateway = f"https://{folder.address_for_servers('gateway')}"
        self._contact = Contact(gateway, certificates_in(folder / "pki/ca.crt"), (0, 0))

    async def add_host(self, namespace: str, manifest: Json) -> tuple[Host, HostRecord]:
        """An Available Host. It has the name of a Redfish server of the rack, and its Secrets exist."""
        name, id_ = manifest["metadata"]["name"], str(uuid4())
        wanted = Host.model_validate(manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}})
        sighting = Sighting.model_validate(await self._ask_rack("GET", f"/servers/{name}/sighting"))
        credentials, ca = await read_credentials(self.kube, wanted), wanted.spec.bmc.ca_secret
        secrets = [credentials.secret, *([await get_secret(self.kube, namespace, ca)] if ca else [])]
        own = facts.registered(name, id_, sighting, credentials.version)
        lock = await self._records.create(ServerRecord, facts.HOME, facts.lock_of(own, namespace))
        host = await self._apply(Host, namespace, manifest, id_)
        own.handled = facts.handled(host, [facts.record_of(HostRecord, namespace, own), lock, *secrets])
        record = await self._records.create(HostRecord, namespace, own)
        await self._note_uid(record)
        return host, record

    async def add_machine(
        self, manifest: Json, host: Host, record: HostRecord, machine_class: MachineClass, image: CachedImage
    ) -> None:
        """A Running machine of a class that `facts.covers`, on an Available Host whose server has never been used."""
        namespace, host_id = host.namespace, record.spec.id
        wanted = MetalMachine.model_validate(manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}})
        own = facts.bound(wanted, host, machine_class.spec)
        install = facts.new_install(machine_class.spec, image, self._signer.key_id)

        def take_over(record: HostRecord) -> None:
            """Or a reading of its power would hold the Host, once its system runs."""
            assert host.metadata.uid
            assert record.spec.claim is None, f"Host {host.name} is not free"
            record.spec.take_over = TakeOver(uid=host.metadata.uid, running=True, since=now())

        def claim(record: HostRecord) -> None:
            """Each of the two Records wakes its workflow if it lacks the other. With a strange id, this one cannot."""
            facts.finish_install(wanted, own, record.spec, install, told)
            record.spec.id = str(uuid4())

        record = await self._records.update(await self._latest(record), take_over)
        told = await self._preinstall(own, host, install)
        nodes = [await self._joined_node(own)] if machine_class.spec.kubernetes else []
        machine = await self._apply(MetalMachine, namespace, manifest, own.id)
        record = await self._records.update(record, claim)
        others = [facts.record_of(MachineRecord, namespace, own), host, record, machine_class, *nodes]
        own.handled = facts.handled(machine, others)
        created = await self._records.create(MachineRecord, namespace, own)
        await self._records.update(record, lambda latest: setattr(latest.spec, "id", host_id))
        await self._note_uid(created)

    async def _latest(self, record: HostRecord) -> HostRecord:
        return await self._records.get(HostRecord, record.namespace, record.spec.name) or record

    async def _apply(self, model: type[T], namespace: str, manifest: Json, id_: str) -> T:
        """Temper's marks get a second owner, so that they stay when the manifest is applied again without them."""
        given, marks = manifest["metadata"], facts.marks(id_)
        annotations = given.get("annotations", {}) | marks["annotations"]
        whole = manifest | {"metadata": given | marks | {"annotations": annotations}}
        only_marks = {key: manifest[key] for key in ("apiVersion", "kind")} | {"metadata": marks}
        path = path_of(model.KIND, namespace, given["name"])
        for manager, body in ((self._manager, whole), ("seeder", only_marks)):
            query = {"fieldManager": manager}
            raw = await self.kube.request("PATCH", path, body, "application/apply-patch+yaml", query=query)
        return parse(model, raw)

    async def _note_uid(self, record: Record) -> None:
        """By that a Record shows later that it has been restored or moved. Any write notes it."""
        with contextlib.suppress(Conflict):
            await self.kube.replace(record)

    async def _preinstall(self, machine: MachineFacts, host: Host, install: Install) -> Preinstall:
        assert install.image
        token = self._signer.sign(Grant(Purpose.FIRST_BOOT, host.namespace, host.name, install.id))
        _, seed = await seed_for(self.kube, self._signer, machine, host, install, self._contact.for_first_boot(token))
        path, query = f"/servers/{host.name}/installs/{install.id}", {"image": install.image.model_dump_json()}
        return Preinstall.model_validate(await self._ask_rack("PUT", path, params=query, data=seed))

    async def _joined_node(self, machine: MachineFacts) -> Node:
        async with asyncio.timeout(JOIN_SECONDS):
            while (node := await self.kube.get(Node, "", machine.name)) is None:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        await self.kube.patch(node, name_provider(node, machine) or {}, if_unchanged=False)
        node.spec.provider_id = machine.provider_id
        return node

    async def _ask_rack(self, method: str, path: str, **more: Any) -> Any:
        async with self._rack.request(method, path, **more) as answer:
            assert answer.ok, await answer.text()
            return await answer.json()
