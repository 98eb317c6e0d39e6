"""The script that the seed carries, run as cloud-init runs it, with a folder in the place of the system's root."""

import contextlib
import http.server
import json
import shutil
import signal
import subprocess

import psutil
import pytest

from temper.agent import first_boot
from temper.api.reports import FirstBoot
from temper.drivers.firstboot.cloud_init import first_boot_script
from temper.rules.network.network_config import to_be_checked
from tests import cloud_init
from tests.networks import CEPH, HYPERVISOR, stored
from tests.support import eventually, serving

RUNCMD_FAILED = "('scripts-user', RuntimeError('Runparts: 1 failures (runcmd) in 1 attempted commands'))"
ROUTES = [{"to": "192.0.2.1/32", "via": "0.0.0.0"}, {"to": "::/0", "via": "2001:DB8:0::1"}]
NETWORK = {"ethernets": {"boot": {"mtu": 9000}}, "vlans": {"boot.7": {"mtu": 9000, "routes": ROUTES}}}


class System:
    def __init__(self, root, url, ca):
        self.root = root
        settings = {"url": url, "ca": ca, "token": "t", "addresses": "192.0.2.5"} | to_be_checked(NETWORK)
        script = first_boot_script(settings).replace('Path("/', f'Path("{root}/').replace(">>/", f">>{root}/")
        self.write("vendor-data", script.replace(f"LINK_SECONDS = {first_boot.LINK_SECONDS}", "LINK_SECONDS = 1"))
        (root / "vendor-data").chmod(0o700)
        # It has no python3. This test's own Python stands for cloud-init's.
        (root / "bin").mkdir()
        (root / "bin/readlink").symlink_to(shutil.which("readlink"))
        for file in ("etc/machine-id", "sys/class/dmi/id/product_uuid", "var/lib/cloud/instance/sem/other"):
            self.write(file, "id")
        self.write("dev/console", "")
        (root / "var/lib/cloud/scripts/per-boot").mkdir(parents=True)
        self.copy = root / "var/lib/cloud/scripts/per-boot/temper-first-boot"
        self.boots = 0

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def program(self, name, output):
        self.write(f"bin/{name}", f"#!/bin/sh\necho '{output}'\n")
        (self.root / "bin" / name).chmod(0o755)

    def network(self, addresses="2: eth0 inet 192.0.2.5/24", router="2001:db8::1", mtu=9000):
        answers = {
            "addr": addresses,
            "route": f"default via {router} dev boot.7 proto static metric 1024 pref medium",
            "link": f"3: boot.7@boot: <BROADCAST,MULTICAST,UP,LOWER_UP> mtu {mtu} qdisc noqueue state UP",
        }
        cases = "".join(f"{subject}) echo '{answer}';; " for subject, answer in answers.items())
        self.write("bin/ip.new", f"#!/bin/sh\ncase $2 in {cases}esac\n")
        (self.root / "bin/ip.new").chmod(0o755)
        (self.root / "bin/ip.new").replace(self.root / "bin/ip")

    def boot(self, **network):
        """Up to the start of the user's scripts."""
        self.boots += 1
        self.write("proc/sys/kernel/random/boot_id", f"boot-{self.boots}")
        self.network(**network)
        self.program("systemctl", "starting")
        # A boot empties /run. A killed script that is no longer listed holds its lock until its `sync` returns.
        for name in (first_boot.FINISHED.name, first_boot.LOCK.name):
            (self.root / "run/cloud-init" / name).unlink(missing_ok=True)
        self.note_errors()
        for script in [self.root / "vendor-data"] * (self.boots == 1) + [self.copy]:
            environment = {"PATH": f"{self.root}/bin"}
            subprocess.run([script], env=environment, capture_output=True, check=True, timeout=60)
        self.write("var/lib/cloud/instance/sem/config_scripts_user", "")

    def note_errors(self, *errors):
        self.write("run/cloud-init/status.json", json.dumps({"v1": {"modules-final": {"errors": errors}}}))

    def finish(self, *errors):
        self.note_errors(*errors)
        self.write("run/cloud-init/result.json", "{}")

    def processes(self):
        """Those that this system's scripts have left running."""
        scripts = {str(self.root / "vendor-data"), str(self.copy)}
        return [process for process in psutil.process_iter(["cmdline"]) if scripts & set(process.info["cmdline"] or [])]

    def stop(self, how):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(how)
        eventually(lambda: not self.processes())

    def console(self):
        return (self.root / "dev/console").read_text()


