"""The decisions in which a TemperMachine differs from a MetalMachine."""

import re
import tomllib

import pytest
import yaml

from temper.api.base import DELETE_FOR_MOVE, PAUSED, now
from temper.api.cluster_api import CLUSTER_NAME, SKIP_REMEDIATION, Cluster, Machine
from temper.api.cluster_api import PAUSED as PAUSED_BY_CLUSTER_API
from temper.api.infrastructure import Owners, TemperCluster, TemperMachine
from temper.api.problems import Problem, Reason
from temper.manifests import provider
from temper.rules.cluster_api import machines as rules
from temper.rules.cluster_api.status import temper_cluster_status, temper_machine_status
from temper.rules.hosts.identity import has_claimant, own_facts
from temper.rules.machines.status import NodeSight, machine_status
from temper.rules.verdicts import Moment
from temper.state.hold import Hold
from temper.state.operation import Failure, Note, Operation
from tests.support import ROOT
from tests.unit import builders

FACTS = builders.MACHINE.model_copy(update={"kind": "TemperMachine", "bound": True})
JOINED = FACTS.model_copy(update={"node": "web"})
OWNER = Machine(metadata={"name": "m", "labels": {CLUSTER_NAME: "c"}}, spec={"bootstrap": {"dataSecretName": "data"}})


def machine(owner=OWNER, **metadata):
    spec = {"machineClass": "c", "providerID": FACTS.provider_id}
    return TemperMachine(metadata={"name": "web", "namespace": "default", **metadata}, spec=spec).owned_by(
        Owners(owner)
    )


def status(facts, operation, sight=None, **changes):
    server = builders.facts(claim=builders.CLAIM, operation=operation, install=builders.install(), **changes)
    moment = Moment(now())
    plain = machine_status(machine(), facts, server, moment, sight)
    return temper_machine_status(machine(), plain, facts, server, builders.host(), moment, has_secret=True)


def failed(reason):
    failure = Failure(step="A step", problem=Problem(reason=reason, message="It broke."), since=now())
    return Operation(type="Provision", id="o", failure=failure)


def test_namesakes_of_the_two_kinds_share_neither_a_record_nor_a_server():
    server = builders.facts(claim=builders.CLAIM)
    assert own_facts(machine(), FACTS)
    assert has_claimant(server, machine(), FACTS)
    assert not own_facts(machine(), builders.MACHINE)
    assert not own_facts(builders.machine(), FACTS)
    assert not own_facts(machine(annotations={"temper.metal/id": FACTS.id}), builders.MACHINE)
    assert not has_claimant(server, builders.machine(), FACTS)


def test_only_a_lasting_fault_is_a_failure_and_only_until_it_is_mended():
    running = Operation(type="Provision", id="o")
    passing = Note(problem=Problem(reason=Reason.BMC_UNREACHABLE, message="No answer."), since=now())
    hold = Hold(problem=Problem(reason=Reason.UNKNOWN_DISK_CONTENT, message="Whose?"), since=now())
    assert status(FACTS.model_copy(update={"note": passing}), running).failure_reason is None
    assert status(FACTS, running, hold=hold).failure_message == "Whose?"
    assert status(FACTS, failed(Reason.WRITE_FAILED)).failure_reason == "CreateError"
    assert status(FACTS, failed(Reason.JOIN_TIMEOUT)).failure_reason == "CreateError"
    assert status(JOINED, failed(Reason.JOIN_TIMEOUT)).failure_reason is None
    assert status(JOINED, failed(Reason.WRITE_FAILED)).failure_reason == "UpdateError"
    assert status(FACTS, running).failure_reason is None


def test_a_machine_is_not_ready_while_its_node_cannot_be_seen():
    ready = status(JOINED, None, NodeSight(None, current=False)).condition("Ready")
    assert (ready.status, ready.reason) == ("Unknown", Reason.CLUSTER_UNREACHABLE)


def test_the_recipe_never_repairs_and_outlives_the_owners():
    of_class = builders.class_spec(health={"repair": "Reimage"}, kubernetes={"cluster": {"local": True}})
    class_snapshot = rules.class_snapshot_for(machine(), of_class, None)
    assert (class_snapshot.health.repair, class_snapshot.user_data_secret.name) == ("None", "data")
    assert class_snapshot.kubernetes.cluster.kubeconfig_secret.name == "c-kubeconfig"
    assert rules.class_snapshot_for(machine(owner=None), of_class, class_snapshot) == class_snapshot
    assert rules.class_snapshot_for(builders.machine(), of_class, class_snapshot) is of_class


