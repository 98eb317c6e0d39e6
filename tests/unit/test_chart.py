"""What the Helm chart renders. tests/lab/workers/test_chart.py installs it."""

import os
import re
import subprocess
import tomllib

import pytest
import yaml

from temper.api.problems import UserError
from temper.manifests import crds, provider
from temper.runtime.settings import GatewaySettings, WatcherSettings, WorkerSettings
from temper.runtime.sources import read_settings
from tests.chart import (
    CHART,
    LEAST,
    NETWORK_BOOT,
    NETWORK_BOOT_PATCH,
    arguments_of,
    components,
    container_of,
    render,
    site_secrets,
    workloads,
)
from tests.support import ROOT
from tools import chart

MODELS = {"temper-watcher": WatcherSettings, "temper-worker": WorkerSettings, "temper-gateway": GatewaySettings}
FULL = yaml.safe_load("""
image: {tag: v2, pullSecrets: [pull]}
temporal: {namespace: metal, serverName: temporal.example.net, caSecret: t-ca, certSecret: t-cert, apiKeySecret: t-key}
namespaces: [blue, "123"]
localCluster: {enabled: true, bootstrapTokens: true}
clusterApi: {enabled: true}
openShiftRegistries: {enabled: true}
ansible: {executor: local, image: ee, resources: {limits: {cpu: 1.5}}}
trustedNamespaces: [blue]
allowHosts: [192.0.2.0/24, images.example.com]
denyHosts: [192.0.2.7/32]
otlpEndpoint: http://collector.example.com:4318
monitoring: {enabled: true}
worker: {replicas: 3, egress: [{ports: [{port: 443}]}]}
gateway: {imageCaSecret: t-ca, clients: [192.0.2.0/24]}
sites:
  "no":
    gatewayUrl: https://[2001:db8::5]
    signingKeySecret: rotating
    signingKey: new
    otherSigningKeys: [old, new, older]
    tlsSecret: temper-gateway-tls
    issuerRef: {name: internal}
    publicCa: true
    worker: {replicas: 0, nodeSelector: {rack: a}}
    gateway: {cache: {persistent: false, size: 5Gi}}
""")


@pytest.fixture(scope="module")
def least():
    return render({})


@pytest.fixture(scope="module")
def full():
    return render(FULL, "metal")


@pytest.fixture
def settings_of(certificate, tmp_path):
    pki = certificate[0].parent
    secrets = site_secrets(pki)
    secrets |= {"t-ca": {"ca.crt": pki / "ca.crt"}, "t-cert": secrets["temper-gateway-tls"]}
    secrets |= {"t-key": {"api-key": pki / "signing.key"}}
    secrets |= {"rotating": dict.fromkeys(("new", "old", "older"), pki / "signing.key")}

    def read(name, workload):
        program, *flags = arguments_of(workload, secrets, tmp_path / name)
        (iso := tmp_path / name / "usr/share/temper/agent.iso").parent.mkdir(parents=True)
        iso.touch()
        iso.with_name("agent-arm64.iso").touch()
        return read_settings(program, MODELS[program], flags)

    return lambda objects: {name: read(name, workload) for name, workload in workloads(objects).items()}


