"""The parts of a lab: how each is started, and how to tell that it is ready."""

import functools
import http.client
import shutil
import ssl
import subprocess
import sys
import sysconfig
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import temper
from temper.api.problems import UserError
from temper.lab import tools
from temper.lab.folder import LOOPBACK, NETWORK_BOOT_SERVICES, Folder, worker_names
from temper.lab.processes import Process
from temper.lab.vm import joining

TEMPORAL_CONFIG = {
    # Partitions spread a queue over servers. With one server, they only forward tasks and polls to each other.
    "matching.numTaskqueueReadPartitions": "1",
    "matching.numTaskqueueWritePartitions": "1",
    # As in production. The development server would read them from its database for every request.
    "system.forceSearchAttributesCacheRefreshOnRead": "false",
    # These serve replication and load shedding, which one server has no use for.
    "history.enableTransitionHistory": "false",
    "system.historyHealthSignalMetricsEnabled": "false",
    "system.persistenceHealthSignalMetricsEnabled": "false",
    "system.persistenceHealthSignalAggregationEnabled": "false",
}

_WITHOUT_PROGRESS = "--feature-gates=SizeBasedListCostEstimate=false,DetectCacheInconsistency=false"
"""These ask etcd how far a watch has come. The lab's is too old to say, so they would only time out."""

_LOADER = "/lib64/ld-linux-x86-64.so.2"
"""The dynamic loader that conda-forge's programs name, and so need in any case."""


class Part(ABC):
    def __init__(self, folder: Folder, name: str) -> None:
        self.folder = folder
        self.data = folder / f"data/{name}"
        """All that it stores."""
        self.name = name
        self.processes = self.describe()

    @abstractmethod
    def describe(self) -> list[Process]: ...

    @abstractmethod
    def wait(self) -> None: ...

    @property
    def running(self) -> bool:
        return all(process.find() for process in self.processes)

    def launch(self) -> None:
        self.data.mkdir(mode=0o700, exist_ok=True)
        for process in self.processes:
            process.start()

    def stop(self, *, kill: bool) -> None:
        for process in reversed(self.processes):
            process.stop(kill=kill)

    def _tool(self, name: str, *flags: str) -> Process:
        is_kubernetes = name.startswith("kube-")
        program = tools.kubernetes_program(name, self.folder.plan.kubernetes) if is_kubernetes else tools.program(name)
        # They are all Go programs, and on a few cores collecting garbage less often is worth the memory, up to a point.
        return Process(self.folder, name, [str(program), *flags], {"GOGC": "400", "GOMEMLIMIT": "10GiB"})


