"""What Temper writes for Ignition: applied by the real one to a folder, where the first-boot call then runs."""

import configparser
import gzip
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from temper.agent.seed_files import files_in
from temper.api.reports import FirstBoot
from temper.drivers.firstboot import config_drive, ignition, network_manager, networkd
from temper.rules.cluster_api.machines import kubeadm_needs
from temper.rules.machines import data_urls
from temper.rules.network.network_config import to_be_checked
from tests.support import eventually, serving
from tests.unit.agent.test_first_boot_script import Gateway
from tests.unit.network.test_renderers import LAYOUTS

IGNITION = "/usr/lib/dracut/modules.d/30ignition/ignition"
META = {"instance-id": "install", "local-hostname": "web", "public-keys": ["ssh-ed25519 AAAA temper"] * 2}
USERS = {
    "ignition": {"version": "3.3.0"},
    "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 BBBB own"]}]},
    "storage": {"files": [{"path": "/etc/own", "contents": {"source": "data:,mine"}}]},
    "systemd": {"units": [{"name": "own.service", "enabled": True, "contents": "[Install]\nWantedBy=default.target"}]},
}
NETWORK = {
    "ethernets": {
        "left": {"match": {"macaddress": "00:00:5e:00:53:10"}, "set-name": "left", "mtu": 9000},
        "boot": {
            "match": {"macaddress": "00:00:5e:00:53:11"},
            "dhcp4": True,
            "dhcp4-overrides": {"route-metric": 2000, "use-mtu": False},
        },
    },
    "bonds": {
        "bond0": {
            "interfaces": ["left"],
            "parameters": {"mode": "active-backup", "mii-monitor-interval": "50", "primary": "left"},
        }
    },
    "vlans": {"bond0.7": {"id": 7, "link": "bond0"}},
    "bridges": {
        "br0": {
            "interfaces": ["bond0.7"],
            "parameters": {"stp": False},
            "mtu": 9000,
            "addresses": ["192.0.2.5/32", "2001:db8::5/64"],
            "nameservers": {"addresses": ["192.0.2.2", "2001:db8::2"], "search": ["example.com"]},
            "routes": [
                {"to": "192.0.2.1/32", "via": "0.0.0.0"},
                {"to": "0.0.0.0/0", "via": "192.0.2.1", "on-link": True, "metric": 50},
            ],
        }
    },
}


def config_for(user_data, network=NETWORK, url="https://192.0.2.9", ca=""):
    call = {"url": url, "ca": ca, "token": "hush", "addresses": "192.0.2.5"} | to_be_checked(network or {})
    return files_in(ignition.Ignition().render(META, network, user_data, call))[config_drive.USER_DATA]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)


def require_ignition():
    if not Path(IGNITION).exists() and not os.environ.get("CI"):
        pytest.skip("needs Debian's ignition")


def apply(config, folder):
    """Its platform is `file`, so it asks no metadata service. Returns the system's root."""
    require_ignition()
    accounts = {"passwd": "core:x:0:0::/home/core:/bin/sh\n", "group": "core:x:0:\n", "shadow": "core:*:1::::::\n"}
    write(
        root := folder / "root", {f"etc/{name}": text for name, text in accounts.items()} | {"home/core/.profile": ""}
    )
    write(root, {"etc/selinux/config": "SELINUXTYPE=targeted\n", "etc/hostname": "image\n"})
    write(folder, {"config.ign": config.decode(), "bin/setfiles": "#!/bin/sh\n"})  # the folder has no SELinux policy
    environment = {
        "IGNITION_CONFIG_FILE": f"{folder}/config.ign",
        "IGNITION_SYSTEM_CONFIG_DIR": f"{folder}/none",
        "PATH": f"{folder}/bin:{os.defpath}:/usr/sbin",
    }
    as_root = ["unshare", "--map-root-user"] if os.getuid() else []
    own = [f"-{flag}={folder}/{flag}" for flag in ("config-cache", "state-file", "neednet")]
    for stage in ("fetch-offline", "files"):
        command = [*as_root, IGNITION, "-platform=file", f"-stage={stage}", f"-root={root}", "-log-to-stdout", *own]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    return root


