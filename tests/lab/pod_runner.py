"""A stand-in for a kubelet. It runs a pod's own command, with its volumes under a folder, and serves its log."""

import base64
import contextlib
import http.server
import os
import re
import signal
import ssl
import subprocess
import sysconfig
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.support import serving

MERGE = {"Content-Type": "application/strategic-merge-patch+json"}


class PodRunner:
    def __init__(self, world, folder, image):
        self.world = world
        self.name = f"runner-{world.namespace}"
        self.folder = folder
        self._image = image
        self.processes = {}
        self.pullable = True
        self.kill_reason = "Error"
        self._told_to_end = set()
        self._done = set()

    def pods(self):
        return self.world.all("Pod")

    def bind(self, pod):
        """Does the scheduler's job, since the Node is cordoned to keep other tests' pods off it."""
        name = pod["metadata"]["name"]
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": self.name}}
        assert self.world.api.post(self.world.url("Pod", name) + "/binding", json=binding).ok

    def tend(self):
        for pod in self.pods():
            name, process = pod["metadata"]["name"], self.processes.get(pod["metadata"]["name"])
            if pod["spec"].get("nodeName") != self.name:
                continue
            deleting = "deletionTimestamp" in pod["metadata"]
            if process and process.poll() is None:
                if deleting and name not in self._told_to_end:
                    self._told_to_end.add(name)
                    process.terminate()
            elif process and name not in self._done:
                self._report_end(pod, process.returncode)
            elif deleting:
                self.world.api.delete(self.world.url("Pod", name), json={"gracePeriodSeconds": 0})
            elif not self.pullable:
                self._report(pod, "Pending", waiting={"reason": "ImagePullBackOff", "message": "manifest unknown"})
            elif not process:
                self._start(pod)

    def _start(self, pod):
        root, (container,) = self.folder / pod["metadata"]["name"], pod["spec"]["containers"]
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}

        def inside(text):
            return f"{root}{text}" if text.startswith(tuple(mounts.values())) else text

        for volume in pod["spec"]["volumes"]:
            (target := Path(inside(mounts[volume["name"]]))).mkdir(parents=True)
            for source in volume.get("projected", {}).get("sources", []):
                data = self.world.get("Secret", source["secret"]["name"])["data"]
                for item in source["secret"]["items"]:
                    (target / item["path"]).parent.mkdir(exist_ok=True)
                    (target / item["path"]).write_bytes(base64.b64decode(data[item["key"]]))
        environment = {variable["name"]: _value_of(variable, pod) for variable in container["env"]}
        command = [inside(word) for word in container["command"]]
        if self._image:
            volumes = {path: inside(path) for path in mounts.values()}
            command = self._image.command(container["command"], volumes, environment, container["workingDir"])
        environment = {name: inside(value) for name, value in environment.items()}
        with (root / "log").open("wb") as log:
            self.processes[root.name] = subprocess.Popen(
                command,
                cwd=inside(container["workingDir"]),
                env={"PATH": f"{sysconfig.get_path('scripts')}:{os.defpath}:/usr/sbin"} | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._report(pod, "Running", running={})

    def _report_end(self, pod, status):
        self._done.add(pod["metadata"]["name"])
        ended = {
            "exitCode": 128 - status if status < 0 else status,
            "reason": self.kill_reason if status else "Completed",
        }
        self._report(pod, "Failed" if status else "Succeeded", terminated=ended)

    def _report(self, pod, phase, **state):
        (container,) = pod["spec"]["containers"]
        told = {"name": container["name"], "image": container["image"], "containerID": "test://1", "state": state}
        url = self.world.url("Pod", pod["metadata"]["name"]) + "/status"
        # As a kubelet does. The scheduler may still report that it found no Node, after the test has bound the pod.
        scheduled = {"type": "PodScheduled", "status": "True"}
        status = {"phase": phase, "containerStatuses": [told], "conditions": [scheduled]}
        response = self.world.api.patch(url, json={"status": status}, headers=MERGE)
        assert response.ok, response.text

    def kill(self, reason):
        """Kills each pod's process with all its children, as the kernel kills a container."""
        self.kill_reason = reason
        for process in self.processes.values():
            if process.poll() is None:
                process.send_signal(signal.SIGSTOP)
                for child in psutil.Process(process.pid).children(True):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()
                process.kill()


def _value_of(variable, pod):
    if "value" in variable:
        return variable["value"]
    (label,) = re.fullmatch(r"metadata\.labels\['(.+)'\]", variable["valueFrom"]["fieldRef"]["fieldPath"]).groups()
    return pod["metadata"]["labels"][label]


@contextlib.contextmanager
def running_pods(world, image=None):
    class Logs(http.server.BaseHTTPRequestHandler):
        def do_GET(self):  # /containerLogs/<namespace>/<pod>/<container>
            log = (runner.folder / self.path.split("/")[3] / "log").read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(log)))
            self.end_headers()
            self.wfile.write(log)

    def keep_tending():
        while not over.wait(0.2):
            runner.tend()

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(world.lab.folder / "pki/server.crt", world.lab.folder / "pki/server.key")
    over = threading.Event()
    with tempfile.TemporaryDirectory() as folder, serving(Logs, tls) as url, ThreadPoolExecutor(1) as thread:
        runner = PodRunner(world, Path(folder), image)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": int(url.rpartition(":")[2])}},
        }
        node = {"metadata": {"name": runner.name}, "spec": {"unschedulable": True}, "status": status}
        assert world.api.post(world.url("Node"), json=node).ok
        tending = thread.submit(keep_tending)
        try:
            yield runner
        finally:
            over.set()
            runner.kill("Error")
            world.delete("Node", runner.name)
            tending.result()
