"""`temper import netbox` against the real NetBox, which is filled through its own API."""

import json
from collections import Counter
from ipaddress import ip_address, ip_interface, ip_network

import pytest
import requests

from temper.api.subnet import SubnetSpec
from temper.rules.network.subnets import free_spans
from tests.lab.world import World
from tests.netbox import ADDRESSES, DEVICES, PAGE, PREFIXES, TOKEN, StandIn, fill, run_import
from tests.peers.netbox import running
from tests.support import assert_one_line_error

pytestmark = pytest.mark.timeout(3600)  # the first run has the migrations

FILTERS = [
    (),
    ("--site", "fra1", "--role", "server", "--class", "web", "--credentials-secret", "bmc-login"),
    ("--rack", "a1", "--status", "planned", "--status", "staged"),
    ("--tag", "temper", "--prefix", "203.0.113.0/24", "--bmc", "ipmi"),
]


class Real:
    def __init__(self, url):
        self.url = url

    def ask(self, method, path, body=None):
        answer = requests.request(
            method, f"{self.url}/api/{path}", json=body, headers={"Authorization": f"Token {TOKEN}"}
        )
        assert answer.ok, answer.text
        return answer.json() if answer.content else None

    def add(self, path, **body):
        return self.ask("POST", f"{path}/", body)["id"]

    def change(self, path, key, **body):
        self.ask("PATCH", f"{path}/{key}/", body)

    def reader(self, name, *types):
        """A read-only token, of version 2, whose user may view these and no more."""
        user = self.add("users/users", username=name, password="Only-for-th1s-test")
        self.add("users/permissions", name=name, object_types=types, actions=["view"], users=[user])
        token = self.ask("POST", "users/tokens/", {"user": user, "version": 2, "write_enabled": False})
        return f"nbt_{token['key']}.{token['token']}"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running(tmp_path_factory.mktemp("netbox")) as url:
        yield url


@pytest.fixture(scope="module")
def real(url):
    fill(netbox := Real(url))
    return netbox


@pytest.fixture(scope="module")
def stand_in():
    with StandIn().serving() as netbox:
        fill(netbox)
        yield netbox


def test_the_api_server_takes_the_devices_of_every_page(real, own_lab):
    assert real.ask("GET", f"{DEVICES}/?limit=1000&brief=1")["next"]
    done = run_import(real.url, "--class", "web")
    print(done.stderr)
    with own_lab(1) as lab:
        stored = World(lab, "netbox", []).kubectl(
            "apply", "--dry-run=server", "-o", "json", "-f", "-", stdin=done.stdout
        )
    kinds = Counter(made["kind"] for made in json.loads(stored)["items"])
    assert (done.returncode, kinds) == (3, {"Subnet": 4, "Host": PAGE + 7, "MetalMachine": PAGE + 7})


def test_a_subnet_leases_just_what_netbox_has_available(real):
    spec = SubnetSpec.model_validate(run_import(real.url).printed.spec("Subnet", "provisioning-198-51-100-0-24"))
    leasable = {ip_address(number) for start, end in free_spans(spec, []) for number in range(start, end + 1)}
    (prefix,) = real.ask("GET", f"{PREFIXES}/?prefix={spec.cidr}")["results"]
    available, made = set(), []
    # NetBox shows only a page of them, so it is made to give them all out.
    while page := real.ask("GET", f"{PREFIXES}/{prefix['id']}/available-ips/?limit={PAGE}"):
        made += real.ask("POST", f"{ADDRESSES}/", [{"address": one["address"]} for one in page])
        available |= {ip_interface(one["address"]).ip for one in page}
    try:
        assert leasable == available - set(ip_network("198.51.100.224/28"))  # a reserved prefix within it
        full = run_import(real.url).printed.spec("Subnet", "provisioning-198-51-100-0-24")
        assert free_spans(SubnetSpec.model_validate(full), []) == []
    finally:
        real.ask("DELETE", f"{ADDRESSES}/", [{"id": one["id"]} for one in made])


def cut_to(real, imitated):
    """The stand-in leaves out some keys of nested objects, such as `url`."""
    if isinstance(real, dict) and isinstance(imitated, dict):
        return {key: cut_to(real[key], inner) for key, inner in imitated.items() if key in real}
    if isinstance(real, list) and isinstance(imitated, list) and len(real) == len(imitated):
        return list(map(cut_to, real, imitated))
    return real


@pytest.mark.parametrize("flags", [*FILTERS, ("--site", "FRA1"), ("--role", "nas"), ("--tag", "old")], ids=" ".join)
def test_the_stand_in_answers_as_netbox_does(real, stand_in, flags):
    stand_in.requests.clear()
    ours, theirs = run_import(stand_in.url, *flags), run_import(real.url, *flags)
    assert (ours.returncode, ours.stdout, ours.stderr) == (theirs.returncode, theirs.stdout, theirs.stderr)
    for target, authorization in list(stand_in.requests):
        status, body, _ = stand_in.answer(target, authorization)
        answer = requests.get(real.url + target, headers={"Authorization": authorization})
        said = answer.json()
        assert bool(body.pop("next", None)) == bool(said.get("next"))
        assert (answer.status_code, cut_to(said, body)) == (status, body), target
        assert [set(one) for one in said.get("results", ())] == [set(one) for one in body.get("results", ())]


def test_a_token_of_version_2_needs_only_the_permissions_that_the_manual_names(real, tmp_path):
    least = ("dcim.device", "dcim.rack", "dcim.interface", "ipam.ipaddress")
    (tmp_path / "token").write_text(real.reader("all", *least, "ipam.prefix", "ipam.iprange") + "\n")
    for flags in FILTERS:
        done = run_import(real.url, "--token-file", tmp_path / "token", *flags, token="")
        assert "kind: Subnet" in done.stdout, done.stderr
        assert done.stdout == run_import(real.url, *flags).stdout
    token = real.reader("some", *least)
    assert_one_line_error(run_import(real.url, token=token), "may not view ipam/prefixes")
    assert "kind: Host" in run_import(real.url, "--no-subnets", token=token).stdout


@pytest.mark.parametrize("token", ["", "f" * 40, "nbt_abcdefghijkl." + "f" * 40])
def test_both_refuse_a_wrong_token_alike(real, stand_in, token):
    done = run_import(real.url, token=token)
    assert_one_line_error(done, "token")
    assert done.stderr == run_import(stand_in.url, token=token).stderr


def test_a_wrong_url_or_status_names_its_cure(url):
    assert_one_line_error(run_import(f"{url}/dcim/devices/"), "front page")
    assert_one_line_error(run_import(url.replace("http:", "https:")), "HTTPS")
    assert_one_line_error(run_import(url, "--status", "Active"), "--status", "lower case")


def test_a_gateway_is_read_from_a_custom_field_of_either_type(real):
    (prefix,) = real.ask("GET", f"{PREFIXES}/?prefix=198.51.100.0/24")["results"]
    (address,) = real.ask("GET", f"{ADDRESSES}/?address=198.51.100.10")["results"]
    for kind, value in (
        ({"type": "text"}, "198.51.100.10"),
        ({"type": "object", "related_object_type": "ipam.ipaddress"}, address["id"]),
    ):
        field = real.add("extras/custom-fields", name="gateway", object_types=["ipam.prefix"], **kind)
        try:
            real.change(PREFIXES, prefix["id"], custom_fields={"gateway": value})
            printed = run_import(real.url).printed
            assert printed.spec("Subnet", "provisioning-198-51-100-0-24")["gateway"] == "198.51.100.10"
        finally:
            real.ask("DELETE", f"extras/custom-fields/{field}/")
