"""One test's share of the lab: a namespace, and servers that no other test has used."""

import asyncio
import base64
import collections
import contextlib
import copy
import errno
import functools
import hashlib
import json
import os
import subprocess
import time
from datetime import datetime
from operator import itemgetter
from pathlib import Path

import asyncssh
import pytest
import requests
import yaml
from temporalio.client import Client, WorkflowFailureError
from temporalio.service import RPCError

from benchmarks.seeding.facts import HOME
from temper.agent.stamp import STAMP_BYTES, stamp_offset
from temper.api.base import now
from temper.clients.kubernetes import Kube
from temper.lab.images import IMAGE
from temper.lab.parts import kubectl, parts_of
from tests.invariants.observations import ByHand
from tests.lab.seeding import seed_hosts, seed_machines
from tests.support import eventually, in_process, suspended

API_VERSION = "temper.metal/v1alpha1"
ZEROS = bytes(2**20)
ASKING = ("take-over", "erase", "replace", "confirm-off", "reprovision", "delete", "approve", "retire", "power")
PLURALS = {
    "Host": "hosts",
    "HostProfile": "hostprofiles",
    "MachineClass": "machineclasses",
    "MetalMachine": "metalmachines",
    "Record": "records",
    "Subnet": "subnets",
    "AddressLease": "addressleases",
    "NodeSet": "nodesets",
    "NodeService": "nodeservices",
    "NodeRollout": "noderollouts",
}


def resource(kind, name, **spec):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def secret(name, **values):
    data = {key: base64.b64encode(v if isinstance(v, bytes) else v.encode()).decode() for key, v in values.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}


def condition(obj, type_="Ready"):
    return {entry["type"]: entry for entry in obj["status"]["conditions"]}[type_]


def admin_session(folder):
    api = requests.Session()
    api.trust_env = False
    api.verify = str(folder / "pki/ca.crt")
    token = yaml.safe_load((folder / "kubeconfig").read_text())["users"][0]["user"]["token"]
    api.headers["Authorization"] = f"Bearer {token}"
    return api


def with_kube(lab, act):
    async def connected():
        async with await Kube.connect(lab.folder / "kubeconfig") as kube:
            return await act(kube)

    return asyncio.run(connected())


def _next_data(file, at):
    try:
        return file.seek(at, os.SEEK_DATA)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return None


@functools.lru_cache(4)
def _by_name(*files):
    objects = (obj for text in files for obj in yaml.load_all(text, yaml.CSafeLoader))
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}


