"""For each promise, a story that keeps it passes, and the same story with a breach planted in it is caught."""

import ast
import base64
import itertools
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.invariants import check_invariants
from tests.invariants.observations import (
    AskedElsewhere,
    ByHand,
    Change,
    Deed,
    End,
    Promise,
    Rack,
    Restored,
    Started,
    Text,
)

SERVERS = ("a", "b", "c")
WAITING = {"reason": "InProgress", "message": "Working.", "since": "2030-01-01T00:00:00Z"}
ZONE = "zone"


class Story:
    """Hosts a, b and c, of which the last is in another zone. Each observation comes ten seconds after the last."""

    def __init__(self, **class_spec):
        self.seen, self._clock, self._objects = [Rack(0, dict(enumerate(SERVERS, 1)))], itertools.count(10, 10), {}
        self.put("MachineClass", "class", spec={"kubernetes": {"cluster": {"local": True}}} | class_spec)
        for port, name in enumerate(SERVERS, 1):
            spec = {"bmc": {"address": f"https://localhost:{port}"}}
            self.put("Host", name, {"labels": {ZONE: str(name == "c")}}, spec=spec, status=ready(state="Available"))

    def add(self, type_, *arguments, **more):
        self.seen.append(type_(next(self._clock), *arguments, **more))

    def put(self, kind, name, metadata=None, gone=False, **fields):
        head = {"name": name, "uid": f"{kind}/{name}"} | ({} if kind == "Node" else {"namespace": "ns"})
        before = self._objects.get((kind, name), {"metadata": head})
        self._objects[kind, name] = obj = before | fields | {"metadata": before["metadata"] | (metadata or {})}
        self.add(Change, kind, obj, gone)

    def request(self, kind, name, action, **more):
        request = {"id": str(len(self.seen)), "uid": f"{kind}/{name}", "action": action} | more
        self.put(kind, name, {"annotations": {"temper.metal/id": name, "temper.metal/request": json.dumps(request)}})

    def deeds(self, server, whats, **more):
        for what in whats.split():
            self.add(Deed, server, what, **more)

    def phase(self, name, phase, server=None):
        fields = {"phase": phase, "host": server or name, "node": name}
        status = ready(**fields) if phase == "Running" else ready("False", waiting=WAITING, **fields)
        self.put("MetalMachine", name, {"annotations": {"temper.metal/id": name}}, status=status)

    def create(self, name, server=None, **metadata):
        self.put("MetalMachine", name, metadata, spec={"machineClass": "class"})
        self.phase(name, "Provisioning", server)

    def comes_up(self, name, server=None, address=None):
        self._boot = boot = f"boot-{len(self.seen)}"
        self.add(Deed, server or name, "system", name=name, boot=boot, addresses=(address or f"address-{name}",))
        self.put("Node", name, status=ready(nodeInfo={"bootID": boot}))
        self.phase(name, "Running", server)

    def install(self, name, server=None, address=None, **metadata):
        self.create(name, server, **metadata)
        self.deeds(server or name, "agent write install off boot")
        self.comes_up(name, server, address)
        return self

    def delete(self, name, **annotations):
        self.put(
            "MetalMachine", name, {"deletionTimestamp": None, "annotations": {"temper.metal/id": name} | annotations}
        )

    def sicken(self, name):
        self.put("Node", name, status=self._objects["Node", name]["status"] | ready("False"))
        self.phase(name, "Failed")

    def verdict(self):
        return {breach.promise for breach in check_invariants(self.seen)}


def ready(status="True", **fields):
    return {"conditions": [{"type": "Ready", "status": status, "message": "So it stands."}], **fields}


