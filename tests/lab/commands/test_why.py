"""One command names the root of a wait and its cure, and Temporal shows the same."""

import json
import re
import shlex
from typing import NamedTuple

import pytest
import requests
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.service import RPCError

from tests.lab.fleet import Fleet, named, service
from tests.lab.workloads import guarded_pod
from tests.lab.world import resource, secret
from tests.support import assert_one_line_error, eventually


class Case(NamedTuple):
    chain: list[str]
    reason: str
    cause: str
    cure: str
    command: str


def set_up(world):
    """Each machine that waits for a server has a class of its own, which selects only its own Host."""
    hosts, machines = {}, {}

    def add_sound(name, *, fault=None, **class_spec):
        server = hosts[name] = world.add_host()
        world.patch("Host", server, {"metadata": {"labels": {"case": name}}})
        if fault:
            world.lab.fault(server, fault)
        add_machine(name, **class_spec)

    def add_faulty(name, *, fault=None, host=None):
        server = hosts[name] = world.new_server()
        manifest = world.manifest("Host", server)
        manifest["metadata"]["labels"]["case"] = name
        manifest["spec"] |= host or {}
        if fault:
            world.lab.fault(server, fault)
        if name == "password":
            world.apply(secret(f"{server}-bmc", **world.login(server) | {"password": "wrong"}))
        if name == "held":
            world.lab.power(server, "on")
        world.apply(manifest)

    def add_machine(name, **class_spec):
        world.add_class(name, hostSelector={"matchLabels": {"case": name}}, **class_spec)
        machines[name] = world.add_machine(name, machineClass=name)

    fleet = Fleet(world, 2)
    world.apply(service("motd", "false"))
    fleet.apply(replicas=1, services=named("motd"))
    (machines["budget"],) = world.running_machines("budget")
    world.add_class(hostSelector={"matchExpressions": [{"key": "case", "operator": "DoesNotExist"}]})
    add_faulty("site", host={"site": "far"})
    add_sound("boot", fault="no-boot", health={"joinTimeout": "5s"})
    for name, fault in (("password", None), ("dead", "bmc-down"), ("held", None)):
        add_faulty(name, fault=fault)
        add_machine(name)
    add_sound("small", hardware={"minCPUs": 4096})
    image = world.manifest("MachineClass", "lab")["spec"]["image"] | {"checksum": "sha256:" + "0" * 64}
    add_sound("checksum", image=image)
    only = {"ranges": [{"start": "198.51.100.1", "end": "198.51.100.1"}], "gateway": "198.51.100.1"}
    world.apply(resource("Subnet", "tiny", network="net", cidr="198.51.100.0/24", **only))
    add_sound("subnet", networks=[{"network": "net"}])
    add_machine("paused")
    world.until("MetalMachine", machines["paused"], reason="NoHostFits")
    world.annotate("MetalMachine", machines["paused"], "paused", "true")

    fleet.until(running=1)
    world.apply(resource("NodeRollout", "first", nodeSets=[world.namespace]))
    pod = guarded_pod(world, machines["budget"])
    assert world.ask("machine", "reboot", machines["budget"]).returncode == 0
    return hosts, machines, pod


def cases_of(world, hosts, machines, pod):
    machine = {case: f"metalmachine/{name}" for case, name in machines.items()}
    host = {case: f"host/{name}" for case, name in hosts.items()}
    login = f"{hosts['password']}-bmc"
    return [
        Case(
            [machine["password"], host["password"]],
            "LoginRefused",
            f"Secret {login}",
            "Correct the Secret",
            f"kubectl edit secret {login}",
        ),
        Case(
            [machine["dead"], host["dead"]],
            "BMCUnreachable",
            "is unreachable",
            "spec.bmc.address",
            f"temper doctor --host {hosts['dead']}",
        ),
        Case(
            [machine["small"]],
            "NoHostFits",
            "1 short of minCPUs (4096)",
            "ask for less",
            "kubectl edit machineclass small",
        ),
        Case([machine["subnet"]], "SubnetFull", "Subnet tiny", "Widen its ranges", "kubectl edit subnet tiny"),
        Case(
            [machine["checksum"], "machineclass/checksum"],
            "ChecksumMismatch",
            "sha256",
            "Correct spec.image.checksum",
            "kubectl edit machineclass checksum",
        ),
        Case(
            [machine["boot"]],
            "JoinTimeout",
            '"Awaiting the agent"',
            "console",
            f"temper machine retry {machines['boot']}",
        ),
        Case(
            [machine["budget"]],
            "DrainBlocked",
            f"{pod} (PodDisruptionBudget db",
            "Relax the budget",
            f"temper machine drain {machines['budget']} --dry-run",
        ),
        Case(
            [f"nodeset/{world.namespace}", "noderollout/first"],
            "RolloutFailed",
            'task "Do motd"',
            "temper rollout retry",
            "temper rollout logs first",
        ),
        Case([host["site"]], "NoWorker", "temper-redfish-far", "--site far", "temper doctor"),
        Case(
            [machine["paused"]],
            "Paused",
            "All action is paused",
            "Remove the annotation",
            f"temper resume metalmachine/{machines['paused']}",
        ),
        Case(
            [machine["held"], host["held"]],
            "PoweredOn",
            "no Record of starting it",
            "temper host adopt",
            f"temper host take-over {hosts['held']}",
        ),
    ]


