"""`temper host discover`, once it has read its Secret. Each search names only the test's own ports."""

import contextlib
import http.server
import json
import signal
import socket
import threading
import uuid
from dataclasses import dataclass, replace
from ipaddress import ip_address
from urllib.parse import urlsplit

import pytest
import typer
import yaml

from temper.api.host import Hardware, HostStatus
from temper.api.problems import UserError
from temper.cli.discover import search_and_print
from temper.commands import discovery
from temper.commands.certificates import fingerprint_of
from temper.commands.discovery import Cluster, Search
from tests.ipmi_sim import ipmi_sim
from tests.support import assert_one_line_error, eventually, in_process, serving
from tests.unit.builders import host

USER, PASSWORD = "operator", "acorn-4711"
CLUSTER = Cluster("metal", "login", USER.encode(), PASSWORD.encode())
SYSTEMS, SESSIONS = "/redfish/v1/Systems", "/redfish/v1/SessionService/Sessions"


@dataclass
class Printed:
    status: int
    objects: list
    said: str

    @property
    def hosts(self):
        return {made["metadata"]["name"]: made["spec"] for made in self.objects if made["kind"] == "Host"}


def search_of(*urls, rate=200):
    ports = {scheme: [urlsplit(url).port for url in urls if url.startswith(scheme)] for scheme in ("http", "ipmi")}
    return Search([ip_address("127.0.0.1")], ports["http"], ports["ipmi"], rate)


@pytest.fixture
def discover(capsys):
    def run(*urls, yes=True, revisit=False, **cluster):
        status = 0
        try:
            search_and_print(search_of(*urls), replace(CLUSTER, **cluster), "fra-1", revisit=revisit, yes=yes)
        except typer.Exit as ended:
            status = ended.exit_code
        out, err = capsys.readouterr()
        assert PASSWORD not in out + err
        return Printed(status, list(yaml.safe_load_all(out)), err)

    return run


@pytest.fixture
def server(rack):
    def make(*faults, **options):
        made = rack.server(*faults, **options)
        made.username, made.password = USER, PASSWORD
        return made

    return make


def origin(server):
    return server.bmc_url.partition("/redfish")[0]


def chassis(*systems):
    """The pages of a BMC that has these systems."""
    pages = {f"{SYSTEMS}/{number}": system for number, system in enumerate(systems)}
    usual = {
        "PowerState": "Off",
        "Actions": {"#ComputerSystem.Reset": {"target": "/reset"}},
        "Boot": {"BootSourceOverrideTarget": "None"},
    }
    return {
        "/redfish/v1/": {
            "RedfishVersion": "1.6.0",
            "Systems": {"@odata.id": SYSTEMS},
            "Links": {"Sessions": {"@odata.id": SESSIONS}},
        },
        SYSTEMS: {"Members": [{"@odata.id": path} for path in pages]},
    } | {path: usual | {"UUID": str(uuid.uuid4())} | system for path, system in pages.items()}


