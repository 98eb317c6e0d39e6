"""The serial console: the lines of a boot that does not come up, and a person who attaches."""

import contextlib
import json
import os
import select
import subprocess
import sys
import termios
from pathlib import Path

import pytest
import yaml

from tests.lab.ui.visitor import visiting
from tests.lab.world import resource, secret
from tests.support import assert_one_line_error, eventually

TYPED = "typed-at-the-prompt"


def in_the_open(world):
    """All that others can read: objects, Events, logs and workflow histories."""

    async def histories(client):
        return [str((await client.get_workflow_handle(id_, run_id=run).fetch_history()).events) for id_, run in runs]

    runs = world.workflows()
    objects = [world.all(kind) for kind in ("Host", "MetalMachine", "Record", "Event", "ConfigMap")]
    logs = [log.read_text() for name in ("w*", "gateway*") for log in (world.lab.folder / "logs").glob(name)]
    return "".join([json.dumps(objects), *logs, *world.temporal(histories)])


def account(world, folder, name, role=None):
    """The environment of a user who has just that ClusterRole."""
    world.kubectl("create", "serviceaccount", name)
    if role:
        world.kubectl(
            "create", "rolebinding", name, f"--clusterrole={role}", f"--serviceaccount={world.namespace}:{name}"
        )
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
    token = world.api.post(world.url("ServiceAccount", f"{name}/token"), json=request).json()["status"]["token"]
    config = yaml.safe_load((world.lab.folder / "kubeconfig").read_text())
    config["users"][0]["user"]["token"] = token
    (folder / name).write_text(yaml.safe_dump(config))
    return {"KUBECONFIG": str(folder / name)}


class Terminal:
    def __init__(self, process, ours, theirs):
        self.process, self._ours, self._theirs, self.shown = process, ours, theirs, ""

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def until(self, text):
        def shows():
            while select.select([self._ours], [], [], 0)[0]:
                self.shown += os.read(self._ours, 4096).decode()
            assert text in self.shown
            return True

        eventually(shows)

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._theirs)[3] & termios.ECHO)


@contextlib.contextmanager
def terminal(world, host, env):
    ours, theirs = os.openpty()
    command = [Path(sys.executable).with_name("temper"), "host", "console", host, "-n", world.namespace]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | env) as process:
        try:
            yield Terminal(process, ours, theirs)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_why_shows_a_kernel_panic_which_is_nowhere_else_and_goes_with_the_machine(world, tmp_path):
    world.apply(secret("user-data", value="#cloud-config\nruncmd: [echo kernel_init+0x16/0x130]\n"))
    world.add_class(userDataSecret={"name": "user-data"})
    host = world.add_host()
    world.lab.fault(host, "kernel-panic")
    machine = world.add_machine()
    eventually(lambda: world.get("Secret", f"temper-console-{host}"))

    said = world.ask("why", machine).stdout
    print(said)
    assert f"The console of Host {host} in boot 2 of the Provision, from the disk" in said
    assert "| [    1.913530] Kernel panic - not syncing: VFS: Unable to mount root fs" in said
    assert "| [    1.914918]  ***\n" in said  # a word of the user data
    with visiting(world, tmp_path) as visitor:
        assert "Kernel panic - not syncing" in visitor.open(f"host/{world.namespace}/{host}")
    assert "Kernel panic" not in in_the_open(world)

    world.delete("MetalMachine", machine)
    world.until_gone("Secret", f"temper-console-{host}")
    assert world.server(host)["failedLogins"] == 0


@pytest.mark.two_workers
def test_a_person_with_only_that_right_attaches_even_while_temper_reads_a_boot(world, tmp_path):
    world.add_class()
    host = world.add_host()
    world.lab.fault(host, "cloud-init-hangs")
    world.until("MetalMachine", world.add_machine(), reason="AwaitingCloudInit")
    alice, bob = account(world, tmp_path, "alice", "temper-console"), account(world, tmp_path, "bob")
    assert_one_line_error(world.ask("host", "console", host, env=bob), "You may not attach", "temper-console")
    world.other_apis["ConsoleRequest"] = ("temper.metal/v1alpha1", "consolerequests")
    forged = world.try_apply(resource("ConsoleRequest", "forged", host=host, user="bob", keyDigest="0" * 64))
    assert "spec.user must be the name of the user who writes it" in forged.text

    with terminal(world, host, alice) as first:
        first.until("Ctrl-] detaches.")
        eventually(lambda: not first.echoes)
        first.type(f"\r{TYPED}\x1b]52;c;Zm9v\x07\x1b[6n\x1b[1m.")
        first.until(f"login: {TYPED}\x1b[1m.")
        assert_one_line_error(world.ask("host", "console", host), "The console is in use")
        first.type("\x1d")
        first.until("Detached.")
        assert (first.process.wait(), first.echoes) == (0, True)

    with terminal(world, host, alice) as second:
        second.until("Ctrl-] detaches.")
        world.lab.stop("gateway", kill=True)
        second.until("temper: The connection to the console is lost")
        assert (second.process.wait(), second.echoes) == (1, True)

    by_alice = f"Attached to the console.  By system:serviceaccount:{world.namespace}:alice."
    assert world.ask("history", f"host/{host}").stdout.count(by_alice) == 2
    assert TYPED not in in_the_open(world)
    assert (world.all("ConsoleRequest"), world.get("Secret", f"temper-console-{host}")) == ([], None)