def rights(objects, process):
    """As (namespace or None, resource, verb)."""

    def key(kind, name, obj):
        return kind, name, obj["metadata"].get("namespace")

    roles = {key(obj["kind"], obj["metadata"]["name"], obj): obj for obj in objects}
    return {
        (binding["metadata"].get("namespace"), resource, verb)
        for binding in objects
        if f"temper-{process}" in [subject["name"] for subject in binding.get("subjects", [])]
        for rule in roles[key(binding["roleRef"]["kind"], binding["roleRef"]["name"], binding)]["rules"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_it_passes_helm_lint():
    assert " 0 chart(s) failed" in chart.helm("lint", "--strict", CHART, LEAST)


def test_the_rules_that_the_lab_and_clusterctl_use_are_the_chart_s():
    is_current = (ROOT / "deploy/rbac.yaml").read_text() == chart.rbac(CHART)
    assert is_current, "run `make crds`"


def test_its_version_is_temper_s():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    described = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (described["version"], described["appVersion"]) == (version, version)


def test_the_image_has_the_iso_and_the_user_that_the_chart_expects(least):
    dockerfile, gateway = (ROOT / "deploy/Dockerfile").read_text(), workloads(least)["temper-gateway-default"]
    (copy,) = re.findall(r"^COPY --from=build (.*\.iso .*)$", dockerfile, re.MULTILINE)
    *isos, folder = copy.split()
    given = {flag.partition("=")[2] for flag in container_of(gateway)["args"] if flag.startswith("--boot-iso")}
    assert given == {folder + iso.lstrip("/") for iso in isos}
    assert f"\nUSER {gateway['spec']['template']['spec']['securityContext']['runAsUser']}:" in dockerfile


def test_each_missing_value_is_named():
    with pytest.raises(UserError) as refusal:
        chart.helm("template", CHART)
    assert set(re.findall(r"at '(\S+)'", str(refusal.value))) == {"/image/repository", "/sites", "/temporal/address"}


def test_each_bad_value_is_named():
    values = {
        "temporal": {"address": "temporal", "apiKey": "in the open"},
        "namespaces": ["a,b"],
        "ansible": {"executor": "jobs"},
        "worker": {"replicas": "two"},
        "sites": {"default": {"gatewayUrl": "http://x", "gateway": {"cache": {"size": "5 GB"}}}, "Fra_1": {}},
    }
    with pytest.raises(UserError) as refusal:
        render(values)
    for words in (
        "/temporal/address': 'temporal' does not match",
        "/temporal': additional properties 'apiKey' not allowed",
        "/namespaces/0': 'a,b' does not match",
        "/ansible/executor': value must be one of 'job', 'local'",
        "/worker/replicas': got string, want integer",
        "/sites/default/gatewayUrl': 'http://x' does not match pattern '^https://",
        "/sites/default/gateway/cache/size': '5 GB' does not match",
        "invalid propertyName 'Fra_1'",
        "missing properties 'gatewayUrl', 'signingKeySecret', 'tlsSecret'",
    ):
        assert words in str(refusal.value)


def test_bootstrap_tokens_are_refused_without_the_local_cluster():
    with pytest.raises(UserError, match=r"bootstrapTokens needs localCluster\.enabled"):
        render({"localCluster": {"bootstrapTokens": True}})


def test_the_processes_take_the_flags_of_the_least_values(least, settings_of):
    found = settings_of(least)
    watcher, worker = found["temper-watcher"], found["temper-worker-default"]
    assert len(found) == 3
    assert watcher.leader_elect
    assert not any([watcher.watch_nodes, watcher.watch_cluster_api, watcher.watch_machine_configs])
    assert not any([watcher.allow_loopback, watcher.namespaces, worker.allow_local_cluster])
    assert worker.ansible_image == "registry.example.com/temper:0.1.0"
    host, port = worker.gateway_replicas.split(":")
    (service,) = (
        obj for obj in least if host == "{name}.{namespace}.svc".format_map({"namespace": ""} | obj["metadata"])
    )
    assert service["spec"]["clusterIP"] == "None"
    assert int(port) == found["temper-gateway-default"].listen_port


def test_the_processes_take_the_flags_of_all_values(full, settings_of):
    found = settings_of(full)
    assert len(found) == 5
    for name, settings in found.items():
        assert settings.served_namespaces == ["123", "blue"]
        assert (settings.allow_hosts, settings.deny_hosts) == ("192.0.2.0/24,images.example.com", "192.0.2.7/32")
        assert {"name": "status", "containerPort": settings.status_port} in container_of(workloads(full)[name])["ports"]
    for settings in (found["temper-watcher"], found["temper-worker-no"]):
        assert (settings.temporal_tls, settings.temporal_namespace, settings.own_namespace) == (True, "metal", "metal")
        assert all(getattr(settings, f"temporal_{part}_file") for part in ("ca", "cert", "key", "api_key"))
    for settings in (found["temper-worker-no"], found["temper-gateway-no"]):
        assert (settings.signing_key_file.name, settings.gateway_ca_file) == ("new", None)
        assert [file.rpartition("/")[2] for file in settings.other_signing_key_files.split(",")] == ["old", "older"]
    worker = found["temper-worker-no"]
    assert (worker.site, worker.ansible_cpu_limit, worker.trusted_namespaces) == ("no", "1.5", "blue")
    assert [found[f"temper-gateway-{site}"].cache_size for site in ("default", "no")] == ["90Gi", "5Gi"]
    assert [workloads(full)[f"temper-worker-{site}"]["spec"]["replicas"] for site in ("default", "no")] == [3, 0]
    (certificate,) = (obj for obj in full if obj["kind"] == "Certificate")
    assert certificate["spec"]["ipAddresses"] == ["2001:db8::5"]


def test_each_workload_has_one_budget_and_one_network_policy(full):
    for workload in workloads(full).values():
        labels = workload["spec"]["template"]["metadata"]["labels"].items()
        for kind, field in (("PodDisruptionBudget", "selector"), ("NetworkPolicy", "podSelector")):
            assert sum(obj["spec"][field]["matchLabels"].items() <= labels for obj in full if obj["kind"] == kind) == 1


def test_a_worker_is_not_given_the_gateway_s_private_key(least):
    volumes = workloads(least)["temper-worker-default"]["spec"]["template"]["spec"]["volumes"]
    secrets = [volume["secret"] for volume in volumes if "secret" in volume]
    keys = {item["key"] for secret in secrets if secret["secretName"] != "temper-temporal" for item in secret["items"]}
    assert keys == {"ca.crt", "signing.key"}


def test_rights_come_only_with_their_switch(least, full):
    def resources(objects):
        return {right[1] for process in ("worker", "watcher", "gateway") for right in rights(objects, process)}

    switched = {"nodes", "pods/eviction", "volumeattachments", "machineconfigs", "tempermachines", "machines"}
    assert switched & resources(least) == set()
    assert switched <= resources(full)
    of_job_executor = {"jobs", "jobs/finalizers", "serviceaccounts", "pods/log"}
    assert resources(least) - resources(full) == of_job_executor
    assert "kube-system" not in {right[0] for right in rights(least, "worker")}


def test_confined_it_has_nothing_but_locks_and_the_lease_outside_its_namespaces():
    objects = render({"namespaces": ["blue"]}, "metal")
    outside = {
        process: {right[:2] for right in rights(objects, process) if right[0] != "blue"}
        for process in ("worker", "watcher", "gateway")
    }
    locks, lease = ("metal", "records"), ("metal", "leases")
    assert outside == {"worker": {locks}, "watcher": {locks, lease}, "gateway": set()}


def test_its_crds_are_those_of_the_models(least, full):
    for objects, definitions in ((least, crds.DEFINITIONS), (full, crds.DEFINITIONS + provider.DEFINITIONS)):
        found = {obj["metadata"]["name"]: obj["spec"] for obj in objects if "versions" in obj.get("spec", {})}
        assert found == {crd["metadata"]["name"]: crd["spec"] for crd in map(crds.crd, definitions)}


def test_its_alert_rules_are_the_shipped_ones(full):
    (rules,) = (obj["spec"] for obj in full if obj["kind"] == "PrometheusRule")
    assert rules == yaml.safe_load((ROOT / "deploy/monitoring/rules.yaml").read_text())


def test_the_chart_refuses_a_temporal_without_a_login_unless_it_is_trusted():
    for only_tls in ({}, {"tls": True}, {"caSecret": "t-ca"}):
        with pytest.raises(UserError, match=r"temporal.certSecret or temporal.apiKeySecret.*temporal.trusted=true"):
            render({"temporal": {"certSecret": "", **only_tls}})
    for cure in ({"apiKeySecret": "t-key"}, {"trusted": True}):
        assert workloads(render({"temporal": {"certSecret": "", **cure}}))


@pytest.mark.parametrize("program", ["temper-watcher", "temper-worker"])
def test_the_components_refuse_a_temporal_without_a_login_unless_it_is_trusted(program, certificate, monkeypatch):
    pki = certificate[0].parent

    def start(**variables):
        container = container_of(components(**variables)[program])
        for variable in container.get("env", []):
            monkeypatch.setenv(variable["name"], variable["value"])
        flags = [flag.replace("/etc/temper", str(pki)) for flag in container["args"]]
        return read_settings(program, MODELS[program], flags)

    for only_tls in ({}, {"TEMPORAL_CA_FILE": pki / "ca.crt"}):
        with pytest.raises(UserError, match=r"without mTLS or an API key.*TEMPORAL_TRUSTED=true"):
            start(**only_tls)
    assert not start(TEMPORAL_TRUSTED="true").uses_tls
    assert start(TEMPORAL_API_KEY_FILE=pki / "signing.key").credentials().api_key
    assert start(TEMPORAL_CERT_FILE=pki / "server.crt", TEMPORAL_KEY_FILE=pki / "server.key").credentials().cert


def test_jobs_go_where_their_site_s_workers_do_unless_the_values_place_them(settings_of):
    taints = [{"key": "a", "value": "b", "effect": "NoSchedule"}, {"operator": "Exists"}]
    site = {"worker": {"nodeSelector": {"rack": "a", "site": "b"}, "tolerations": taints}}
    values = {"sites": {"default": site}, "ansible": {"nodeSelector": {"plays": "true"}}}
    worker = settings_of(render(values))["temper-worker-default"]
    assert (worker.ansible_node_selector, worker.ansible_tolerations) == ("plays=true", "a=b:NoSchedule,*")


def test_network_boot_is_off_by_default_and_arm_has_its_iso(least, settings_of):
    gateway = settings_of(least)["temper-gateway-default"]
    assert (gateway.network_boot, gateway.boot_iso_arm64.name) == ("off", "agent-arm64.iso")
    assert not any("hostNetwork" in workload["spec"]["template"]["spec"] for workload in workloads(least).values())


@pytest.mark.parametrize(
    ("given", "mode", "ports"),
    [
        ({}, "proxy", {"status": 8081, "boot": 8080, "dhcp": 67, "pxe": 4011}),
        ({"mode": "files", "port": 80, "statusPort": 9100}, "files", {"status": 9100, "boot": 80}),
    ],
)
def test_a_site_with_network_boot_has_one_gateway_on_its_node_s_network(settings_of, given, mode, ports):
    site = NETWORK_BOOT | {"networkBoot": NETWORK_BOOT["networkBoot"] | given}
    other = yaml.safe_load((CHART / "example-values.yaml").read_text())["sites"]["default"]
    objects = render({"sites": {"default": site, "other": other}, "worker": {"egress": [{"ports": [{"port": 443}]}]}})
    found, settings = workloads(objects), settings_of(objects)["temper-gateway-default"]
    assert (settings.network_boot, str(settings.network_boot_address)) == (mode, "192.0.2.2")
    assert (settings.status_port, settings.network_boot_port) == (ports["status"], ports["boot"])
    container, pod = container_of(found["temper-gateway-default"]), found["temper-gateway-default"]["spec"]["template"]
    declared = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert declared == ports | {"https": settings.listen_port, "tftp": settings.tftp_port}
    assert settings.status_host == f"$({container['env'][0]['name']})"
    assert pod["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet"
    on_node = [name for name, workload in found.items() if workload["spec"]["template"]["spec"].get("hostNetwork")]
    assert on_node == ["temper-gateway-default"]
    assert [found[f"temper-gateway-{name}"]["spec"]["replicas"] for name in ("default", "other")] == [1, 2]
    policies = {obj["metadata"]["name"]: obj["spec"] for obj in objects if obj["kind"] == "NetworkPolicy"}
    assert set(found) - set(policies) == {"temper-gateway-default"}
    assert policies["temper-worker-default"]["egress"][1] == {"ports": [{"port": 8443}]}
    assert "to" in policies["temper-worker-other"]["egress"][1]


@pytest.mark.parametrize(
    ("site", "says"),
    [
        ({"networkBoot": {"mode": "proxy"}}, "missing property 'address'"),
        ({"networkBoot": {"address": "node-1"}}, "networkBoot/address"),
        ({"networkBoot": {"address": "0.0.0.0"}}, "at which the servers reach"),
        ({"networkBoot": {"address": "192.0.2.2", "mode": "dhcp"}}, "'proxy', 'files'"),
        ({"networkBoot": {"address": "192.0.2.2", "port": 8081}}, "must differ"),
        ({"gateway": {}}, r"Set sites\.default\.gateway\.nodeSelector"),
        ({"gateway": NETWORK_BOOT["gateway"] | {"replicas": 2}}, "one gateway"),
        ({"gateway": NETWORK_BOOT["gateway"] | {"clients": ["192.0.2.0/24"]}}, "no network policy holds"),
    ],
)
def test_network_boot_that_could_not_work_is_refused(site, says):
    with pytest.raises(UserError, match=says):
        render({"sites": {"default": NETWORK_BOOT | site}})


def test_two_sites_cannot_boot_from_one_address():
    other = yaml.safe_load((CHART / "example-values.yaml").read_text())["sites"]["default"]
    with pytest.raises(UserError, match=r"same networkBoot\.address"):
        render({"sites": {"default": NETWORK_BOOT, "other": other | NETWORK_BOOT}})


def test_a_site_with_network_boot_can_do_without_the_clients_of_the_others():
    site = NETWORK_BOOT | {"gateway": NETWORK_BOOT["gateway"] | {"clients": []}}
    assert workloads(render({"sites": {"default": site}, "gateway": {"clients": ["192.0.2.0/24"]}}))


@pytest.mark.skipif(os.getuid() != 0, reason="needs root, as a container runtime does")
@pytest.mark.parametrize("source", ["chart", "clusterctl"])
def test_a_gateway_with_network_boot_ends_up_as_the_usual_user_with_one_capability(source):
    if source == "chart":
        container = container_of(workloads(render({"sites": {"default": NETWORK_BOOT}}))["temper-gateway-default"])
    else:
        container = container_of(yaml.safe_load(NETWORK_BOOT_PATCH.read_text()))
    granted = "".join(f",+{name.lower()}" for name in container["securityContext"]["capabilities"]["add"])
    runtime = ["setpriv", "--no-new-privs", "--regid=65532", "--clear-groups", f"--bounding-set=-all{granted}"]
    lowering = [word for word in container["command"] if word not in ("tini", "--", "temper-gateway")]
    shown = subprocess.check_output([*runtime, *lowering, "cat", "/proc/self/status"], text=True)
    status = {name: value.split() for name, _, value in (line.partition(":") for line in shown.splitlines())}
    assert set(status["Uid"]) == {"65532"}
    assert int(status["CapPrm"][0], 16) == int(status["CapEff"][0], 16) == 1 << 10  # CAP_NET_BIND_SERVICE


def test_clusterctl_s_variables_turn_network_boot_on(certificate, monkeypatch):
    def start(**variables):
        gateway = components(**variables)["temper-gateway"]
        for variable in container_of(gateway)["env"]:
            monkeypatch.setenv(variable["name"], variable["value"])
        key = str(certificate[0].with_name("signing.key"))
        flags = [
            re.sub(r"=/\S+", f"={certificate[0] if 'ca.crt' in flag else key}", flag)
            for flag in container_of(gateway)["args"]
        ]
        settings = read_settings("temper-gateway", GatewaySettings, flags)
        return settings.network_boot, settings.network_boot_address, gateway["spec"]["template"]["spec"]["nodeName"]

    assert start() == ("off", None, "")
    mode, address, node = start(
        TEMPER_NETWORK_BOOT="files", TEMPER_NETWORK_BOOT_ADDRESS="192.0.2.2", TEMPER_GATEWAY_NODE="a"
    )
    assert (mode, str(address), node) == ("files", "192.0.2.2", "a")
