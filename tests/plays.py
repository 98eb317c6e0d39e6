"""The lab's SSH servers without a lab, and plays to run on them."""

import asyncio
import contextlib
import secrets
import threading

import asyncssh
import psutil
import yaml

from temper.api.node_service import NodeServiceSpec
from temper.api.plays import Play, PlayHost
from temper.lab.rack import ssh
from temper.lab.rack.server import Server
from tests.support import eventually

# A task that notes its PID in `pids`, creates `overlap` if an earlier run is alive, and ends once `go` exists.
HANG = {
    "name": "Hang",
    "shell": "for p in $(cat pids); do grep -qs '^State:.[^Z]' /proc/$p/status && touch overlap; done; "
    "echo $$ >> pids; until [ -e go ]; do sleep 0.1; done",
}


class Fleet:
    def __init__(self, folder, count):
        self.key = asyncssh.generate_private_key("ssh-ed25519")
        self.servers = [Server(number, [], None) for number in range(count)]
        self.host_keys = [asyncssh.generate_private_key("ssh-ed25519") for _ in self.servers]
        self.homes = [folder / f"home-{number}" for number in range(count)]

    async def serve(self, ready):
        async with asyncio.TaskGroup() as services:
            for server, host_key, home in zip(self.servers, self.host_keys, self.homes, strict=True):
                await ssh.start(services, server, host_key, [self.key.export_public_key().decode()], home)
            ready.set()

    def host(self, number, **fields):
        usual = {
            "name": f"web-{number}",
            "groups": ["web"],
            "address": self.servers[number].address,
            "port": self.servers[number].ssh_port,
            "user": "root",
            "private_key": self.key.export_private_key().decode(),
            "host_keys": [self.host_keys[number].export_public_key().decode()],
        }
        return PlayHost(**usual | fields)

    def started(self, number=0, times=1):
        """The process of the task HANG, once it has begun that often."""
        file = self.homes[number] / "pids"
        return psutil.Process(int(eventually(lambda: file.exists() and file.read_text().split()[times - 1])))


@contextlib.contextmanager
def running_fleet(folder, count=3):
    fleet, ready, loop = Fleet(folder, count), threading.Event(), asyncio.new_event_loop()
    serving = loop.create_task(fleet.serve(ready))

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([serving]))

    thread = threading.Thread(target=run)
    thread.start()
    try:
        assert ready.wait(60)
        yield fleet
    finally:
        loop.call_soon_threadsafe(serving.cancel)
        thread.join()


def playbook(*tasks, **keywords):
    return yaml.safe_dump([{"hosts": "all", "gather_facts": False, "tasks": list(tasks), **keywords}])


def play_of(hosts, service, **fields):
    usual = {
        "id": f"p{secrets.token_hex(4)}",
        "namespace": "default",
        "node_set": "web",
        "service": NodeServiceSpec(playbook_contents=service) if isinstance(service, str) else service,
        "hosts": hosts,
        "limit": [host.name for host in hosts],
    }
    return Play(**usual | fields)


def states(result):
    return {name: host.state for name, host in result.hosts.items()}


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Waits(list):
    async def __call__(self, problem):
        self.append(problem)
