"""A pytest plugin: every lab gets Temporal's production server, on PostgreSQL, in place of the development one."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import yaml
from rich.console import Console

from temper.api.base import digest
from temper.lab import parts, tools
from temper.lab.folder import LOOPBACK, free_ports
from temper.lab.processes import Process

PACKAGES = ("postgresql==17.6",)
DATABASES = {"default": "temporal", "visibility": "visibility"}
SERVICES = ("frontend", "history", "matching", "worker")
NOT_AS_ROOT = ("unshare", "--map-user=1000", "--map-group=1000") if os.geteuid() == 0 else ()


def postgresql(program):
    return [*NOT_AS_ROOT, str(tools.cache_folder() / f"postgresql-{digest(PACKAGES)[:8]}/bin/{program}")]


def temporal(program):
    assert os.environ.get("TEMPORAL_SERVER"), "Name the folder of its programs: TEMPORAL_SERVER=FOLDER"
    return str(Path(os.environ["TEMPORAL_SERVER"], program).absolute())


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


class TemporalOnPostgresql(parts.Part):
    def describe(self):
        with contextlib.suppress(FileExistsError), (self.folder / "pki/postgresql-ports").open("x") as file:
            json.dump(free_ports(1 + 2 * len(SERVICES)), file)
        self._port, *self._ports = json.loads((self.folder / "pki/postgresql-ports").read_text())
        database = [*postgresql("postgres"), f"-D{self.data}/postgresql", f"-h{LOOPBACK}", f"-p{self._port}", "-k", ""]
        server = [temporal("temporal-server"), f"--config-file={self.data}/config.yaml", "--allow-no-auth", "start"]
        return [
            Process(self.folder, "postgresql", database),
            Process(self.folder, "temporal", server, {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}),
        ]

    def launch(self):
        if is_new := not self.data.exists():
            self.data.mkdir()
            subprocess.check_output([*postgresql("initdb"), f"-D{self.data}/postgresql", "-Utemporal", "-Atrust"])
        self.start_database()
        for name in DATABASES.values() if is_new else ():
            tool = [temporal("temporal-sql-tool"), "--plugin=postgres12", f"--endpoint={LOOPBACK}"]
            tool += [f"--port={self._port}", "--user=temporal", f"--database={name}"]
            for step in ("create", "setup-schema -v 0.0", f"update-schema --schema-name=postgresql/v12/{name}"):
                subprocess.run([*tool, *step.split()], check=True, capture_output=True)
        (self.data / "config.yaml").write_text(yaml.safe_dump(self._configuration()))
        self.processes[1].start()

    def start_database(self):
        database = self.processes[0]

        def accepts():
            database.start()  # after a kill it gives up while the old one's children live
            return succeeds(*postgresql("pg_isready"), f"-h{LOOPBACK}", f"-p{self._port}", "-Utemporal")

        database.start()
        database.wait_until(accepts)

    def wait(self):
        cli = (tools.program("temporal"), f"--address={self.folder.address('temporal')}", "--command-timeout=5s")
        self.processes[1].wait_until(lambda: succeeds(*cli, "operator", "cluster", "health"))
        succeeds(*cli, "operator", "namespace", "create", "--namespace=default", "--retention=720h")
        self.processes[1].wait_until(lambda: succeeds(*cli, "workflow", "count"))

    def _configuration(self):
        ports = iter([self.folder.plan.ports["temporal"], *self._ports])
        sql = {"pluginName": "postgres12", "connectAddr": f"{LOOPBACK}:{self._port}", "connectProtocol": "tcp"}
        sql |= {"user": "temporal", "maxConns": 20, "maxIdleConns": 20}
        stores = {store: {"sql": sql | {"databaseName": name}} for store, name in DATABASES.items()}
        cluster = {"enabled": True, "initialFailoverVersion": 1, "rpcAddress": self.folder.address("temporal")}
        return {
            "log": {"stdout": True, "level": "warn"},
            "persistence": {
                "defaultStore": "default",
                "visibilityStore": "visibility",
                "numHistoryShards": 4,
                "datastores": stores,
            },
            "global": {"membership": {"broadcastAddress": LOOPBACK}},
            "services": {
                name: {"rpc": {"bindOnIP": LOOPBACK, "grpcPort": next(ports), "membershipPort": next(ports)}}
                for name in SERVICES
            },
            "clusterMetadata": {
                "failoverVersionIncrement": 10,
                "masterClusterName": "active",
                "currentClusterName": "active",
                "clusterInformation": {"active": cluster},
            },
        }


def pytest_configure():
    folder = tools.cache_folder() / f"postgresql-{digest(PACKAGES)[:8]}"
    tools.fetch_into(folder, PACKAGES, "PostgreSQL", Console(stderr=True))
    parts.Temporal = TemporalOnPostgresql
