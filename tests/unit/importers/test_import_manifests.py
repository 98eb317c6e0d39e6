"""Other systems' objects: what they become, that nothing is lost in silence, and that no install is asked for."""

import copy
import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from temper.importers import files, importer, read_yaml
from temper.importers.findings import Findings, Level, Unreadable
from temper.importers.job import Options
from temper.importers.titles import Titles
from tests.unit.importing import INPUTS, edited, imported, saved

METAL3, TINKERBELL = INPUTS / "metal3.yaml", INPUTS / "tinkerbell.yaml"
MANIFESTS = sorted(INPUTS.glob("*.yaml"))
for_every_manifest = pytest.mark.parametrize("file", MANIFESTS, ids=lambda file: file.stem)


def objects_in(file):
    documents = [root.take_json() for root in files.read(str(file), Findings(), Titles())]
    return [item for document in documents for item in document.get("items", [document])]


def paths_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key), child
        yield from paths_in(child, (*path, key))


def replaced(objects, path, value):
    inner = objects = copy.deepcopy(objects)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return objects


def run_on(folder, objects, **options):
    file = saved(folder, "objects.json", "[\n" + ",\n".join(map(json.dumps, objects)) + "]")
    return importer.run([str(file)], Options(**options))


def assert_asks_for_no_install(output):
    made = {(made.KIND.name, made.namespace, made.name): made for made in output}
    for (kind, namespace, _), resource in made.items():
        if kind == "MetalMachine" and not resource.paused:
            assert resource.protected
            assert made["Host", namespace, resource.spec.host].protected
        if kind == "MachineClass":
            assert resource.spec.health.repair == "None"
        if kind == "NodeSet" and not resource.paused:
            assert resource.spec.replicas == 0
            assert all(member.pre_provisioned for member in resource.spec.members.values())
        if kind == "NodeRollout":
            assert resource.paused


def test_a_provisioned_bare_metal_host_comes_out_protected_with_its_machine():
    printed = imported(METAL3)
    assert printed.objects["Host", "oak"]["metadata"] == {
        "name": "oak",
        "namespace": "forest",
        "labels": {
            "size": "large",
            "infrastructure.cluster.x-k8s.io/failure-domain": "north",
            "topology.kubernetes.io/zone": "north",
        },
        "annotations": {"example.com/asset": "0815", "temper.metal/protect": "true"},
    }
    assert printed.spec("Host", "oak") == {
        "bmc": {
            "address": "https://192.0.2.21/redfish/v1/Systems/System.Embedded.1",
            "credentialsSecret": {"name": "oak-login-temper"},
            "insecureSkipVerify": True,
        },
        "bootMAC": "10:20:30:40:50:59",
        "nics": {"eno1": {"mac": "10:20:30:40:50:59"}, "eno2": {"mac": "10:20:30:40:50:5a"}},
        "rootDisk": {"serial": "00123", "minSize": "400Gi", "rotational": False},
    }
    assert printed.secret("oak-login-temper") == {"username": "root", "password": "acorn-4711"}
    machine = {"machineClass": "workers", "host": "oak", "addresses": {"inner": ["203.0.113.10"]}}
    assert (printed.spec("MetalMachine", "workers-x7"), printed.flags("MetalMachine", "workers-x7")) == (
        machine,
        {"protect"},
    )
    assert printed.flags("MetalMachine", "workers-z9") == {"paused"}
    assert (printed.spec("Host", "elm")["bmc"]["address"], printed.flags("Host", "elm")) == (
        "http://192.0.2.22:8000",
        set(),
    )
    assert printed.said("dropped", "metal3.yaml:33:", "BareMetalHost oak, spec.raid")


def test_a_host_that_asks_for_an_image_is_taken_to_have_it():
    printed = imported(METAL3)
    assert printed.flags("Host", "ash") == printed.flags("MetalMachine", "ash") == {"protect"}
    assert printed.spec("MachineClass", printed.spec("MetalMachine", "ash")["machineClass"]) == {
        "image": {"url": "https://images.example.com/plain.qcow2", "checksum": "sha256:" + "5e" * 32},
        "userDataSecret": {"name": "ash-data", "key": "userData"},
        "health": {"repair": "None"},
        "erase": {"onRelease": "None"},
    }


