"""What a server needs in order to be reached, and its playbooks in order to run, is carried over or reported."""

import jinja2
import pytest
import yaml

from tests.unit.importing import INPUTS, edited, imported, saved


def one_row(tmp_path, **cells):
    cells = {"name": "a", "bmc_address": "192.0.2.1", "bmc_secret": "login", "bmc_insecure": "yes"} | cells
    return imported(saved(tmp_path, "rack.csv", f"{','.join(cells)}\n{','.join(cells.values())}\n"), machine_class="c")


@pytest.mark.parametrize(
    ("cells", "url"),
    [
        ({"bmc_port": "8443"}, "https://192.0.2.1:8443"),
        ({"BMC Port": " 8443.0"}, "https://192.0.2.1:8443"),
        ({"bmc_system": "1.0"}, "https://192.0.2.1/redfish/v1/Systems/1"),
        ({"bmc_port": "443"}, "https://192.0.2.1"),
        ({"bmc_port": ""}, "https://192.0.2.1"),
        ({"bmc_port": "8443", "bmc_address": "2001:db8::1"}, "https://[2001:db8::1]:8443"),
        ({"bmc_port": "8443", "bmc_address": "192.0.2.1:8443"}, "https://192.0.2.1:8443"),
        ({"bmc_port": "443", "bmc_address": "http://bmc"}, "http://bmc:443"),
        ({"bmc_port": "81", "bmc_address": "redfish://b/redfish/v1/Systems/1"}, "https://b:81/redfish/v1/Systems/1"),
        ({"bmc_port": "80", "bmc_protocol": "HTTP"}, "http://192.0.2.1"),
        ({"bmc_protocol": "Redfish", "bmc_system": "Node.2"}, "https://192.0.2.1/redfish/v1/Systems/Node.2"),
    ],
)
def test_the_parts_of_a_bmcs_address_may_have_columns_of_their_own(tmp_path, cells, url):
    printed = one_row(tmp_path, **cells)
    assert printed.spec("Host", "a")["bmc"]["address"] == url
    assert ["allow-plain-http" in line for line in printed.lines] == [True] * url.startswith("http://")


def test_a_bmc_on_plain_http_is_noted_and_its_secret_gets_no_consent_unasked():
    printed = imported(INPUTS / "metal3.yaml")
    assert printed.said("note", "elm", "temper.metal/allow-plain-http=true")
    assert "allow-plain-http" not in str(printed.objects)


@pytest.mark.parametrize(
    ("cells", "level", "says"),
    [
        ({"bmc_port": "8443", "bmc_address": "192.0.2.1:443"}, "error", "differs"),
        ({"bmc_port": "70000"}, "error", "whole number"),
        ({"bmc_port": "80"}, "error", "http://"),
        ({"bmc_port": "623"}, "dropped", "IPMI"),
        ({"bmc_protocol": "ilo4"}, "skipped", "vendor's own"),
        ({"bmc_protocol": "ssh"}, "error", "https, http, redfish or ipmi"),
        ({"bmc_protocol": "http", "bmc_address": "https://bmc"}, "error", "differs"),
        ({"bmc_system": "../x"}, "error", "id"),
        ({"ip": "198.51.100.10/24", "gateway": "203.0.113.1"}, "error", "not within"),
    ],
)
def test_a_part_that_cannot_be_used_is_reported(tmp_path, cells, level, says):
    assert one_row(tmp_path, **cells).said(level, says)


def test_servers_behind_one_address_differ_by_port(tmp_path):
    printed = imported(saved(tmp_path, "rack.csv", "name,bmc,bmc_port\na,192.0.2.1,8001\nb,192.0.2.1,8002\n"))
    assert [printed.spec("Host", name)["bmc"]["address"][-4:] for name in "ab"] == ["8001", "8002"]


@pytest.mark.parametrize("cells", [{"ip": "198.51.100.10/32"}, {"ip": "198.51.100.10/29", "on_link": "yes"}])
def test_a_hosting_providers_address_is_imported(tmp_path, cells):
    objects = one_row(tmp_path, gateway="203.0.113.1", **cells).objects
    assert [made["spec"]["gateway"] for (kind, _), made in objects.items() if kind == "Subnet"] == ["203.0.113.1"]