class World:
    def __init__(self, lab, namespace, unused_servers, *, seeds=False, image=IMAGE):
        self.seeds, self.seeded_hosts = seeds, set()
        """Whether Hosts and Running machines are seeded, unless a test asks for `real` ones."""
        self.lab = lab
        self.image = lab.folder / f"images/{image}"
        """The file that its classes install, unless they name another."""
        self.namespace = namespace
        self._unused, self._made = unused_servers, now()
        self._manifests = _by_name(*((lab.folder / file).read_text() for file in ("hosts.yaml", "class.yaml")))
        self.applied, self.used = {}, []
        self.told = []
        """For the invariant checker: what this test did that the API server does not show to be a person's doing."""
        self._changes = collections.Counter()
        self.other_apis = {}
        """The API version and plural of each kind from another group."""
        self.api = admin_session(lab.folder)
        self.api.hooks["response"].append(self._tell_of_request)
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})

    # Kubernetes

    def url(self, kind, name=""):
        scope = "" if kind in ("Node", "Namespace") else f"/namespaces/{self.namespace}"
        path = f"apis/{API_VERSION}{scope}/{PLURALS[kind]}" if kind in PLURALS else f"api/v1{scope}/{kind.lower()}s"
        if kind in self.other_apis:
            path = f"apis/{self.other_apis[kind][0]}{scope}/{self.other_apis[kind][1]}"
        return f"https://{self.lab.folder.address('kubernetes')}/{path}/{name}".rstrip("/")

    def try_apply(self, obj, **query):
        return self.api.patch(
            self.url(obj["kind"], obj["metadata"]["name"]),
            data=json.dumps(obj),
            params={"fieldManager": "test", "force": "true", **query},
            headers={"Content-Type": "application/apply-patch+yaml"},
        )

    def apply(self, *objects):
        for obj in objects:
            response = self.try_apply(obj)
            assert response.ok, response.text
            self.applied[obj["kind"], obj["metadata"]["name"]] = obj

    def get(self, kind, name):
        response = self.api.get(self.url(kind, name))
        assert response.status_code in (200, 404), response.text
        return response.json() if response.ok else None

    def all(self, kind):
        return self.api.get(self.url(kind)).json()["items"]

    def patch(self, kind, name, changes):
        headers = {"Content-Type": "application/merge-patch+json"}
        response = self.api.patch(self.url(kind, name), data=json.dumps(changes), headers=headers)
        assert response.ok, response.text

    def annotate(self, kind, name, key, value):
        self.patch(kind, name, {"metadata": {"annotations": {f"temper.metal/{key}": value}}})

    def delete(self, kind, name, *, wait=True):
        assert self.api.delete(self.url(kind, name)).ok
        if wait:
            self.until_gone(kind, name)

    def _tell_of_request(self, response, **_):
        request = response.request
        if request.method == "DELETE":
            self._tell_of_command("delete", request.path_url.rpartition("/")[2])

    def _tell_of_command(self, *words):
        if "delete" in words:
            self.told += [ByHand(time.time(), str(word).rpartition("/")[2]) for word in words]

    def kubectl(self, *arguments, stdin=None):
        self._tell_of_command(*arguments)
        return kubectl(self.lab.folder, "-n", self.namespace, *arguments, stdin=stdin)

    def _remove_objects(self):
        """Without their Records, the objects leave no work behind."""
        for path in ("records", "addressleases"):
            self.api.delete(self.url("Record").removesuffix("records") + path)
        merge = {"Content-Type": "application/merge-patch+json"}
        inert = {"metadata": {"finalizers": None, "annotations": {"temper.metal/paused": "true"}}}
        of_the_fleet = ("NodeRollout", "NodeSet", "NodeService")
        for kind in (*of_the_fleet, "MetalMachine", "Host", "HostProfile", "MachineClass", "Subnet"):
            for obj in self.all(kind):
                url = self.url(kind, obj["metadata"]["name"])
                self.api.patch(url, json=inert, headers=merge)
                self.api.delete(url)
        locks = self.url("Record").replace(f"/{self.namespace}/", f"/{HOME}/")
        for lock in self.api.get(locks).json()["items"]:
            if lock["spec"].get("hostNamespace") == self.namespace:
                self.api.delete(f"{locks}/{lock['metadata']['name']}")

    def clear_away(self):
        """Takes away what would burden later tests. The watcher would start a workflow for each object half gone."""
        with suspended(*parts_of(self.lab.folder)["watcher"].processes):
            self._remove_objects()

        async def end_workflows(client):
            query = f"TemperNamespace = '{self.namespace}' AND ExecutionStatus = 'Running'"
            async for run in client.list_workflows(query):
                with contextlib.suppress(RPCError):  # it has just ended
                    await client.get_workflow_handle(run.id).terminate()

        try:
            self.temporal(end_workflows)
        except RPCError as error:  # a Temporal that is new or was wiped may not know the attribute yet, so none has it
            if "not a valid search attribute" not in error.message:
                raise
        for server in self.used:
            self.lab.power(server, "off")
        for node in self.all("Node"):
            if node["metadata"]["name"].startswith(self.namespace):
                self.api.delete(self.url("Node", node["metadata"]["name"]))

    # Waiting

    def note_change(self, kind, name):
        self._changes[kind, name] += 1

    def _until_true_of(self, kind, name, check):
        """Polls one object, but only rarely while an Observer sees it unchanged."""
        return eventually(lambda: check(self.get(kind, name)), news=lambda: self._changes[kind, name])

    def until(self, kind, name, **wanted):
        """Until the status has these fields; `reason` and `says` are about its Ready condition."""
        says = wanted.pop("says", "")

        def reached(obj):
            found = obj["status"] | {"reason": condition(obj)["reason"]}
            assert {key: found.get(key) for key in wanted} == wanted, obj["status"]
            assert says in condition(obj)["message"]
            return obj

        return self._until_true_of(kind, name, reached)

    def until_running(self, name):
        return self.until("MetalMachine", name, phase="Running")

    def until_done(self, name, operation):
        """Until the machine is Running after a successful operation of this type."""

        def done(obj):
            status, last = obj["status"], obj["status"]["lastOperation"]
            assert (status["phase"], last["type"], last["state"]) == ("Running", operation, "Successful"), status
            return obj

        return self._until_true_of("MetalMachine", name, done)

    def until_older(self, timestamp, *, seconds):
        eventually(lambda: (now() - datetime.fromisoformat(timestamp)).total_seconds() > seconds)

    def assert_nothing_left(self, host, machine):
        assert self.get("Record", f"machine.{machine}") is None
        assert self.get("Node", machine) is None
        assert [lease for lease in self.all("AddressLease") if lease["spec"]["machine"] == machine] == []
        assert not self.server(host)["media"]
        self.until_converged()

    def until_gone(self, kind, name):
        def gone(obj):
            assert obj is None, obj.get("status")
            return True

        self._until_true_of(kind, name, gone)

    def until_warned(self, kind, name, reason, says=""):
        """A fault shows both in the Ready condition and in an Event."""
        obj = self.until(kind, name, reason=reason, says=says)
        assert condition(obj)["status"] == "False"
        expected = (kind, name, "Warning", reason)
        eventually(
            lambda: any(
                (event["involvedObject"]["kind"], event["involvedObject"]["name"], event["type"], event["reason"])
                == expected
                and says in event["message"]
                for event in self.all("Event")
            )
        )
        return obj

    def until_converged(self):
        def idle():
            records = [record for record in self.all("Record") if record["spec"]["kind"] != "Certificate"]
            assert [record["metadata"]["name"] for record in records if not record["spec"].get("handled")] == []
            assert self.workflows(running=True) == []
            return True

        eventually(idle)

    # The lab's manifests

    def manifest(self, kind, name):
        obj = copy.deepcopy(self._manifests[kind, name])
        del obj["metadata"]["namespace"]
        if kind == "MachineClass":
            obj["spec"]["image"]["url"] = obj["spec"]["image"]["url"].replace(IMAGE, self.image.name)
        if values := obj.pop("stringData", None):
            return secret(name, **values)
        return obj

    def login(self, server):
        return dict(self._manifests["Secret", f"{server}-bmc"]["stringData"])

    def new_server(self):
        """Takes an unused server and applies its Secrets, but no Host yet."""
        name = self._unused.pop(0)
        self.used.append(name)
        self.apply(self.manifest("Secret", "lab-bmc-ca"), self.manifest("Secret", f"{name}-bmc"))
        return name

    def add_hosts(self, count, *, real=False):
        names = [self.new_server() for _ in range(count)]
        manifests = [self.manifest("Host", name) for name in names]
        if real or not (self.seeds and seed_hosts(self, manifests)):
            self.apply(*manifests)
        for name in names:  # a machine that is waiting may claim it between two polls
            self._until_true_of("Host", name, lambda host: host["status"]["state"] in ("Available", "Claimed"))
        return names

    def add_host(self, *, real=False):
        return self.add_hosts(1, real=real)[0]

    def add_class(self, name="lab", **changes):
        spec = self.manifest("MachineClass", "lab")["spec"] | changes
        kept = {key: value for key, value in spec.items() if value is not None}
        self.apply(self.manifest("Secret", "lab-ssh"), resource("MachineClass", name, **kept))

    def add_machine(self, suffix="web", machineClass="lab", **spec):
        name = f"{self.namespace}-{suffix}"  # Nodes have no namespace
        self.apply(resource("MetalMachine", name, machineClass=machineClass, **spec))
        return name

    def add_machine_with_fault(self, host, fault):
        """The machine claims the Host before the fault is set, since a free Host with a failing BMC is not claimed."""
        name = f"{self.namespace}-web"
        machine = resource("MetalMachine", name, machineClass="lab")
        machine["metadata"]["annotations"] = {"temper.metal/protect": "true"}
        self.apply(machine)
        self.until("MetalMachine", name, reason="Protected")
        self.lab.fault(host, fault)
        return self.add_machine()

    def running_machines(self, *suffixes, real=False, **spec):
        """Of the class `lab`, on Hosts that are there."""
        names = [f"{self.namespace}-{suffix}" for suffix in suffixes]
        manifests = {name: resource("MetalMachine", name, **{"machineClass": "lab", **spec}) for name in names}
        seeded = seed_machines(self, list(manifests.values())) if self.seeds and not real else []
        self.applied |= {("MetalMachine", name): manifests[name] for name in seeded}
        self.apply(*(manifests[name] for name in names if name not in seeded))
        for name in names:
            self.until_running(name)
        return names

    def running_machine(self, *, real=False, **class_changes):
        host = self.add_host(real=real)
        self.add_class(**class_changes)  # second, or it would be checked again for the Host's site
        return host, self.running_machines("web", real=real)[0]

    def machine_awaiting_agent(self, **class_changes):
        """Its server is on, and hangs until the fault `no-boot` is cleared."""
        host = self.add_host()
        self.add_class(**class_changes)
        self.lab.fault(host, "no-boot")
        machine = self.add_machine()
        self.until("MetalMachine", machine, reason="AwaitingAgent")
        return host, machine

    # The rack

    def server(self, name):
        return self.lab.server(name)

    def account(self, name):
        """Power, boots, installs and erases."""
        return itemgetter("power", "boots", "installs", "erases")(self.server(name))

    def disk(self, server, index=0):
        return Path(self.server(server)["disks"][index])

    def scribble(self, server, index=0, text=b"somebody's data"):
        with self.disk(server, index).open("r+b") as disk:
            disk.write(text * 1000)

    def until_writing(self, server):
        """Until the disk's stamp says Writing. With the fault `disk-hangs`, it then stays so."""

        def stamped():
            with self.disk(server).open("rb") as disk:
                disk.seek(stamp_offset(disk.seek(0, 2)))
                return b'"Writing"' in disk.read(STAMP_BYTES)

        eventually(stamped)

    def disk_digest(self, server, index=0):
        """Of its blocks that are not all zero. Most of the file is holes, which it passes over."""
        found, at = hashlib.sha256(), 0
        with self.disk(server, index).open("rb", buffering=0) as disk:
            while (at := _next_data(disk, at)) is not None:
                at -= at % len(ZEROS)
                if (block := os.pread(disk.fileno(), len(ZEROS), at)) != ZEROS:
                    found.update(at.to_bytes(8) + block)
                at += len(ZEROS)
        return found.hexdigest()

    def boot_token(self, server):
        """From the URL of the ISO that its BMC holds."""
        drive = self.manifest("Host", server)["spec"]["bmc"]["address"] + "/VirtualMedia/Cd"
        return self.api.get(drive, auth=tuple(self.login(server).values())).json()["Image"].split("/")[-2]

    def ssh(self, server, command, host_keys):
        address, port = self.server(server)["ssh"].split(":")
        known = ([asyncssh.import_public_key(key) for key in host_keys], [], [])
        options = {"client_keys": [self.lab.folder / "pki/ssh.key"], "config": None, "agent_path": None}

        async def connected():
            async with asyncssh.connect(address, int(port), username="root", known_hosts=known, **options) as ssh:
                return await ssh.run(command, input="from outside")

        return asyncio.run(connected())

    # Temper and Temporal

    def temper(self, *arguments):
        """Runs the CLI in this process, since its imports take longer than most commands."""
        self._tell_of_command(*arguments)
        env = self.lab.environment() | {"TEMPER_LAB_DIR": str(self.lab.folder.root)}
        return in_process(*arguments, env=env)

    def ask(self, *arguments, env=None):
        """The same, with this namespace."""
        self._tell_of_command(*arguments)
        return in_process("-n", self.namespace, *arguments, env=self.lab.environment() | (env or {}))

    def decide(self, action, host, *flags):
        done = self.temper("host", action, host, "-n", self.namespace, *flags, *["--yes"] * (action in ASKING))
        assert done.returncode == 0, done.stderr
        return done.stdout

    def command(self, action, machine, *flags):
        done = self.temper("machine", action, machine, "-n", self.namespace, *flags, *["--yes"] * (action in ASKING))
        assert done.returncode == 0, done.stderr
        return done.stdout

    def temporal(self, act):
        async def connected():
            return await act(await Client.connect(self.lab.folder.address("temporal")))

        return asyncio.run(connected())

    def workflows(self, *, running=False):
        """Those of this namespace that do work, as (id, run id)."""

        async def listed(client):
            query = f"WorkflowType != 'NeedsPerson' AND StartTime >= '{self._made.isoformat()}'"
            query += " AND ExecutionStatus = 'Running'" * running
            return [(run.id, run.run_id) async for run in client.list_workflows(query)]

        return [run for run in self.temporal(listed) if f"/{self.namespace}/" in run[0]]

    def failure_of(self, workflow_id):
        """Waits for the workflow's latest run to fail, and returns the type of its failure."""
        with pytest.raises(WorkflowFailureError) as failed:
            self.temporal(lambda client: client.get_workflow_handle(workflow_id).result())
        return failed.value.cause.type

    def temporal_cli(self, *arguments):
        command = [self.lab.folder / "bin/temporal", *arguments, "--address", self.lab.folder.address("temporal")]
        return subprocess.check_output(command, text=True, timeout=120)