@pytest.mark.parametrize("state", ["provisioning", "externally provisioned", "deprovisioning", "yet to be invented"])
def test_any_state_that_is_not_known_to_be_free_protects(tmp_path, state):
    assert imported(edited(tmp_path, "metal3.yaml", "state: available", f"state: {state}")).flags("Host", "elm") == {
        "protect"
    }


def test_templates_and_a_pool_become_a_class_and_a_subnet():
    printed = imported(METAL3)
    class_spec = printed.spec("MachineClass", "workers")
    bond = {"mode": "802.3ad", "members": ["eno1", "eno2"], "hashPolicy": "layer2"}
    assert class_spec["interfaces"] == [{"name": "bond0", "bond": bond}]
    assert class_spec["networks"] == [{"network": "inner", "interface": "bond0", "defaultRoute": True}]
    assert class_spec["hostSelector"] == {"matchExpressions": [{"key": "size", "operator": "In", "values": ["large"]}]}
    assert class_spec["metaData"] == [
        {"key": "pool_name", "value": "batch"},
        {"key": "second", "mac": {"nic": "eno2"}},
        {"key": "size", "label": "size"},
        {"key": "node_ip", "address": {"network": "inner"}},
        {"key": "node_prefix", "value": "24"},
    ]
    assert printed.spec("Subnet", "inner") == {
        "network": "inner",
        "cidr": "203.0.113.0/24",
        "ranges": [{"start": "203.0.113.10", "end": "203.0.113.19"}, {"start": "203.0.113.65", "end": "203.0.113.79"}],
        "exclude": ["203.0.113.10", "203.0.113.13"],
        "gateway": "203.0.113.1",
        "routes": [{"to": "198.18.0.0/15", "via": "203.0.113.2"}],
        "nameservers": ["203.0.113.53"],
        "vlan": 30,
        "mtu": 9000,
    }


@pytest.mark.parametrize("address", ["ilo4://192.0.2.21", "irmc://192.0.2.21:443"])
def test_a_host_with_its_vendors_protocol_is_skipped_with_its_machine(tmp_path, address):
    file = edited(
        tmp_path, "metal3.yaml", "idrac-virtualmedia://192.0.2.21/redfish/v1/Systems/System.Embedded.1", address
    )
    printed = imported(file)
    assert printed.said("skipped", "metal3.yaml:29:", "oak", "vendor's own")
    assert not {("Host", "oak"), ("MetalMachine", "workers-x7")} & set(printed.objects)


@pytest.mark.parametrize("checksum", ["5e" * 16, "https://example.com/a.qcow2.md5sum", "https://example.com/MD5SUMS"])
def test_an_image_with_an_md5_checksum_gives_no_class_but_a_protected_host(tmp_path, checksum):
    printed = imported(edited(tmp_path, "metal3.yaml", "5e" * 32, checksum))
    assert printed.said("dropped", "ash, spec.image.checksum", "SHA-256")
    assert (printed.flags("Host", "ash"), ("MetalMachine", "ash") in printed.objects) == ({"protect"}, False)


def test_an_image_in_a_registry_needs_no_checksum(tmp_path):
    url = "oci://registry.example.com/os/debian:13"
    printed = imported(edited(tmp_path, "metal3.yaml", "https://images.example.com/plain.qcow2", url))
    name = printed.objects["MetalMachine", "ash"]["spec"]["machineClass"]
    assert printed.objects["MachineClass", name]["spec"]["image"] == {"url": url}


def test_a_pools_bad_gateway_is_reported_even_if_a_template_names_another(tmp_path):
    text = METAL3.read_text().replace("gateway: {fromIPPool: inner}", "gateway: {string: 203.0.113.1}")
    printed = imported(saved(tmp_path, "a.yaml", text.replace("gateway: 203.0.113.1", "gateway: ${GATEWAY}")))
    assert printed.said("error", "spec.gateway", "VARIABLE")