class Gateway(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        call = FirstBoot.model_validate_json(self.rfile.read(int(self.headers["Content-Length"])))
        self.calls.append(call)
        self.send_response(self.status)
        self.end_headers()


@pytest.fixture
def gateway():
    return type("Own", (Gateway,), {"calls": [], "status": 200})


@pytest.fixture
def system(tmp_path, certificate, gateway):
    with serving(gateway, certificate[1]) as url:
        yield (made := System(tmp_path / "root", url, certificate[0].read_text()))
        made.stop(signal.SIGKILL)


def result(system, gateway):
    eventually(lambda: not system.copy.exists())
    *early, last = gateway.calls
    assert [call.cloud_init.finished for call in gateway.calls] == [False] * len(early) + [True]
    return last.boot_id, last.cloud_init.errors


@pytest.mark.parametrize(("errors", "told"), [([], []), ([RUNCMD_FAILED], ["scripts-user: runcmd"])])
def test_it_calls_at_once_and_again_when_cloud_init_has_ended(system, gateway, errors, told):
    system.boot()
    assert not eventually(lambda: gateway.calls)[0].cloud_init.finished
    assert len(system.processes()) == 1
    system.network("2: eth0 inet 192.0.2.5/24\n3: cni0 inet 10.244.0.1/24")
    system.finish(*errors)
    assert result(system, gateway) == ("boot-1", told)
    assert [list(map(str, call.addresses)) for call in gateway.calls] == [["192.0.2.5"]] * 2
    eventually(lambda: not system.processes())


@pytest.mark.parametrize(
    ("network", "lacking"),
    [
        ({"addresses": "2: eth0 inet 198.51.100.9/24"}, "the address 192.0.2.5"),
        ({"router": "2001:db8::2"}, "a route through 2001:db8::1"),
        ({"mtu": 1500}, "the MTU boot.7=9000"),
    ],
)
def test_what_the_system_lacks_of_its_network_is_an_error(system, gateway, network, lacking):
    system.boot(**network)
    system.finish()
    assert result(system, gateway) == ("boot-1", [f"the network: the system lacks {lacking}"])


@pytest.fixture
def lacking(tmp_path, monkeypatch):
    """Of a layout's bonds and bridges, on a system with these links and files."""

    def look(layout, links="", files=()):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(subprocess, "check_output", lambda command: links.encode() * ("link" in command))
        return first_boot._lacking(to_be_checked(stored(*layout)) | {"routers": "", "mtus": ""})

    monkeypatch.setattr(first_boot, "LINKS", tmp_path, raising=False)
    monkeypatch.setattr(first_boot, "PROFILES", tmp_path, raising=False)
    return look


def test_a_bonds_option_that_the_renderer_has_lost_is_noticed(lacking):
    policy, rate = "bond0/bonding/xmit_hash_policy", "bond0/bonding/lacp_rate"
    lost = {"the bond option bond0:xmit_hash_policy=layer3+4", "the bond option bond0:lacp_rate=fast"}
    assert lacking(CEPH) == lacking(CEPH, files={policy: "layer2 0\n", rate: "slow 0\n"}) == lost
    assert lacking(CEPH, files={policy: "layer3+4 1\n", rate: "fast 1\n"}) == set()


def test_a_bridge_with_no_address_must_be_up_and_must_not_ask_dhcp(lacking, tmp_path):
    up, down = (f"7: br-guests: <BROADCAST,MULTICAST{flags}> mtu 9000" for flags in (",UP,LOWER_UP", ""))
    missing = {"the bridge br-guests, up and without DHCP"}
    assert [lacking(HYPERVISOR, links) for links in ("", down, up)] == [missing, missing, set()]
    with cloud_init.converters(tmp_path) as converters:
        files = converters[cloud_init.SUITES[-1]](stored(*HYPERVISOR))["files"]["network-manager"]
    assert lacking(HYPERVISOR, up, files) == missing
    mended = {name: f"{text}\n[ipv4]\nmethod=disabled\n" for name, text in files.items()}
    assert lacking(HYPERVISOR, up, mended) == set()


@pytest.mark.parametrize("boots", [1, 2])
def test_the_users_scripts_may_change_the_network(system, gateway, boots):
    system.boot()
    eventually(lambda: gateway.calls)
    system.network(router="2001:db8::2", mtu=1500)
    if boots == 2:
        system.stop(signal.SIGTERM)
        system.boot(router="2001:db8::2", mtu=1500)
    system.finish()
    assert result(system, gateway) == (f"boot-{boots}", [])


def test_an_error_outlives_the_reboot_that_power_state_asks_for(system, gateway):
    system.boot()
    system.program("systemctl", "stopping")
    system.finish(RUNCMD_FAILED)
    eventually(lambda: not system.processes())
    system.boot()
    system.finish()
    assert result(system, gateway) == ("boot-2", ["scripts-user: runcmd"])


@pytest.mark.parametrize(("how", "told"), [(signal.SIGTERM, []), (signal.SIGKILL, [first_boot.CUT_OFF])])
def test_a_runcmd_may_reboot_but_a_power_cut_leaves_it_undone(system, gateway, how, told):
    system.boot()
    system.note_errors("sys.exit(1) called")
    system.stop(how)
    system.boot()
    system.finish()
    assert result(system, gateway) == ("boot-2", told)


def test_a_call_that_fails_shows_on_the_console_once_and_is_repeated(system, gateway):
    gateway.status = 503
    system.boot()
    eventually(lambda: len(gateway.calls) > 2)
    (line,) = system.console().splitlines()
    assert "HTTP 503" in line
    gateway.status = 403
    eventually(lambda: not system.copy.exists())
    assert "refuses the first-boot call: HTTP 403" in system.console()


def test_a_certificate_that_is_not_trusted_shows_on_the_console(tmp_path, certificate, gateway):
    with serving(gateway, certificate[1]) as url:
        system = System(tmp_path / "root", url, "")
        try:
            system.boot()
            eventually(lambda: "certificate verify failed" in system.console())
        finally:
            system.stop(signal.SIGKILL)


FAIL = """
import json, sys
from cloudinit import subp

errors = []
for module, work in {
    "scripts-user": lambda: subp.runparts(sys.argv[1]),
    "bootcmd": lambda: subp.subp(["sh", "-c", "echo hunter2; exit 1"]),
}.items():
    try:
        work()
    except Exception as error:
        errors.append(str((module, error)))
print(json.dumps({"v1": {"init": {"errors": ["hunter2"]}, "modules-final": {"errors": errors}}}))
"""


@pytest.mark.parametrize("suite", cloud_init.SUITES)
def test_cloud_inits_own_errors_are_named_and_nothing_in_them_is_quoted(tmp_path, suite):
    for name in ("runcmd", "hunter2"):
        (tmp_path / name).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / name).chmod(0o755)
    status = cloud_init.run(suite, FAIL, str(tmp_path))
    assert status.count("hunter2") > 2
    told = first_boot.errors_in(json.loads(status))
    assert told == ["the stage init", "scripts-user: runcmd", "bootcmd: ProcessExecutionError"]