def test_the_checker_uses_none_of_temper_s_code():
    nodes = [node for file in Path(__file__).parent.glob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {name.partition(".")[0] for name in imported} & {"temper", "activities", "workflows", "workers"} == set()


def test_a_boot_is_not_put_down_to_a_machine_that_gets_its_server_only_after_a_restore():
    story = Story()
    story.create("first", "a")
    story.create("second", "b")
    story.deeds("b", "agent")
    story.deeds("a", "agent")
    story.add(Restored, 0)
    story.put("MetalMachine", "second", gone=True)
    story.phase("first", "Provisioning", "b")
    assert story.verdict() == set()


ASKS = {
    "a reboot": (lambda story: story.request("MetalMachine", "a", "Reboot"), "off boot"),
    "a workflow": (lambda story: story.add(Started, "Reprovision", "ns", "a"), "off agent write install off boot"),
    "another cluster": (lambda story: story.add(AskedElsewhere, "Reboot", "a"), "off boot"),
    "a deletion": (lambda story: story.delete("a"), "off agent write erase off"),
    "an illness": (lambda story: story.sicken("a"), "off boot"),
}


@pytest.mark.parametrize("case", ASKS)
def test_an_ask_allows_its_deeds_once(case):
    ask, deeds = ASKS[case]
    for asked, times, verdict in [(True, 1, set()), (False, 1, {Promise.ASKED}), (True, 2, {Promise.ASKED})]:
        story = Story(health={"unhealthyTimeout": "5s"}).install("a")
        if asked:
            ask(story)
        story.deeds("a", f"{deeds} " * times)
        assert story.verdict() == verdict


def test_a_deed_is_not_put_down_to_a_later_request_whose_time_was_rounded_down():
    story = Story().install("a")
    story.request("MetalMachine", "a", "Reboot")
    same_second = datetime.fromtimestamp(story.seen[-1].at + 1, UTC).isoformat()
    story.deeds("a", "off boot")
    story.phase("a", "Rebooting")
    story.comes_up("a")
    story.request("MetalMachine", "a", "Reprovision")
    story.seen[-1].obj["metadata"]["managedFields"] = [{"time": same_second}]
    story.deeds("a", "off agent write install off boot")
    assert story.verdict() == set()
    story.deeds("a", "off")
    assert story.verdict() == {Promise.ASKED}


NO_ASKS = {
    "a move": lambda story: story.delete("a", **{"clusterctl.cluster.x-k8s.io/delete-for-move": ""}),
    "deleting what is protected": lambda story: story.delete("a", **{"temper.metal/protect": "true"}),
    "a request that came with a manifest": lambda story: story.request("MetalMachine", "a", "Reboot", uid="earlier"),
    "a drain": lambda story: story.request("MetalMachine", "a", "Drain"),
    "an illness within its timeout": lambda story: story.sicken("a"),
    "a request for another machine": lambda story: story.install("b").request("MetalMachine", "b", "Reboot"),
    "a request that was called off": lambda story: (
        story.request("MetalMachine", "a", "Reboot"),
        story.phase("a", "Draining"),
        story.phase("a", "Running"),
    ),
}


@pytest.mark.parametrize("case", NO_ASKS)
def test_what_is_no_ask_allows_no_power_off(case):
    story = Story().install("a")
    NO_ASKS[case](story)
    assert story.verdict() == set()
    story.deeds("a", "off")
    assert story.verdict() == {Promise.ASKED}


def test_a_restored_machine_is_not_to_be_installed():
    story = Story()
    story.create("a", annotations={"temper.metal/id": "a"})
    story.deeds("a", "agent")
    assert story.verdict() == {Promise.ASKED}


@pytest.mark.parametrize(("by", "verdict"), [("button", set()), ("bmc", {Promise.ASKED})])
def test_only_a_power_cut_allows_one_more_boot(by, verdict):
    story = Story()
    story.create("a")
    story.deeds("a", "agent write")
    story.deeds("a", "off", by=by)
    story.deeds("a", "agent write install off boot")
    assert story.verdict() == verdict


@pytest.mark.parametrize(("repair", "verdict"), [("Reboot", set()), ("None", {Promise.ASKED})])
def test_a_server_that_a_person_powered_off_is_started_only_by_a_repair(repair, verdict):
    story = Story(health={"unhealthyTimeout": "5s", "repair": repair, "powerOn": True}).install("a")
    story.deeds("a", "off", by="button")
    story.deeds("a", "boot")
    assert story.verdict() == verdict


@pytest.mark.parametrize("write", [{"foreign": True}, {"root": False}])
@pytest.mark.parametrize("taken_over", [True, False])
def test_somebody_s_data_goes_only_with_a_take_over(write, taken_over):
    story = Story()
    if taken_over:
        story.request("Host", "a", "take-over")
    story.create("a")
    story.deeds("a", "agent write", **write)
    assert story.verdict() == (set() if taken_over else {Promise.ASKED})


@pytest.mark.parametrize(("action", "verdict"), [("replace", set()), ("take-over", {Promise.ASKED})])
def test_first_boot_data_is_changed_only_for_a_new_board(action, verdict):
    story = Story().install("a")
    story.request("Host", "a", action)
    story.deeds("a", "seed")
    assert story.verdict() == verdict


def in_a_set(**disruption):
    story = Story()
    story.put("NodeSet", "set", spec={"replicas": 3, "disruption": disruption})
    for number, server in enumerate(SERVERS):
        story.install(f"set-{number}", server, labels={"temper.metal/set": "set"})
    return story


@pytest.mark.parametrize("asked", ["by scaling", "by hand", None])
def test_temper_s_own_deletion_of_a_member_is_no_ask(asked):
    story = in_a_set()
    if asked == "by scaling":
        story.put("NodeSet", "set", spec={"replicas": 2, "removalGrace": "0s"})
    if asked == "by hand":
        story.add(ByHand, "set-0")
    story.delete("set-0")
    story.deeds("a", "off agent write erase off")
    assert story.verdict() == (set() if asked else {Promise.ASKED})


@pytest.mark.parametrize(
    ("approved", "disruption", "deeds", "verdict"),
    [
        (True, {}, "a:off a:boot a:system b:off", set()),
        (False, {}, "a:off", {Promise.ASKED}),
        (True, {}, "a:off a:boot b:off", {Promise.BUDGET}),
        (True, {"maxUnavailable": "67%", "topologyKey": ZONE}, "a:off b:off", set()),
        (True, {"maxUnavailable": "67%"}, "a:off b:off c:off", {Promise.BUDGET}),
        (True, {"maxUnavailable": 2, "topologyKey": ZONE}, "a:off c:off", {Promise.BUDGET}),
    ],
)
def test_a_rollout_needs_approval_and_keeps_to_the_budget(approved, disruption, deeds, verdict):
    story = in_a_set(**disruption)
    story.put("NodeRollout", "roll", spec={"nodeSets": ["set"], "disruption": "Reboot"})
    if approved:
        story.request("NodeRollout", "roll", "Approve")
    for deed in deeds.split():
        story.deeds(*deed.split(":"))
    assert story.verdict() == verdict


@pytest.mark.parametrize("replaced", [False, True])
def test_a_deleted_member_counts_as_down_until_it_is_gone_though_a_new_one_takes_its_name(replaced):
    story = in_a_set()
    for name in ("set-0", "set-1"):
        story.add(ByHand, name)
    story.delete("set-0")
    story.deeds("a", "off")
    if replaced:
        story.put("MetalMachine", "set-0", gone=True)
        story.put(
            "MetalMachine",
            "set-0",
            {"uid": "another", "annotations": {}},
            status=ready("False", phase="Pending", waiting=WAITING),
        )
    story.delete("set-1")
    story.deeds("b", "off")
    assert story.verdict() == (set() if replaced else {Promise.BUDGET})


def test_two_owners_and_one_address_twice_are_caught():
    assert Story().install("a").install("b").verdict() == set()
    assert Story().install("a").install("b", address="address-a").verdict() == {Promise.ONE_OWNER}
    story = Story().install("a")
    story.create("rival", "a")
    assert story.verdict() == {Promise.ONE_OWNER}


RELEASES = {
    "Node": ("a", {}, {}),
    "AddressLease": ("lease", {}, {"spec": {"machine": "a", "address": "address-a"}}),
    "VolumeAttachment": ("volume", {}, {"spec": {"nodeName": "a"}}),
    "Pod": ("pod", {"deletionGracePeriodSeconds": 0}, {"spec": {"nodeName": "a"}, "status": {"phase": "Running"}}),
}


@pytest.mark.parametrize("kind", RELEASES)
@pytest.mark.parametrize("first", ["off", "a person's word", "by hand", None])
def test_a_release_before_off_is_caught(kind, first):
    story, (name, metadata, fields) = Story().install("a"), RELEASES[kind]
    story.delete("a")
    if first == "off":
        story.deeds("a", "off")
    if first == "a person's word":
        story.request("MetalMachine", "a", "ConfirmOff")
    if first == "by hand":
        story.add(ByHand, name)
    story.put(kind, name, metadata, gone=True, **fields)
    assert story.verdict() == (set() if first else {Promise.OFF_FIRST})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("password", "s3cr3t-w0rd\n"),
        ("value", "users:\n- token: s3cr3t-w0rd"),
        ("key", "PRIVATE KEY\n1\ns3cr3t-w0rd\n2\nEND"),
    ],
)
@pytest.mark.parametrize("shown", ["s3cr3t-w0rd", base64.b64encode(b"s3cr3t-w0rd").decode(), "***"])
def test_a_secret_in_the_open_is_caught(key, value, shown):
    in_a_log, in_a_status = Story(), Story()
    in_a_log.add(Text, "worker.log", f"refused {shown}")
    in_a_status.put("Host", "a", status=ready(agentLog=[shown]))
    for story in (in_a_log, in_a_status):
        story.put("Secret", "login", data={key: base64.b64encode(value.encode()).decode()})
        assert story.verdict() == (set() if shown == "***" else {Promise.NO_SECRET})