def test_json_may_escape_any_character(tmp_path):
    objects = objects_in(TINKERBELL)
    (secret,) = (item for item in objects if item["kind"] == "Secret")
    secret["stringData"]["password"] = password = "é\U0001f511 \\ud83d\\udd11 \\\U0001f511"
    assert imported(saved(tmp_path, "a.json", json.dumps(objects))).secret("birds")["password"] == password


def test_tinkerbells_interfaces_of_one_name_are_refused(tmp_path):
    printed = imported(edited(tmp_path, "tinkerbell.yaml", "iface_name: back", "iface_name: nic0"))
    assert printed.said("error", "wren", "same name")


def test_tinkerbells_hardware_and_its_bmc_become_one_host():
    printed = imported(TINKERBELL, machine_class="debian")
    assert printed.spec("Host", "wren") == {
        "bmc": {
            "address": "https://192.0.2.31:8443",
            "credentialsSecret": {"name": "birds"},
            "insecureSkipVerify": True,
        },
        "bootMAC": "00:00:5e:00:53:c1",
        "nics": {"nic0": {"mac": "00:00:5e:00:53:c1"}, "back": {"mac": "00:00:5e:00:53:c2"}},
        "rootDisk": {"path": "/dev/nvme1n1"},
    }
    assert printed.secret("birds")["password"] == "0099"
    assert printed.spec("Subnet", "ctlplane-198-18-4-0-22")["vlan"] == 12
    assert printed.spec("Host", "lark")["bmc"]["address"] == "https://[2001:db8::32]"
    assert printed.spec("MetalMachine", "lark")["addresses"] == {"ctlplane": ["198.18.8.9"]}
    assert (printed.flags("Host", "wren"), printed.flags("Host", "lark")) == ({"protect"}, set())
    assert imported(TINKERBELL, provisioned=True).flags("Host", "lark") == {"protect"}


def test_tinkerbells_bmc_with_only_amt_is_skipped(tmp_path):
    printed = imported(edited(tmp_path, "tinkerbell.yaml", "redfish: {port: 8443}", "intelAMT: {port: 16992}"))
    assert printed.said("skipped", "Machine wren-bmc", "Intel AMT")
    assert ("Host", "wren") not in printed.objects


@for_every_manifest
def test_a_field_that_nobody_knows_is_reported_wherever_it_is(tmp_path, file):
    objects = objects_in(file)
    open_ended = {"labels", "annotations", "data", "stringData", "networkInterfaces", "nodes", "status"}
    open_ended |= {"ownerReferences", "ansibleVars", "ansibleExtraVars", "bmhLabelSelector"}
    for path, value in paths_in(objects):
        if (
            isinstance(value, dict)
            and path[-1] not in open_ended
            and not {"status", "ownerReferences", "ansibleVars"} & set(path)
        ):
            result = run_on(tmp_path, replaced(objects, (*path, "novelty"), "x"))
            where = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in (*path[1:], "novelty"))[1:]
            reports = [
                finding
                for finding in result.findings
                if finding.level != Level.NOTE and finding.place.line == path[0] + 2
            ]
            assert any(where.startswith(report.place.path) for report in reports), path


@for_every_manifest
def test_a_password_is_only_in_a_secret(file):
    printed = imported(file)
    assert printed.text
    for password in ("acorn-4711", "feather-99", "0099", "pebble-12", "pebble-34"):
        assert password not in printed.text + "".join(printed.lines)