def test_a_deletion_leaves_the_drain_to_cluster_api_only_if_the_machine_goes_too():
    def has_cluster(owner):
        deleted = machine(owner=owner)
        deleted.metadata.deletion_timestamp = now()
        return rules.class_snapshot_for(deleted, builders.class_spec(), None).kubernetes is not None

    leaving = OWNER.model_copy(deep=True)
    leaving.metadata.deletion_timestamp = now()
    assert [has_cluster(owner) for owner in (OWNER, leaving, None)] == [True, False, False]


def test_what_a_person_has_put_on_a_host_or_a_machine_stays():
    paused, host = machine(annotations={PAUSED_BY_CLUSTER_API: ""}), builders.host(annotations={PAUSED: "true"})
    assert paused.paused
    assert rules.pass_on_pause(paused, builders.host())
    assert rules.pass_on_pause(paused, host) is rules.pass_on_pause(machine(), host) is None
    owner = Machine(metadata={"name": "m", "annotations": {SKIP_REMEDIATION: ""}})
    assert rules.shield(owner, Operation(type="Reboot", id="o")) is rules.shield(owner, None) is None


def test_a_machine_that_has_been_moved_away_does_not_wake_its_host():
    host = builders.host(annotations={PAUSED: rules.BY_ITS_CLUSTER})
    assert rules.pass_on_pause(machine(), host)
    assert rules.pass_on_pause(machine(annotations={DELETE_FOR_MOVE: ""}), host) is None


@pytest.mark.parametrize(
    ("type_", "shielded"), [("Reprovision", True), ("Reboot", True), ("Maintenance", True), ("Provision", False)]
)
def test_health_checks_are_held_off_only_for_what_temper_does_on_purpose(type_, shielded):
    assert bool(rules.shield(OWNER, Operation(type=type_, id="o"))) == shielded


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({}, "EndpointMissing"),
        ({"controlPlaneEndpoint": {"host": "api"}}, "Provisioned"),
        ({"controlPlaneEndpoint": {"host": "api"}, "paused": True}, "Paused"),
    ],
)
def test_a_cluster_is_provisioned_once_it_has_an_endpoint_and_is_not_paused(spec, reason):
    owner, cluster = Cluster(metadata={"name": "c"}, spec=spec), TemperCluster(metadata={"name": "c"}, spec={})
    found = temper_cluster_status(cluster, owner, [], Moment(now()))
    assert (found.condition("Ready").reason, found.ready) == (reason, reason == "Provisioned")


def test_the_release_is_that_of_the_models_and_of_this_version():
    deploy = ROOT / "deploy"
    text = (deploy / provider.COMPONENTS).read_text()
    is_current = text == provider.render(deploy)
    assert is_current, "run `make crds`"
    assert "$$" not in text  # clusterctl would make one $ of it
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    series = yaml.safe_load((deploy / provider.RELEASE / "metadata.yaml").read_text())["releaseSeries"]
    assert provider.RELEASE.name == f"v{version}"
    assert any(version.startswith(f"{release['major']}.{release['minor']}.") for release in series)


def test_the_manual_names_every_variable_of_the_release():
    text = "".join(file.read_text() for file in (ROOT / "deploy" / provider.RELEASE).iterdir())
    manual = (ROOT / "docs/cluster-api.md").read_text()
    assert {variable for variable in re.findall(r"\$\{(\w+)", text) if f"`{variable}`" not in manual} == set()


def test_names_from_cluster_api_that_no_secret_can_have_are_a_wait_and_no_crash():
    owner = Machine(
        metadata={"name": "m", "labels": {CLUSTER_NAME: "My_Cluster"}}, spec={"bootstrap": {"dataSecretName": "A b"}}
    )
    cluster = Cluster(metadata={"name": "c"}, status={"infrastructureReady": True})
    owned = machine().owned_by(Owners(owner, cluster))
    problem = rules.gate(owned, has_secret=False)
    assert (problem.reason, "dataSecretName" in problem.message) == (Reason.AWAITING_BOOTSTRAP_DATA, True)
    class_snapshot = rules.class_snapshot_for(owned, builders.class_spec(), None)
    assert (class_snapshot.user_data_secret, class_snapshot.kubernetes) == (None, None)