@pytest.mark.parametrize("network", [None, NETWORK, *LAYOUTS.values()], ids=["none", "all", *LAYOUTS])
def test_ignition_has_no_word_to_say_against_any_layout(network):
    config = config_for(json.dumps(USERS).encode(), network)
    require_ignition()
    done = subprocess.run(["ignition-validate", "-"], input=config, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_ignition_applies_the_users_config_and_tempers(tmp_path, pack):
    config = config_for(user_data := pack(json.dumps(USERS, indent=3).encode()))
    (merged,) = json.loads(config)["ignition"]["config"]["merge"]
    assert data_urls.decoded(merged["source"], None) == user_data
    root = apply(config, tmp_path)
    assert [(root / "etc" / name).read_text() for name in ("own", "hostname")] == ["mine", "web\n"]
    (keys,) = (file for file in (root / "home/core/.ssh").rglob("*") if file.is_file())
    assert keys.read_text().splitlines() == ["ssh-ed25519 AAAA temper", "ssh-ed25519 BBBB own"]
    (preset,) = (root / "etc/systemd/system-preset").iterdir()
    assert sorted(preset.read_text().splitlines()) == ["enable own.service", "enable temper-first-boot.service"]
    for path, text in (networkd.files(NETWORK) | network_manager.files(NETWORK)).items():
        assert (root / path[1:]).read_text() == text
        assert (root / path[1:]).stat().st_mode & 0o777 == (0o600 if "NetworkManager" in path else 0o644)
    (with_token,) = (file for file in root.rglob("*") if file.is_file() and b"hush" in file.read_bytes())
    assert with_token.stat().st_mode & 0o777 == 0o600


def test_where_flatcar_mounts_the_seed_only_root_can_read_it(tmp_path):
    root = apply(config_for(json.dumps(USERS).encode()), tmp_path)
    (dropin,) = (root / "etc/systemd/system").glob("media-configdrive.mount.d/*.conf")
    assert dropin.read_text().splitlines() == ["[Mount]", "Options=ro,umask=0077"]


def test_the_users_own_host_name_wins(tmp_path):
    own = USERS | {"storage": {"files": [{"path": "/etc/hostname", "contents": {"source": "data:,own"}}]}}
    assert (apply(config_for(json.dumps(own).encode()), tmp_path) / "etc/hostname").read_text() == "own"


def test_networkd_is_told_every_setting():
    files = {path.partition("50-temper-")[2]: set(text.split()) for path, text in networkd.files(NETWORK).items()}
    wanted = {
        "left.link": "PermanentMACAddress=00:00:5e:00:53:10 Name=left",
        "left.network": "PermanentMACAddress=00:00:5e:00:53:10 Bond=bond0 PrimarySlave=true MTUBytes=9000",
        "boot.network": "DHCP=ipv4 RouteMetric=2000 UseMTU=false RequiredForOnline=true",
        "bond0.netdev": "Kind=bond Mode=active-backup MIIMonitorSec=50ms",
        "bond0.network": "VLAN=bond0.7 RequiredForOnline=false",
        "bond0.7.netdev": "Kind=vlan Id=7",
        "bond0.7.network": "Bridge=br0 LinkLocalAddressing=no",
        "br0.netdev": "Kind=bridge STP=false",
        "br0.network": "Address=192.0.2.5/32 Address=2001:db8::5/64 DNS=2001:db8::2 Domains=example.com Scope=link "
        "Destination=0.0.0.0/0 Gateway=192.0.2.1 GatewayOnLink=true Metric=50",
    }
    assert files.keys() == wanted.keys()
    for name, lines in wanted.items():
        assert set(lines.split()) <= files[name]


def test_network_manager_is_told_every_setting():
    profiles = {}
    for text in network_manager.files(NETWORK).values():
        (profile := configparser.ConfigParser()).read_string(text)
        profiles[profile["connection"]["id"].removeprefix("temper-")] = profile
    assert [profiles[name]["connection"]["master"] for name in ("left", "bond0.7")] == ["bond0", "br0"]
    assert dict(profiles["left"]["ethernet"]) == {"mac-address": "00:00:5e:00:53:10", "mtu": "9000"}
    assert dict(profiles["bond0"]["bond"]) == {"mode": "active-backup", "miimon": "50", "primary": "left"}
    assert profiles["bond0"]["ipv4"]["method"] == profiles["bond0"]["ipv6"]["method"] == "disabled"
    assert profiles["bond0.7"]["vlan"]["parent"] == profiles["bond0"]["connection"]["uuid"]
    assert dict(profiles["boot"]["ipv4"]) == {"method": "auto", "may-fail": "false", "route-metric": "2000"}
    assert dict(profiles["br0"]["ipv4"]) == {
        "method": "manual",
        "may-fail": "false",
        "dns": "192.0.2.2",
        "dns-search": "example.com",
        "address1": "192.0.2.5/32",
        "route1": "192.0.2.1/32",
        "route2": "0.0.0.0/0,192.0.2.1,50",
        "route2_options": "onlink=true",
    }
    assert profiles["br0"]["ipv6"]["address1"] == "2001:db8::5/64"


@pytest.mark.parametrize(
    ("command", "needs"), [("kubeadm init", (True, None)), ("kubeadm join", (False, "bootstrap-token-abcdef"))]
)
def test_spent_bootstrap_data_is_known_in_cluster_apis_ignition_too(command, needs):
    texts = [f"#!/bin/bash\n{command} --config /etc/kubeadm.yml", "    token: abcdef.0123456789abcdef\n"]
    files = [{"path": "/empty", "contents": {}}, *({"contents": {"source": f"data:,{quote(text)}"}} for text in texts)]
    assert kubeadm_needs(json.dumps({"ignition": {"version": "2.3.0"}, "storage": {"files": files}}).encode()) == needs


@pytest.fixture
def gateway():
    return type("Own", (Gateway,), {"calls": [], "status": 200})


@pytest.fixture
def boot(tmp_path, certificate, gateway):
    """Starts the script, with the folder in the place of the system's root."""
    started = []

    def start(trusting=True, address="192.0.2.5", router="192.0.2.1", mtu=9000):
        ca = certificate[0].read_text() if trusting else ""
        root = apply(config_for(json.dumps(USERS).encode(), url=url, ca=ca), tmp_path)
        for file in (root / ignition.SCRIPT[1:], root / ignition.SETTINGS[1:]):
            text = re.sub(r"(?<!proc)(?=/(etc|sys|proc)/)", str(root), file.read_text())
            file.write_text(text.replace("retry_seconds=2", "retry_seconds=0.05").replace("links=45", "links=2"))
        answers = {
            "addr": f"5: br0 inet {address}/32",
            "route": f"default via {router} dev br0",
            "link": f"5: mtu {mtu} q",
        }
        cases = "".join(f"{subject}) echo '{answer}';; " for subject, answer in answers.items())
        system = {
            "bin/ip": f"#!/bin/sh\ncase $2 in {cases}esac\n",
            "etc/machine-id": "machine\n",
            "proc/sys/kernel/random/boot_id": "boot\n",
            "sys/class/dmi/id/product_uuid": "uuid\n",
            "sys/class/dmi/id/board_serial": 'a"\\ $(b) *\x01\n',
            "etc/ssh/ssh_host_ed25519_key.pub": "ssh-ed25519 AAAA root@web\n",
            "etc/ssh/ssh_host_rsa_key.pub": "ssh-rsa BBBB",
        }
        write(root, system)
        environment = {"PATH": f"{root}/bin:{os.defpath}", "https_proxy": "http://127.0.0.1:1"}
        with (root / "console").open("w") as console:
            started.append(subprocess.Popen(["sh", root / ignition.SCRIPT[1:]], env=environment, stdout=console))
        return started[-1], root / "console", root / ignition.SETTINGS[1:]

    with serving(gateway, certificate[1]) as url:
        yield start
        for script in started:
            script.kill()
            script.wait()


def test_the_call_is_repeated_until_it_is_answered_and_then_never_made_again(boot, gateway):
    gateway.status = 503
    script, console, settings = boot()
    eventually(lambda: len(gateway.calls) > 2)
    assert settings.exists()
    gateway.status = 200
    assert (script.wait(60), settings.exists()) == (0, False)
    assert console.read_text().count("is being repeated: HTTP 503") == 1
    assert gateway.calls[-1] == FirstBoot(
        boot_id="boot",
        machine_id="machine",
        system_uuid="uuid",
        serials={"board": 'a"\\ $(b) *'},
        addresses=["192.0.2.5"],
        ssh_host_keys=["ssh-ed25519 AAAA root@web", "ssh-rsa BBBB"],
        cloud_init={"finished": True},
    )


def test_what_the_network_lacks_is_told_and_a_refusal_is_final(boot, gateway):
    gateway.status = 410
    script, console, settings = boot(address="192.0.2.55", router="192.0.2.11", mtu=900)
    assert (script.wait(60), settings.exists()) == (0, False)
    assert "refuses the first-boot call: HTTP 410" in console.read_text()
    (call,) = gateway.calls
    lacks = ["the address 192.0.2.5", "a route through 192.0.2.1", "the MTU br0=9000"]
    assert call.cloud_init.errors == [f"the network: the system lacks {item}" for item in lacks]


def test_a_gateway_that_is_not_trusted_gets_no_call(boot, gateway):
    _, console, _ = boot(trusting=False)
    eventually(lambda: "certificate" in console.read_text())
    assert not gateway.calls