@for_every_manifest
@seed(1)
@settings(max_examples=50, deadline=None)
@given(data=st.data())
def test_no_damage_crashes_it_or_makes_it_ask_for_an_install(tmp_path_factory, file, data):
    objects = objects_in(file)
    odd = st.sampled_from(
        [None, "", "x", "X Y", "0", 24, True, "::1", "10.0.0.0/8", "a" * 300, ["x"], [{}], {"x": "y"}]
    )
    for _ in range(2):
        objects = replaced(objects, data.draw(st.sampled_from([path for path, _ in paths_in(objects)])), data.draw(odd))
    result = run_on(tmp_path_factory.getbasetemp(), objects, machine_class=data.draw(st.sampled_from([None, "a"])))
    if not result.refusal(strict=False):
        assert_asks_for_no_install(result.output)


@for_every_manifest
def test_the_output_asks_for_no_install_in_whichever_order_the_objects_come(tmp_path, file):
    assert not run_on(tmp_path, objects_in(file)).refusal(strict=False)
    forth, back = (run_on(tmp_path, objects_in(file)[::step]).output for step in (1, -1))
    assert_asks_for_no_install(forth)
    assert sorted(forth.documents()) == sorted(back.documents()) != []


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LAUGHS, "aliases stand for more than"),
        ("a: &a " + "x" * 2**20 + "\nb: [" + "*a," * 100 + "]", "aliases stand for more than"),
        (CHAIN, "nested more than"),
        ("[" * 200_000, "nest"),
        ("a: &a [*a]", "no anchor that ends before it"),
        ("a: 1\npassword: *hunter2", ":2: error: This alias has no anchor"),
        ("a: &hunter 1\nb: &hunter 2", ":2: error: An earlier anchor in this document has the same name"),
        ("a: {<<: hunter2}", "Only mappings can be merged"),
        ("kind: A\nkind: B", ":2: error: This key is also on line 1"),
        ("kind: Secret\npassword: 'hunter2", "not valid YAML"),
        ("password: {{ hunter2 }}", "render it first"),
        ("hunter2", "neither a Kubernetes object nor a rack list"),
        ("metadata: {name: a}", "apiVersion and a kind"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_that_cannot_be_read_says_why(tmp_path, text, words):
    (line,) = imported(saved(tmp_path, "a.yaml", text)).lines
    assert words in line
    assert "hunter" not in line


@pytest.mark.parametrize("innermost", ["", "x"])
def test_yaml_may_be_nested_up_to_the_limit(innermost):
    def nested(levels):
        return list(read_yaml.documents("a.yaml", "[" * levels + innermost + "]" * levels))

    assert nested(100)
    with pytest.raises(Unreadable, match="nested more than 100"):
        nested(101)


def test_quotes_tags_aliases_and_merges_mean_what_they_do_to_kubectl(tmp_path):
    text = "---\n---\na: &a {b: 010, c: '010', d: !!str 010, e: ~, f: 'null'}\ng: {<<: *a, b: no}\n"
    empty, document = files.read(str(saved(tmp_path, "a.yaml", text)), Findings(), Titles())
    anchored = {"b": 8, "c": "010", "d": "010", "e": None, "f": "null"}
    assert (empty.take_json(), document.take_json()) == (None, {"a": anchored, "g": anchored | {"b": False}})


def test_a_value_with_an_unknown_tag_is_refused(tmp_path):
    printed = imported(edited(tmp_path, "tinkerbell.yaml", "iface_name: back", "iface_name: !vault back"))
    assert printed.said("error", "iface_name", "a tag that Kubernetes does not know")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_as_powershell_saves_it_gives_the_same(tmp_path, encoding):
    content = METAL3.read_text().replace("\n", "\r\n").encode(encoding)
    assert imported(saved(tmp_path, "metal3.yaml", content)) == imported(METAL3)


def test_too_many_values_are_refused(monkeypatch):
    monkeypatch.setattr(read_yaml, "MAX_VALUES", 100)
    assert imported(METAL3).said("error", "more than 100 keys and values")


def test_a_template_is_refused_until_it_is_filled_in(tmp_path):
    file = edited(tmp_path, "metal3.yaml", "namespace: forest", "namespace: '${NAMESPACE}'")
    assert imported(file).said("error", "metadata.namespace", "envsubst")
    assert imported(file, namespace="forest").text == imported(METAL3).text