@pytest.fixture
def serve(certificate):
    """Gives a server's URL, and the list of its requests, as (method, path, whether a password came with it)."""

    def start(pages, on_request=lambda path: None, tls=certificate[1]):
        requests = []

        class Handler(http.server.BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                requests.append((self.command, self.path, b"Password" in body or "Authorization" in self.headers))
                on_request(self.path)
                self.send_response(200 if self.path in pages or self.command != "GET" else 404)
                self.send_header("X-Auth-Token", "token")
                self.send_header("Location", f"{SESSIONS}/1")
                self.end_headers()
                page = pages.get(self.path, {})
                self.wfile.write(page if isinstance(page, bytes) else json.dumps(page).encode())

            do_GET = do_POST = do_DELETE = answer

            def log_message(self, *_):
                pass

        return cleanup.enter_context(serving(Handler, tls)), requests

    with contextlib.ExitStack() as cleanup:
        yield start


def test_each_server_gets_a_host_with_its_certificate_for_one_login_and_is_left_as_it_was(rack, server, discover):
    servers = [server(), server("no-media-licence")]
    printed = discover(*map(origin, servers))
    pin, *_ = printed.objects
    assert (printed.status, [made["kind"] for made in printed.objects]) == (0, ["Secret", "Host", "Host"])
    assert {made["metadata"]["namespace"] for made in printed.objects} == {"metal"}
    for one in servers:
        assert printed.hosts[f"lab{one.number:04}"] == {
            "bmc": {
                "address": one.bmc_url,
                "credentialsSecret": {"name": "login"},
                "caSecret": {"name": pin["metadata"]["name"]},
            },
            "serial": f"LAB{one.number:04}",
            "bootMAC": one.mac,
            "nics": {"nic0": {"mac": one.mac}},
            "site": "fra-1",
        }
        assert [one.counts[name] for name in ("logins", "failedLogins", "sessions", "powerCommands")] == [1, 0, 0, 0]
    assert printed.said.count(fingerprint_of(rack.ca.with_name("server.crt").read_text())) == 2
    assert "Booted from the network: 1 Host." in printed.said


def test_no_password_goes_to_an_unchecked_certificate_without_a_persons_word(server, discover):
    one = server()
    with pytest.raises(UserError, match=r"will be sent the password in Secret login.*--yes"):
        discover(origin(one), yes=False)
    assert one.counts["logins"] + one.counts["failedLogins"] == 0


def test_with_a_ca_only_its_bmcs_get_the_login_and_nobody_is_asked(rack, server, serve, discover):
    one, (stranger, requests) = server(), serve(chassis({}))
    printed = discover(origin(one), stranger, yes=False, ca_secret="bmc-ca", ca=rack.ca.read_bytes())
    ((spec,), (made,)) = printed.hosts.values(), printed.objects
    assert (printed.status, made["kind"], spec["bmc"]["caSecret"]) == (3, "Host", {"name": "bmc-ca"})
    assert f"{stranger} is left out. Secret bmc-ca does not vouch" in printed.said
    assert requests == [("GET", "/redfish/v1/", False)]


def test_a_certificate_that_changes_after_it_was_shown_gets_no_login(rack, certificate, serve):
    url, requests = serve(chassis({}))
    shown = discovery.probe(search_of(url), None)
    certificate[1].load_cert_chain(rack.ca.with_name("server.crt"), rack.ca.with_name("server.key"))
    found, (left_out,) = discovery.visit(shown, CLUSTER, 200)
    assert (found, "not trusted" in left_out.why, len(requests)) == ([], True, 1)


@pytest.mark.parametrize("faults", [(), ("no-sessions",), ("hpe-login-400",)])
def test_a_refused_login_is_tried_once_and_not_by_ipmi(server, discover, faults):
    redfish, ipmi, other = server("bad-password", *faults), server(ipmi=True), server()
    printed = discover(origin(redfish), origin(other), ipmi.bmc_url)
    assert (printed.status, len(printed.hosts)) == (3, 1)
    assert f"{origin(redfish)} is left out. It refused the login" in printed.said
    assert (redfish.counts["failedLogins"], ipmi.counts["requests"]) == (1, 0)


def test_where_there_is_no_redfish_ipmi_is_used(server, serve, discover):
    servers, refusing = [server(ipmi=True), server("ipmi-no-guid", ipmi=True)], server("bad-password", ipmi=True)
    printed = discover(serve({})[0], *(one.bmc_url for one in (*servers, refusing)), yes=False)
    assert {spec["bmc"]["address"] for spec in printed.hosts.values()} == {one.bmc_url for one in servers}
    assert all(set(spec) == {"bmc", "serial", "site"} and len(spec["bmc"]) == 2 for spec in printed.hosts.values())
    assert [(one.counts["logins"], one.counts["powerCommands"]) for one in servers] == [(1, 0)] * 2
    eventually(lambda: refusing.counts["failedLogins"])  # it learns of that from a packet that gets no answer
    assert (printed.status, refusing.counts["failedLogins"]) == (3, 1)
    assert "Booted from the network: 2 Hosts." in printed.said


def test_openipmis_simulator_is_found(tmp_path, discover):
    with ipmi_sim(tmp_path) as sim:
        printed = discover(sim.address, username=sim.access.username, password=sim.access.password)
    assert (printed.status, printed.hosts["product00042"]["bmc"]["address"]) == (0, sim.address)


@pytest.mark.parametrize(
    "root", [None, b"<html>Log in</html>", [1], {"Systems": "all well"}, {"RedfishVersion": "1.6.0", "Chassis": {}}]
)
def test_what_is_no_servers_bmc_gets_no_login(serve, discover, capsys, root):
    url, requests = serve({} if root is None else {"/redfish/v1/": root})
    with pytest.raises(UserError, match="No BMC answers"):
        discover(url)
    assert requests == [("GET", "/redfish/v1/", False)]
    assert f"{url} is passed over" in capsys.readouterr().err


def test_neither_plain_http_nor_an_echo_nor_a_closed_port_gets_the_login(serve, discover):
    url, requests = serve(chassis({}), tls=None)
    with socket.socket() as closed, socket.socket(type=socket.SOCK_DGRAM) as echo:
        for held in (closed, echo):
            held.bind(("127.0.0.1", 0))
        heard = []

        def answer():
            for _ in range(2):
                heard.append(echo.recvfrom(1024))
                echo.sendto(*heard[-1])

        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(UserError, match="No BMC answers"):
            discover(url, f"https://127.0.0.1:{closed.getsockname()[1]}", f"ipmi://127.0.0.1:{echo.getsockname()[1]}")
    assert (requests, [USER.encode() in packet for packet, _ in heard]) == ([], [False] * 2)


def test_a_bmc_with_several_systems_gives_a_host_for_each_for_one_login(serve, discover):
    twins = [{"SerialNumber": "CHASSIS77"}] * 2
    dell = {"Manufacturer": "Dell Inc.", "SerialNumber": "CNIVC0098", "SKU": "7XK2M93", "PowerState": "On"}
    url, requests = serve(chassis(*twins, {"UUID": None}, dell, {"SerialNumber": "\x1b[2J: {a9}\n- é"}))
    printed, place = discover(url), f"host-127-0-0-1-{urlsplit(url).port}"
    assert list(printed.hosts) == [f"{place}-0", f"{place}-1", "7xk2m93", f"{place}-4"]
    assert printed.hosts["7xk2m93"]["bmc"]["address"] == f"{url}{SYSTEMS}/3"
    assert (printed.status, f"{SYSTEMS}/2 is left out" in printed.said, "\x1b" in printed.said) == (3, True, False)
    assert [request for request in requests if request[0] != "GET" or request[2]] == [
        ("POST", SESSIONS, True),
        ("DELETE", f"{SESSIONS}/1", False),
    ]
    assert "Powered on: 1 Host." in printed.said


@pytest.mark.parametrize("path", ["no/slash", "/a b", "/" + "x" * 3000])
def test_a_system_under_a_path_that_no_host_can_have_is_left_out(serve, discover, path):
    printed = discover(serve(chassis() | {SYSTEMS: {"Members": [{"@odata.id": path}]}})[0])
    assert (printed.status, printed.objects, "under a path" in printed.said) == (3, [], True)


def test_a_dell_that_is_set_to_boot_by_bios_gets_a_host_that_says_so(serve, discover):
    def dell(serial, mode):
        boot = {"BootSourceOverrideTarget": "None", "BootSourceOverrideMode": mode}
        return {"Manufacturer": "Dell Inc.", "SKU": serial, "Boot": boot}

    # Only on a Dell is that mode the firmware's. Others tell what the last override asked for.
    other = dell("", "Legacy") | {"Manufacturer": "Supermicro", "SerialNumber": "S42017X"}
    printed = discover(serve(chassis(dell("7XK2M93", "Legacy"), dell("7XK2M94", "UEFI"), other))[0])
    modes = {name: spec.get("boot") for name, spec in printed.hosts.items()}
    assert (printed.status, modes) == (0, {"7xk2m93": {"mode": "Legacy"}, "7xk2m94": None, "s42017x": None})


def test_of_several_macs_none_is_taken_for_the_boot_interface(serve, discover):
    macs = ["00-00-5E-00-53-02", "00:00:5e:00:53:01", "00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff", "Not Available"]
    nics = {f"/nics/{number}": {"MACAddress": mac} for number, mac in enumerate(macs)}
    pages = chassis({"EthernetInterfaces": {"@odata.id": "/nics"}}) | nics
    printed = discover(serve(pages | {"/nics": {"Members": [{"@odata.id": path} for path in nics]}})[0])
    (spec,) = printed.hosts.values()
    assert spec["nics"] == {"nic0": {"mac": "00:00:5e:00:53:01"}, "nic1": {"mac": "00:00:5e:00:53:02"}}
    assert ("bootMAC" in spec, "With no bootMAC" in printed.said) == (False, True)


def existing(name, address, namespace="metal", system_uuid=None):
    made = host(name, bmc={"address": address, "credentialsSecret": {"name": "own"}})
    made.metadata.namespace = namespace
    made.status = HostStatus(hardware=Hardware(uuid=system_uuid)) if system_uuid else None
    return made


def test_servers_that_are_hosts_are_passed_over_and_no_name_is_used_again(server, discover):
    by_address, by_name, new = server(), server(), server()
    hosts = [
        existing("a", by_address.bmc_url, "elsewhere"),
        existing(f"lab{new.number:04}", "https://bmc.example.com", system_uuid=by_name.uuid),
    ]
    printed = discover(*map(origin, (by_address, by_name, new)), hosts=hosts)
    assert (printed.status, list(printed.hosts), by_address.counts["logins"]) == (0, [f"lab{new.number:04}-2"], 0)
    assert "It is the BMC of Host a in elsewhere, and got no login." in printed.said
    assert f"Its server is Host lab{new.number:04}." in printed.said


def test_a_second_visit_finds_the_other_systems_of_a_known_bmc(serve, discover):
    url, _ = serve(chassis({"SerialNumber": "FIRST0071"}, {"SerialNumber": "SECOND072"}))
    hosts = [existing("a", f"{url}{SYSTEMS}/0")]
    assert discover(url, hosts=hosts).objects == []
    assert list(discover(url, hosts=hosts, revisit=True).hosts) == ["second072"]


@pytest.mark.parametrize(("serial", "status", "says"), [("FIRST0071", 0, "same server"), ("SECOND072", 3, "own UUID")])
def test_one_uuid_at_two_addresses_gives_one_host(serve, discover, serial, status, says):
    system = {"UUID": str(uuid.uuid4()), "SerialNumber": "FIRST0071"}
    printed = discover(serve(chassis(system))[0], serve(chassis(system | {"SerialNumber": serial}))[0])
    assert (printed.status, len(printed.hosts), says in printed.said) == (status, 1, True)


def test_ctrl_c_ends_the_session_and_begins_no_other(serve, discover, capsys, monkeypatch):
    awaited, join = threading.Event(), discovery.ThreadPool.join

    def interrupt(path):
        if path == SYSTEMS:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        elif path == f"{SYSTEMS}/0":
            awaited.wait()

    def let_the_visit_end(pool):
        awaited.set()
        join(pool)

    monkeypatch.setattr(discovery.ThreadPool, "join", let_the_visit_end)
    monkeypatch.setattr(discovery, "LOGINS_AT_ONCE", 1)
    (first, visited), (second, spared) = serve(chassis({}), interrupt), serve(chassis({}))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            discover(first, second)
    finally:
        signal.signal(signal.SIGINT, before)
    assert (visited[-1][0], len(spared), capsys.readouterr().out) == ("DELETE", 1, "")


def test_no_work_begins_sooner_than_the_rate_allows():
    began = discovery.time.monotonic()
    starts = sorted(discovery._paced(lambda _: discovery.time.monotonic(), range(20), 100, 8))
    assert all(start - began >= number / 100 for number, start in enumerate(starts))


def test_a_proxy_is_named_instead_of_finding_nothing(serve, discover, monkeypatch):
    (url, _), (proxy, requests) = serve(chassis({})), serve({}, tls=None)
    for name, value in (("https_proxy", proxy), ("no_proxy", ""), ("NO_PROXY", "")):
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match="NO_PROXY"):
        discover(url)
    assert requests == []


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["bmc.example.com"], "192.0.2.0/24"),
        (["198.18.0.0/15"], "4,096"),
        (["2001:db8::/64"], "4,096"),
        (["192.0.2.7/24"], "Give 192.0.2.0/24"),
        (["192.0.2.0/24", "--redfish-ports", "443-1"], "--redfish-ports"),
        (["192.0.2.0/24", "--ipmi-ports", "1-1000"], "probes"),
        (["192.0.2.0/24", "--rate", "0"], "--rate"),
        (["192.0.2.0/24", "--site", "Rack 1"], "--site"),
        (["192.0.2.0/24"], "KUBECONFIG"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, arguments, says):
    """With no cluster there is no login, so none of these can come as far as a probe."""
    env = {"KUBECONFIG": str(tmp_path / "none")}
    assert_one_line_error(in_process("host", "discover", *arguments, "--credentials-secret=login", env=env), says)