def test_a_pool_whose_gateway_is_outside_it_is_on_link_and_says_so(tmp_path):
    printed = imported(edited(tmp_path, "metal3.yaml", "gateway: 203.0.113.1", "gateway: 198.51.100.1"))
    assert printed.spec("Subnet", "inner")["onLink"]
    assert printed.said("note", "onLink")


@pytest.mark.parametrize(
    ("family", "subnet", "gateway", "default"),
    [("ipv6", "2001:db8::/64", "2001:db8::1", "::"), ("ipv4", "192.0.2.128/25", "192.0.2.129", "0.0.0.0")],
)
def test_each_ip_version_keeps_one_default_route(tmp_path, family, subnet, gateway, default):
    objects = yaml.load((INPUTS / "metal3.yaml").read_text(), yaml.BaseLoader)
    pool, template = (
        next(o for o in objects["items"] if o["kind"] == kind) for kind in ("IPPool", "Metal3DataTemplate")
    )
    spec = {"gateway": gateway, "pools": [{"subnet": subnet}]}
    objects["items"].append(pool | {"metadata": {"name": "outer", "namespace": "forest"}, "spec": spec, "status": {}})
    route = {"network": default, "prefix": "0", "gateway": {"fromIPPool": "outer"}}
    entry = {"id": "more", "link": "bond0", "ipAddressFromIPPool": "outer", "routes": [route]}
    template["spec"]["networkData"]["networks"].setdefault(family, []).append(entry)
    objects["items"] = [item for item in objects["items"] if item["kind"] != "Metal3Machine"]
    printed = imported(saved(tmp_path, "a.yaml", yaml.safe_dump(objects)))
    routed = [network.get("defaultRoute", False) for network in printed.spec("MachineClass", "workers")["networks"]]
    assert routed == [True, family == "ipv6"]
    assert bool(printed.said("dropped", "default route")) == (family == "ipv4")


def old_member(tmp_path, *changes):
    text = (INPUTS / "fleets.yaml").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    printed = imported(saved(tmp_path, "a.yaml", text))
    spec = printed.spec("NodeSet", "old")
    member = spec["members"]["old-a"]
    return printed, member["preProvisioned"]["address"], spec["ansible"]["vars"] | member["ansible"].get("vars", {})


BY_NAME = ("ansibleHost: 198.19.0.11", "ansibleHost: Old-A.example.com.")
NO_STATUS = ("old-a.ctl.example.com: {CtlPlane", "other: {CtlPlane")


@pytest.mark.parametrize(
    ("changes", "address", "says"),
    [
        ([BY_NAME], "198.19.0.11", "needs no DNS"),
        ([BY_NAME, NO_STATUS], "old-a.example.com", "must resolve"),
        ([("ansibleHost: 198.19.0.11, ", ""), NO_STATUS], "old-a.ctl.example.com", "must resolve"),
    ],
)
def test_a_node_that_is_reached_by_name_is_imported(tmp_path, changes, address, says):
    printed, found, _ = old_member(tmp_path, *changes)
    assert found == address
    assert printed.said("note", "ansibleHost", says)


def test_a_network_template_finds_the_operators_variables(tmp_path):
    template = "{% for network in nodeset_networks %}{{ vars[networks_lower[network] ~ '_vlan_id'] }}{% endfor %}"
    printed, _, variables = old_member(
        tmp_path, ("{name: CtlPlane, subnetName", "{name: CtlPlane, defaultRoute: true, subnetName")
    )
    assert jinja2.Template(template, undefined=jinja2.StrictUndefined).render(variables, vars=variables) == "20"
    assert variables["ctlplane_host_routes"] == [{"destination": "0.0.0.0/0", "nexthop": "198.19.0.1"}]
    assert printed.said("note", "ctlplane_dns_nameservers", "edpm_*_image")


def test_variables_that_need_the_net_config_are_reported_as_missing(tmp_path):
    printed, _, variables = old_member(tmp_path, ("kind: NetConfig", "kind: Other"))
    assert variables["networks_lower"] == {"InternalApi": "internalapi"}
    assert printed.said("note", "no internalapi_cidr")