def explained(world, target):
    done = world.ask("why", target, "-o", "json")
    assert done.returncode == 3, done.stderr
    return json.loads(done.stdout)


def shown_by_temporal(world, workflow):
    """What the UI shows of a workflow's latest run: its attribute, and its details without their line breaks."""

    async def read(client):
        handle = client.get_workflow_handle(workflow)
        described = await handle.describe()
        attributes = {attribute.key.name: attribute.value for attribute in described.typed_search_attributes}
        metadata = await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
        details = await described.static_details() or metadata.current_details
        return attributes.get("TemperWaiting"), "".join(details.split())

    try:
        return world.temporal(read)
    except RPCError as error:  # a query needs a worker that has time for it
        return None, str(error)


def check(world, case):
    kind, name = case.chain[-1].split("/")
    kinds = {name.lower(): name for name in ("Host", "MetalMachine", "MachineClass", "NodeRollout")}
    world.until(kinds[kind], name, reason=case.reason, says=case.cause)

    def agreed():
        answer = explained(world, case.chain[0])
        assert [link["object"] for link in answer["chain"]] == case.chain
        assert answer["chain"][-1]["waiting"]["reason"] == case.reason
        waiting, details = shown_by_temporal(world, answer["workflow"])
        assert waiting == case.reason, answer["workflow"]
        assert all("".join(text.split()) in details for text in (case.reason, case.cause, case.cure)), details

        done = world.ask("why", case.chain[0])
        cause, _, cure = done.stdout.partition("What helps: ")
        assert (done.returncode, case.reason in cause, case.cause in cause, case.cure in cure) == (3, True, True, True)
        assert f" {case.command} -n {world.namespace}\n" in cure
        assert cure.endswith(f"/namespaces/default/workflows/{answer['workflow'].replace('/', '%2F')}\n")
        return True

    eventually(agreed, every=1)


@pytest.mark.core
def test_each_of_eleven_faults_is_named_with_its_cure_by_the_command_and_by_temporal(world):
    hosts, machines, pod = set_up(world)
    cases = cases_of(world, hosts, machines, pod)
    for case in cases:
        check(world, case)

    def needing_a_person(*flags):
        found = json.loads(world.ask("status", "-o", "json", *flags).stdout)["needsAPerson"]
        return {entry["object"]: entry["holdsUp"] for entry in found}

    def alerting():
        with requests.Session() as http:
            http.trust_env = False
            text = http.get(f"http://{world.lab.folder.address('watcher-status')}/metrics").text
        return set(re.findall(rf'_a_person_seconds{{namespace="{world.namespace}",object="(.*?)"', text))

    faults = {case.chain[-1]: len(case.chain) - 1 for case in cases if case.reason != "Paused"}

    def all_are_listed():
        assert (needing_a_person(), alerting()) == (faults, set(faults))
        return True

    eventually(all_are_listed, every=1)
    assert needing_a_person("-l", "case in (held, small)") == {f"host/{hosts['held']}": 0}
    assert_one_line_error(world.ask("status", "-l", "a b c"), "selector is not valid")
    shown = world.ask("status").stdout
    assert f"  host/{hosts['held']}  Held  PoweredOn for " in shown.partition("NEEDS A PERSON")[2]
    assert f"  metalmachine/{machines['paused']}  " in shown.partition("PLANNED")[2]
    assert_one_line_error(world.ask("why", f"{machines['boot']}x"), f"Did you mean {machines['boot']}?")
    assert world.ask("why", "-A", hosts["small"]).returncode == 0

    # A command that it offers works as it is pasted.
    (resume,) = explained(world, machines["paused"])["commands"]
    assert world.temper(*shlex.split(resume)[1:]).returncode == 0
    world.until("MetalMachine", machines["paused"], reason="NoHostFits")

    world.lab.stop("temporal", kill=True)
    held = world.ask("why", hosts["held"]).stdout
    assert "DOWN: Temporal" in held
    assert "PoweredOn" in held
    world.until("MetalMachine", machines["subnet"], reason="TemporalUnreachable")
    waiting = world.ask("why", machines["subnet"], env={"TEMPORAL_ADDRESS": ""}).stdout
    assert "Temporal cannot be reached" in waiting
    assert "Before that: SubnetFull" in waiting
