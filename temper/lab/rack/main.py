"""The rack's process: the servers, their BMCs, the image's origin, and the controls that `temper lab` uses."""

import asyncio
import resource
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aiohttp import web

from temper.agent.stamp import MIB
from temper.api.reports import CachedImage
from temper.clients.kubernetes import Kube
from temper.lab.folder import LOOPBACK, Folder
from temper.lab.rack import manifests
from temper.lab.rack.bmc import CURVE, Bmc
from temper.lab.rack.emulator import create_app
from temper.lab.rack.ipmi.bmc import IpmiBmc
from temper.lab.rack.kubelet import Cluster
from temper.lab.rack.preinstalled import preinstall, sighting_of
from temper.lab.rack.server import DISK_MIB, FAULTS, Server
from temper.lab.rack.system import Firmware
from temper.lab.vm import firmware as virtual

CONSOLES = 5000
"""In a larger rack only the last so many servers have a serial console, since each takes an open file."""


class Controls:
    def __init__(self, servers: list[Server]) -> None:
        self._servers = {server.name: server for server in servers}

    async def accounts(self, request: web.Request) -> web.Response:
        wanted = request.query.get("name")
        return web.json_response([server.account() for name, server in self._servers.items() if wanted in (None, name)])

    async def log(self, _: web.Request) -> web.Response:
        entries = [entry for server in self._servers.values() for entry in server.log]
        return web.json_response(sorted(entries, key=lambda entry: entry["at"]))

    async def power(self, request: web.Request) -> web.Response:
        server = self._server(request)
        await (server.power_on if request.match_info["state"] == "on" else server.power_off)("button")
        return web.json_response(server.account())

    async def fault(self, request: web.Request) -> web.Response:
        server, name = self._server(request), request.match_info["fault"]
        if name not in FAULTS:
            raise web.HTTPNotFound(text=f"There is no fault {name}. Choose from: {', '.join(FAULTS)}.")
        server.set_fault(name, present=request.method == "PUT")
        return web.json_response(server.account())

    def _server(self, request: web.Request) -> Server:
        name = request.match_info["server"]
        if name not in self._servers:
            raise web.HTTPNotFound(text=f"There is no server {name}. `temper lab servers` lists them.")
        return self._servers[name]


class Shortcuts(Controls):
    """For seeding: what a registration would read of a simulated server, and what an install would do to it."""

    def __init__(self, servers: list[Server], firmware: Firmware, images: Path) -> None:
        super().__init__(servers)
        self._firmware = firmware
        self._images = images

    async def sighting(self, request: web.Request) -> web.Response:
        return web.json_response(sighting_of(self._server(request)).to_json())

    async def install(self, request: web.Request) -> web.Response:
        """The body is the first-boot data."""
        server, seed = self._server(request), await request.content.read()
        if server.counts["boots"]:
            raise web.HTTPConflict(text="Only a server that has never been on can be preinstalled.")
        image = CachedImage.model_validate_json(request.query["image"])
        file = self._images / image.url.rpartition("/")[2]
        told = await preinstall(self._firmware, server, request.match_info["install"], image, file, seed)
        return web.json_response(told.to_json())


def _blank_disks(folder: Folder, number: int) -> list[Path]:
    sizes = virtual.DISK_MIB if folder.plan.vm else DISK_MIB
    disks = [folder / f"disks/lab-{number}-{index}.raw" for index in range(len(sizes))]
    for disk, size in zip(disks, sizes, strict=True):
        with disk.open("wb") as file:
            file.truncate(size * MIB)
    return disks


async def serve(folder: Folder) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "pki/server.crt", folder / "pki/server.key")
    tls.set_ecdh_curve(CURVE)
    emulator = create_app(folder / "data/rack")
    async with await Kube.connect(folder / "kubeconfig") as kube:
        cluster = Cluster(kube)
        firmware = virtual.VirtualFirmware(folder) if folder.plan.vm else Firmware(folder, cluster)
        servers = [Server(number, _blank_disks(folder, number), firmware.boot) for number in range(folder.plan.servers)]
        for server in servers:
            server.ssh_port = None if folder.plan.vm else folder.plan.ports["ssh"]
            if folder.plan.bmc == "ipmi" or len(servers) - server.number <= CONSOLES:
                await IpmiBmc(server, beside_redfish=folder.plan.bmc != "ipmi").listen()
            if folder.plan.bmc != "ipmi":
                await Bmc(server, emulator, folder.plan.delays.redfish_request).listen(tls)
        manifests.write(folder, servers)

        controls, app = Controls(servers), web.Application()
        app.add_routes(
            [
                web.get("/servers", controls.accounts),
                web.get("/log", controls.log),
                web.put("/servers/{server}/power/{state:on|off}", controls.power),
                web.put("/servers/{server}/faults/{fault}", controls.fault),
                web.delete("/servers/{server}/faults/{fault}", controls.fault),
                web.static("/images", folder / "images"),
            ]
        )
        if isinstance(firmware, Firmware):
            shortcuts = Shortcuts(servers, firmware, folder / "images")
            app.router.add_get("/servers/{server}/sighting", shortcuts.sighting)
            app.router.add_put("/servers/{server}/installs/{install}", shortcuts.install)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, folder.plan.ports["rack"]).start()
        await cluster.run_pods()


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # three listening sockets a server
    asyncio.run(serve(Folder(Path(sys.argv[1]))))