class Kubernetes(Part):
    def describe(self) -> list[Process]:
        folder, pki = self.folder, self.folder / "pki"
        etcd, peer = f"http://{folder.address('etcd')}", f"http://{folder.address('etcd-peer')}"
        controller = (f"--kubeconfig={folder / 'kubeconfig'}", "--secure-port=0", "--leader-elect=false")
        return [
            self._tool(
                "etcd",
                f"--data-dir={self.data}",
                f"--listen-client-urls={etcd}",
                f"--advertise-client-urls={etcd}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
                "--unsafe-no-fsync",  # its data must outlast a kill of the process, but no crash of the machine
            ),
            self._tool(
                "kube-apiserver",
                f"--etcd-servers={etcd}",
                f"--bind-address={LOOPBACK}",
                f"--advertise-address={LOOPBACK}",
                f"--secure-port={folder.plan.ports['kubernetes']}",
                "--endpoint-reconciler-type=none",  # it refuses to advertise a loopback address
                f"--tls-cert-file={pki}/server.crt",
                f"--tls-private-key-file={pki}/server.key",
                f"--token-auth-file={pki}/tokens.csv",
                "--enable-bootstrap-token-auth",
                f"--client-ca-file={pki}/ca.crt",
                "--authorization-mode=Node,RBAC",
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # as OpenShift has
                "--service-account-issuer=https://kubernetes.default.svc",
                f"--service-account-key-file={pki}/service-accounts.key",
                f"--service-account-signing-key-file={pki}/service-accounts.key",
                "--service-cluster-ip-range=10.96.0.0/16",
                "--enable-priority-and-fairness=false",  # a tenth of each request's cost, and the lab has one tenant
                "--shutdown-watch-termination-grace-period=1s",
                *([_WITHOUT_PROGRESS] if folder.plan.kubernetes == tools.NEWEST_KUBERNETES else []),
            ),
            self._tool(
                "kube-controller-manager",
                *controller,
                f"--service-account-private-key-file={pki}/service-accounts.key",
                f"--cluster-signing-cert-file={pki}/ca.crt",
                f"--cluster-signing-key-file={pki}/ca.key",
                f"--root-ca-file={pki}/ca.crt",
                f"--flex-volume-plugin-dir={self.data.parent}/flex-volume",
            ),
            self._tool("kube-scheduler", *controller),
        ]

    def launch(self) -> None:
        self.data.mkdir(mode=0o700, exist_ok=True)
        for process in self.processes[:2]:
            process.start()

    def wait(self) -> None:
        etcd, api_server, *controllers = self.processes
        etcd.wait_until(lambda: _answers(self.folder, "etcd", "/health"))
        api_server.wait_until(lambda: _answers(self.folder, "kubernetes", "/readyz", tls=True))
        deploy = _deploy_folder()
        # To validate, kubectl would have the API server build its OpenAPI documents.
        flags = ("--server-side", "--force-conflicts", "--validate=false")
        kubectl(self.folder, "apply", *flags, f"-f={deploy}/crds", f"-f={deploy}/rbac.yaml")
        if self.folder.plan.vm:
            kubectl(self.folder, "apply", "-f=-", stdin=joining.role_bindings())
        for controller in controllers:  # they give up if the API server is slow to come
            controller.start()
        kubectl(self.folder, "wait", "--for=condition=Established", f"-f={deploy}/crds")
        shutil.rmtree(self.folder / "data/kubectl", ignore_errors=True)  # what it has cached lacks Temper's kinds