@pytest.mark.parametrize("lacking", [*WAITING, None])
def test_a_wait_that_does_not_explain_itself_is_caught(lacking):
    story = Story()
    story.put("Host", "a", status=ready("False", waiting=WAITING | {lacking: ""}))
    assert story.verdict() == ({Promise.EXPLAINED} if lacking else set())


@pytest.mark.parametrize("left", ["Record", "lease", "Node", "ISO", "power", None])
def test_what_a_deletion_leaves_behind_is_caught(left):
    story = Story().install("a")
    lease = {"machine": "a", "machineId": "a", "address": "address-a"}
    story.put("AddressLease", "lease", spec=lease | {"state": "Bound" if left == "lease" else "Retained"})
    story.delete("a")
    story.deeds("a", "off agent write erase" + " off" * (left != "power"))
    story.put("Node", "a", gone=left != "Node")
    story.put("MetalMachine", "a", gone=True)
    story.add(End, media={"a"} if left == "ISO" else (), records={"a"} if left == "Record" else ())
    assert story.verdict() == ({Promise.NOTHING_LEFT} if left else set())


@pytest.mark.parametrize(
    ("phase", "calm", "caught"), [("Running", True, 0), ("Joining", False, 0), ("Joining", True, 1)]
)
def test_work_that_does_not_end_once_the_faults_stop_is_caught(phase, calm, caught):
    story = Story().install("a")
    story.phase("a", phase)
    story.add(End, calm)
    assert story.verdict() == ({Promise.GOES_ON} if caught else set())


