"""The OpenStack dataplane operator's objects, and Gardener's."""

import pytest

from tests.unit.importing import INPUTS, edited, imported

FLEETS = INPUTS / "fleets.yaml"


def test_a_pre_provisioned_set_keeps_its_addresses_and_variables_and_hides_its_passwords():
    printed = imported(FLEETS)
    generated = {
        "canonical_hostname": "old-a.ctl.example.com",
        "dns_search_domains": ["ctl.example.com"],
        "ctlplane_ip": "198.19.0.11",
        "ctlplane_cidr": 24,
        "ctlplane_gateway_ip": "198.19.0.1",
        "ctlplane_mtu": 1500,
        "ctlplane_host_routes": [],
        "internal_api_ip": "198.19.1.11",
        "internal_api_cidr": 24,
        "internal_api_mtu": 9000,
        "internal_api_vlan_id": 20,
        "internal_api_host_routes": [{"destination": "198.19.8.0/21", "nexthop": "198.19.1.1"}],
    }
    assert printed.spec("NodeSet", "old") == {
        "members": {
            "old-a": {
                "preProvisioned": {"address": "198.19.0.11"},
                "ansible": {"user": "stack", "vars": generated},
            }
        },
        "services": [{"name": "chrony"}, {"name": "nova"}],
        "ansible": {
            "user": "cloud-admin",
            "port": 2222,
            "sshKeySecret": {"name": "fleet-ssh"},
            "vars": {
                "limits": {"open": 4096, "strict": True, "mode": "0640", "answer": "n"},
                "db_password": "{{ site_db }}",
                "nodeset_networks": ["InternalApi"],
                "networks_lower": {"InternalApi": "internal_api"},
                "network_servicenet_map": {"InternalApi": "internal_api"},
                "edpm_nodeset_name": "old",
                "edpm_services": ["chrony", "nova"],
                "edpm_service_types": ["chrony", "nova"],
            },
            "varsFrom": [{"configMapRef": {"name": "site"}, "prefix": "site_"}, {"secretRef": {"name": "old-vars"}}],
        },
    }
    assert printed.secret("old-vars") == {"root_password": "pebble-12"}
    assert printed.objects["ConfigMap", "site"]["data"] == {"ntp": "10.0.0.1"}
    assert printed.said("dropped", "ansibleVars.registry_logins", "password")
    assert printed.said("note", "need a NodeService: nova.")


def test_a_set_on_bare_metal_is_paused_and_names_the_protected_hosts_that_it_has():
    printed = imported(FLEETS, machine_class="edpm")
    spec = printed.spec("NodeSet", "new")
    assert spec["members"]["new-a"].pop("ansible")["vars"]["nodeset_networks"] == []
    assert spec["members"] == {"new-a": {"host": "birch", "addresses": {"ctlplane": ["198.19.0.21"]}}, "new-b": {}}
    assert (spec["machineClass"], spec["hostSelector"]) == ("edpm", {"matchLabels": {"use": "compute"}})
    assert (printed.flags("NodeSet", "new"), printed.flags("Host", "birch")) == ({"paused"}, {"protect"})
    assert "MetalMachine" not in {kind for kind, _ in printed.objects}


def test_a_net_config_becomes_subnets_that_keep_clear_of_the_addresses_in_use():
    printed = imported(FLEETS)
    assert printed.spec("Subnet", "internalapi-subnet1") == {
        "network": "internal_api",
        "cidr": "198.19.1.0/24",
        "ranges": [{"start": "198.19.1.10", "end": "198.19.1.99"}],
        "exclude": ["198.19.1.11", "198.19.1.50"],
        "routes": [{"to": "198.19.8.0/21", "via": "198.19.1.1"}],
        "vlan": 20,
        "mtu": 9000,
    }
    assert printed.spec("Subnet", "ctlplane-subnet1")["domain"] == "ctl.example.com"


def test_a_service_and_a_deployment():
    printed = imported(FLEETS)
    assert printed.spec("NodeService", "chrony") == {
        "playbookContents": "- hosts: all\n  tasks: []\n",
        "files": [{"configMapRef": {"name": "site"}, "optional": True}],
        "allNodeSets": True,
    }
    assert printed.spec("NodeRollout", "spring") == {
        "nodeSets": ["old", "new"],
        "limit": ["old-*", "new-a"],
        "services": ["chrony"],
        "tags": ["a", "b"],
        "extraVars": {"retries": 3},
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("old-*,new-a", "all:!old-a"),
        ("old-*,new-a", "','"),
        ("{name: spring}", "{name: spring}\nstatus: {deployed: true}"),
    ],
)
def test_a_deployment_that_would_run_again_or_more_widely_is_skipped(tmp_path, old, new):
    printed = imported(edited(tmp_path, "fleets.yaml", old, new))
    assert printed.said("skipped", "spring")
    assert ("NodeRollout", "spring") not in printed.objects


@pytest.mark.parametrize(("theirs", "ours"), [("all", ["*"]), ("new,old-a", ["new-a", "new-b", "old-a"])])
def test_a_limit_that_names_a_group_still_reaches_its_machines(tmp_path, theirs, ours):
    assert (
        imported(edited(tmp_path, "fleets.yaml", "old-*,new-a", theirs)).spec("NodeRollout", "spring")["limit"] == ours
    )


def test_a_limit_that_names_a_set_whose_members_are_unknown_is_skipped(tmp_path):
    old = "[old, new]\n  servicesOverride: [chrony]\n  ansibleLimit: old-*"
    printed = imported(edited(tmp_path, "fleets.yaml", old, "[far, new]\n  ansibleLimit: far"))
    assert printed.said("skipped", "spring", "not among the input")


def test_an_extra_variable_that_would_stay_a_template_is_reported(tmp_path):
    printed = imported(edited(tmp_path, "fleets.yaml", "retries: 3", "retries: ['{{ site_retries }}']"))
    assert printed.said("note", "ansibleExtraVars.retries", "template")


def test_gardeners_deployment_becomes_a_paused_set():
    printed = imported(FLEETS)
    assert printed.spec("NodeSet", "shoot") == {
        "machineClass": "big",
        "replicas": 5,
        "disruption": {"maxUnavailable": "40%"},
    }
    assert printed.flags("NodeSet", "shoot") == {"paused"}
    assert printed.said("dropped", "drainTimeout", "drain.timeout")