class Temporal(Part):
    def describe(self) -> list[Process]:
        ports = self.folder.plan.ports
        server = self._tool(
            "temporal",
            "server",
            "start-dev",
            f"--ip={LOOPBACK}",
            f"--port={ports['temporal']}",
            f"--ui-port={ports['temporal-ui']}",
            f"--db-filename={self.data}/temporal.db",
            "--sqlite-pragma=journal_mode=WAL",
            "--sqlite-pragma=synchronous=OFF",  # as for etcd
            "--sqlite-pragma=cache_size=-65536",
            "--sqlite-pragma=temp_store=MEMORY",
            *(f"--dynamic-config-value={key}={value}" for key, value in TEMPORAL_CONFIG.items()),
        )
        # Temporal hashes its executable at each start, a second for 600 MB. This way it hashes the loader instead.
        server.command.insert(0, _LOADER)
        server.environment |= {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        return [server]

    def wait(self) -> None:
        self.processes[0].wait_until(lambda: _answers(self.folder, "temporal-ui", "/api/v1/namespaces/default"))


class Rack(Part):
    def describe(self) -> list[Process]:
        command = [sys.executable, "-m", "temper.lab.rack.main", str(self.folder.root)]
        environment = {
            "TMPDIR": str(self.data),
            "TEMPER_CACHE_DIR": str(tools.cache_folder()),
            "PYTHONWARNINGS": "ignore",
            # A BMC that verifies nothing would still read all public CAs for each ISO that it fetches.
            "SSL_CERT_FILE": str(self.folder / "pki/ca.crt"),
        }
        return [Process(self.folder, "rack", command, environment)]

    def wait(self) -> None:
        self.processes[0].wait_until(lambda: _answers(self.folder, "rack", "/servers"))


class TemperProcess(Part):
    """The product, started as anyone would start it."""

    def describe(self) -> list[Process]:
        folder, pki = self.folder, self.folder / "pki"
        site = [
            f"--gateway-ca-file={pki}/ca.crt",
            f"--signing-key-file={pki}/signing.key",
        ]
        network_boot = [
            "--network-boot=proxy",
            f"--network-boot-address={LOOPBACK}",
            *(f"--{service}-port={folder.plan.ports.get(service)}" for service in NETWORK_BOOT_SERVICES),
        ]
        flags = {
            "watcher": [],
            "worker": [
                *site,
                f"--gateway-url=https://{folder.address('gateway')}",
                "--allow-local-cluster",
                "--ansible-executor=local",
            ],
            "gateway": [
                *site,
                f"--gateway-url=https://{folder.address_for_servers('gateway')}",
                f"--listen-host={LOOPBACK}",
                f"--listen-port={folder.plan.ports['gateway']}",
                f"--tls-cert-file={pki}/server.crt",
                f"--tls-key-file={pki}/server.key",
                f"--boot-iso={folder / 'images/agent.iso'}",
                f"--cache-dir={self.data}",
                f"--image-ca-file={pki}/ca.crt",
                *(network_boot if folder.plan.network_boot else []),
            ],
        }[self.name]
        command = [f"{sysconfig.get_path('scripts')}/temper-{self.name}", "--allow-loopback", *flags]
        environment = {"KUBECONFIG": f"{pki}/{self.name}.kubeconfig", "TEMPORAL_ADDRESS": folder.address("temporal")}
        return [
            Process(
                folder,
                name,
                command,
                environment | {"TEMPER_STATUS_PORT": str(folder.plan.ports.get(f"{name}-status", ""))},
            )
            for name in (worker_names(folder.plan.workers) if self.name == "worker" else [self.name])
        ]

    def wait(self) -> None:
        # While Kubernetes or Temporal is stopped it cannot become ready, so logging that it cannot connect is enough.
        needs_met = Kubernetes(self.folder, "kubernetes").running and Temporal(self.folder, "temporal").running
        signs = ['"event": "ready"'] if needs_met else ['"event": "ready"', '"event": "cannot ']
        for process in self.processes:
            process.wait_until(functools.partial(process.has_logged, *signs))


def page_of(folder: Folder, environment: dict[str, str] | None = None) -> Process:
    """`temper ui`, which only the demo starts."""
    return Process(folder, "ui", [f"{sysconfig.get_path('scripts')}/temper", "ui", "-A"], environment or {})


def parts_of(folder: Folder) -> dict[str, Part]:
    """In the order in which they need each other."""
    kinds: dict[str, Callable[[Folder, str], Part]] = {"kubernetes": Kubernetes, "temporal": Temporal, "rack": Rack}
    kinds |= dict.fromkeys(("gateway", "worker", "watcher"), TemperProcess)
    return {name: kind(folder, name) for name, kind in kinds.items()}


def kubectl(folder: Folder, *arguments: str, stdin: str | None = None) -> str:
    flags = [f"--kubeconfig={folder / 'kubeconfig'}", f"--cache-dir={folder / 'data/kubectl'}"]
    done = subprocess.run([tools.program("kubectl"), *flags, *arguments], input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"kubectl {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout


def _deploy_folder() -> Path:
    package = Path(temper.__file__).parent
    return package / "deploy" if (package / "deploy").is_dir() else package.parent / "deploy"  # a wheel, or a checkout


def _answers(folder: Folder, service: str, path: str, *, tls: bool = False) -> bool:
    address = folder.address(service)
    connection = (
        http.client.HTTPSConnection(
            address, timeout=5, context=ssl.create_default_context(cafile=folder / "pki/ca.crt")
        )
        if tls
        else http.client.HTTPConnection(address, timeout=5)
    )
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
