"""A release of the chart in an API server of its own, which has no controllers and so makes no pods."""

import contextlib
import select
import socket
import socketserver
import sysconfig
import threading

import requests
import yaml

from temper.lab.folder import LOOPBACK, free_ports
from temper.lab.parts import kubectl, parts_of
from temper.lab.processes import Process
from temper.lab.tools import OLDER_KUBERNETES
from tests.chart import CHART, arguments_of, container_of, run_helm, site_secrets
from tests.lab.elsewhere import OtherLab
from tests.lab.world import admin_session
from tests.support import eventually

HOME = "metal"


class Release:
    def __init__(self, root, first_lab):
        self.lab = OtherLab(root, first_lab, min(OLDER_KUBERNETES))
        self.folder = self.lab.folder
        self.pods = []

    def __enter__(self):
        parts, api = parts_of(self.folder), admin_session(self.folder)
        root = f"https://{self.folder.address('kubernetes')}"

        def answers():
            with contextlib.suppress(requests.ConnectionError):
                return all(api.get(root + path).ok for path in ("/readyz", "/api/v1/namespaces/kube-system"))

        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.lab.down)
            parts["kubernetes"].launch()
            parts["temporal"].launch()
            parts["temporal"].wait()
            eventually(answers)
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.stop_pods()
        self.lab.down()
        for pod in self.pods:
            assert not pod.has_logged("Traceback"), pod.name

    def kubectl(self, *arguments, stdin=None):
        return kubectl(self.folder, f"--namespace={HOME}", *arguments, stdin=stdin)

    @property
    def helm_flags(self):
        return f"--namespace={HOME}", f"--kubeconfig={self.folder / 'kubeconfig'}"

    def helm(self, command, values, *flags, chart=CHART):
        return run_helm(command, values, *self.helm_flags, *flags, chart=chart)

    def stop_pods(self):
        for pod in self.pods:
            pod.stop(kill=True)

    def start_pod(self, workload, *flags):
        """Runs a workload as a local process on loopback, with its own arguments and its ServiceAccount's token."""
        name = f"{workload['metadata']['name']}-{len(self.pods)}"
        root = self.folder / f"data/{name}"
        program, *arguments = arguments_of(workload, site_secrets(self.folder / "pki"), root)
        (root / "usr/share/temper").mkdir(parents=True)
        for iso in ("agent.iso", "agent-arm64.iso"):
            (root / "usr/share/temper" / iso).symlink_to(self.folder / "images/agent.iso")
        kubeconfig = yaml.safe_load((self.folder / "kubeconfig").read_text())
        account = workload["spec"]["template"]["spec"]["serviceAccountName"]
        kubeconfig["users"][0]["user"]["token"] = self.kubectl("create", "token", account).strip()
        (root / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        (port,) = free_ports(1)
        command = [f"{sysconfig.get_path('scripts')}/{program}", *arguments, *flags]
        command += [f"--status-host={LOOPBACK}", f"--status-port={port}"]
        pod = Pod(self.folder, name, command, {"KUBECONFIG": str(root / "kubeconfig")})
        probes = [value for key, value in container_of(workload).items() if key.endswith("Probe")]
        pod.probes = [f"http://{LOOPBACK}:{port}{probe['httpGet']['path']}" for probe in probes]
        self.pods.append(pod)
        pod.start()
        return pod


class Pod(Process):
    probes: list[str]

    def passes_probes(self):
        with requests.Session() as session, contextlib.suppress(requests.ConnectionError):
            session.trust_env = False
            return all(session.get(url).ok for url in self.probes)
        return False


@contextlib.contextmanager
def load_balancer(ports):
    """Yields its port. Each connection goes to the first of `ports` that takes it."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            for port in ports:
                with contextlib.suppress(ConnectionRefusedError), socket.create_connection((LOOPBACK, port)) as backend:
                    return self.relay({self.request: backend, backend: self.request})
            return None

        def relay(self, peers):
            with contextlib.suppress(OSError):
                while True:
                    for source in select.select(list(peers), [], [])[0]:
                        if not (data := source.recv(2**16)):
                            return
                        peers[source].sendall(data)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Forward) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
