"""Real ansible-playbook and ssh, for machines that only a jump host can reach; and Ansible's vault."""

import asyncio
import contextlib
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import asyncssh
import pytest
import yaml

from temper.api.plays import Jump
from temper.api.problems import Polling
from temper.drivers.ansible import render_inventory, scan_host_keys
from temper.drivers.ansible.local import MEMORY, LocalExecutor
from temper.rules.fleet.inventory import play_host
from tests.plays import Waits, play_of, playbook, running_fleet, states
from tests.unit.fleets import KEY, frozen, member, node_set

HIDDEN_PORT = 1
"""Nothing listens there. The jump host forwards it to the machines' real port."""


@pytest.fixture
def fleet(tmp_path):
    with running_fleet(tmp_path, 2) as fleet:
        yield fleet


@pytest.fixture
def jump(fleet):
    host_key, login = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    ports = {server.address: server.ssh_port for server in fleet.servers}

    class Forwarder(asyncssh.SSHServer):
        def connection_made(self, conn):
            self._connection = conn

        def connection_requested(self, dest_host, dest_port, orig_host, orig_port):
            return self._connection.forward_connection(dest_host, ports[dest_host])

    async def listen():
        allowed = asyncssh.import_authorized_keys(login.export_public_key().decode())
        options = {"server_host_keys": [host_key], "authorized_client_keys": allowed, "config": None}
        return await asyncssh.listen("127.0.0.1", 0, server_factory=Forwarder, **options)

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        listener = loop.run_until_complete(listen())
        (thread := threading.Thread(target=loop.run_forever)).start()
        yield Jump(
            address="127.0.0.1",
            port=listener.get_port(),
            user="gate",
            private_key=login.export_private_key().decode(),
            host_keys=[host_key.export_public_key().decode()],
        )
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        listener.close()


def run(*arguments, **fields):
    with tempfile.TemporaryDirectory(dir=MEMORY) as folder:
        return asyncio.run(LocalExecutor("test", 5, Path(folder)).run(play_of(*arguments, **fields), Waits()))


def test_a_play_goes_through_the_jump_host_and_checks_both_host_keys(fleet, jump):
    stranger = [asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()]
    hosts = [
        fleet.host(0, port=HIDDEN_PORT, jump=jump),
        fleet.host(1, port=HIDDEN_PORT, jump=jump, host_keys=stranger),
        fleet.host(1, port=HIDDEN_PORT, jump=jump.model_copy(update={"host_keys": stranger}), name="false-gate"),
        fleet.host(1, port=HIDDEN_PORT, name="no-gate"),
    ]
    result = run(hosts, playbook({"raw": "touch reached"}))
    unreachable = dict.fromkeys(("web-1", "false-gate", "no-gate"), "Unreachable")
    assert states(result) == {"web-0": "Ok"} | unreachable, result.output
    assert [(home / "reached").exists() for home in fleet.homes] == [True, False]
    by_hand = yaml.load(render_inventory(hosts), yaml.BaseLoader)["all"]["hosts"]["web-0"]
    assert by_hand["ansible_ssh_extra_args"] == f"-o ProxyJump=gate@127.0.0.1:{jump.port}"


def test_keys_are_pinned_at_first_contact_through_the_jump_host(fleet, jump):
    host = fleet.host(0)
    assert asyncio.run(scan_host_keys(host.address, HIDDEN_PORT, jump)) == [host.host_keys[0].strip()]
    for field, words in (("host_keys", "shows a key"), ("private_key", "refuses the login")):
        with pytest.raises(Polling, match=f"jump host 127.0.0.1 {words}"):
            asyncio.run(
                scan_host_keys(host.address, HIDDEN_PORT, jump.model_copy(update={field: getattr(host, field)}))
            )


def test_a_vault_password_opens_what_was_encrypted_with_it(fleet, tmp_path):
    (tmp_path / "password").write_text("open sesame\n")
    (tmp_path / "vars.yml").write_text("word: plugh\n")
    vault = [Path(sys.executable).with_name("ansible-vault"), "encrypt", "--vault-password-file=password", "vars.yml"]
    subprocess.run(vault, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    tasks = playbook({"raw": "echo {{ word }} > word"}, vars_files=["{{ temper_files }}/site/vars.yml"])
    files = {"site/vars.yml": (tmp_path / "vars.yml").read_bytes()}
    result = run([fleet.host(0)], tasks, files=files, vault_passwords=["another set's", "open sesame"])
    assert states(result) == {"web-0": "Ok"}, result.output
    assert (fleet.homes[0] / "word").read_text() == "plugh\n"


def test_a_set_names_its_jump_host_and_its_vault_password():
    jump_host = {"address": "gate.example.com", "user": "gate", "hostKeys": ["ssh-ed25519 AAAA root@gate"]}
    ansible = {"jumpHost": jump_host, "vaultPasswordSecret": {"name": "vault"}}
    revision = frozen(node_set(ansible=ansible), secrets={"vault": {"password": "\ufeffopen sesame\r\n"}})
    assert (revision.vault_password, play_host(revision, member("web-0")).jump.private_key) == ("open sesame", KEY)

    jump_host["sshKeySecret"] = {"name": "gate"}
    faults = frozen(node_set(ansible=ansible), secrets={"vault": {"pass": "a"}})
    assert [fault.message for fault in faults] == [
        "Secret gate does not exist in default.",
        "Secret vault has no vault password under the key password.",
    ]