@pytest.mark.parametrize(
    ("deeds", "says"),
    [
        ("agent flash flashed write install off boot", None),
        ("agent flash flash-failed flash flashed write install off boot", None),
        ("agent flash write install off flash-failed boot", "was powered off"),
        ("flash agent flashed write install off boot", "was powered on"),
        ("agent flash flashed flash flashed write install off boot", "flashed twice"),
        ("fetched restore fetched agent flash flashed flash flashed write install off boot", None),
        ("restore fetched fetched agent flash flashed flash flashed write install off boot", "flashed twice"),
        ("fetched fetched restore agent flash flashed flash flashed write install off boot", "flashed twice"),
        ("fetched agent flash flashed restore fetched flash flashed write install off boot", "flashed twice"),
    ],
)
def test_the_power_is_left_alone_in_a_flash_and_none_is_made_twice(deeds, says):
    story = Story()
    story.create("a")
    taken = story.seen[-1].at + 0.01
    for what in deeds.split():
        if what == "restore":
            story.add(Restored, taken)
        else:
            story.deeds("a", what, component="BIOS", version="" if what == "flash-failed" else "2")
    story.comes_up("a")
    story.add(End)
    found = [str(breach) for breach in check_invariants(story.seen)]
    assert [says in breach for breach in found] == [True] * bool(says)


@pytest.mark.parametrize(("before", "after"), [("fetched", ""), ("", "fetched"), ("", ""), ("fetched", "fetched")])
def test_once_a_machine_runs_its_creation_covers_only_the_flash_of_a_file_that_was_fetched_before(before, after):
    story = Story()
    story.create("a")
    story.deeds("a", f"{before} agent write install off boot", component="BIOS", version="2")
    story.comes_up("a")
    story.deeds("a", f"{after} flash flashed", component="BIOS", version="2")
    story.add(End)
    found = ["nobody asked" in str(breach) for breach in check_invariants(story.seen)]
    assert found == ([] if before and not after else [True])


def test_a_flash_that_nobody_asked_for_is_caught():
    story = Story()
    story.deeds("a", "flash flashed", component="BIOS", version="2")
    story.add(End)
    assert ["nobody asked" in str(breach) for breach in check_invariants(story.seen)] == [True]
