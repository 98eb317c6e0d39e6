"""Namespaces, the operator's lists and a rotation of keys, with Temper's own processes."""

import asyncio
import contextlib
import select
import socket

import pytest

from temper.api.core import Secret
from temper.clients.kubernetes import Kube, KubeError, path_of
from temper.lab.parts import parts_of
from tests.lab.machines.test_first_boot import WITH_TOKEN, groups_of, meta_data_on
from tests.lab.world import secret
from tests.support import eventually


@contextlib.contextmanager
def restarted(lab, without=None, **flags):
    """One process of each part, with more flags. The `world` fixture starts them again as they were."""
    parts = [parts_of(lab.folder)[name] for name in flags]
    try:
        for part in parts:
            part.stop(kill=True)
            del part.processes[1:]
            part.processes[0].command = [word for word in part.processes[0].command if word != without]
            part.processes[0].command += flags[part.name]
            part.launch()
        for part in parts:
            part.wait()
        yield
    finally:
        for part in parts:
            part.stop(kill=True)


def test_no_name_leads_out_of_its_namespace(bare_world, new_world):
    (other := new_world()).apply(secret("theirs", value="x"))

    async def read(namespace, name):
        async with await Kube.connect(bare_world.lab.folder / "pki/worker.kubeconfig") as kube:
            return await kube.get(Secret, namespace, name)

    assert asyncio.run(read(other.namespace, "theirs"))
    for name in (f"../../{other.namespace}/secrets/theirs", f"..%2F..%2F{other.namespace}%2Fsecrets%2Ftheirs", ".."):
        assert asyncio.run(read(bare_world.namespace, name)) is None
        with pytest.raises(KubeError):
            path_of(Secret.KIND, bare_world.namespace, name)


def test_an_install_outlasts_a_rotation_and_each_guard_says_why_it_refuses(world, new_world, tmp_path):
    """Two subjects in one test, since each restart of the workers is slow."""
    host, machine = world.machine_awaiting_agent(kubernetes=WITH_TOKEN)
    world.lab.fault(host, "node-not-ready")
    (tmp_path / "new.key").write_text("n" * 32)
    old, new, deny = world.lab.folder / "pki/signing.key", tmp_path / "new.key", "--deny-hosts=127.0.0.2"
    # Half-way through: the gateway signs with the new key, and the worker still with the old.
    gateway = [deny, f"--signing-key-file={new}", f"--other-signing-key-files={old}"]
    worker = [deny, f"--other-signing-key-files={new}", f"--trusted-namespaces={world.namespace}"]
    with socket.create_server(("127.0.0.2", 0)) as listener, restarted(world.lab, gateway=gateway, worker=worker):
        address = "{}:{}".format(*listener.getsockname())
        world.lab.fault(host, "no-boot", clear=True)
        other = new_world()
        server = other.new_server()
        denied = other.manifest("Host", server)
        denied["spec"]["bmc"]["address"] = f"https://{address}"
        other.apply(denied)
        other.add_class()
        image = {"url": f"http://{address}/image", "checksum": f"sha256:{'0' * 64}"}
        other.add_class("denied", image=image, kubernetes=None)
        try:
            other.until_warned("Host", server, "AddressDenied", "127.0.0.2: it is in --deny-hosts")
            other.until("MachineClass", "denied", specValid=False, says="127.0.0.2: it is in --deny-hosts")
            other.until("MachineClass", "lab", specValid=False, says="does not allow `cluster: {local: true}`")
        finally:
            for kind, name in (("Host", server), ("MachineClass", "lab"), ("MachineClass", "denied")):
                other.delete(kind, name, wait=False)

        world.until("MetalMachine", machine, reason="AwaitingNode")
        eventually(lambda: groups_of(world, meta_data_on(world, host)["bootstrap_token"]))
        world.lab.fault(host, "node-not-ready", clear=True)
        world.until_running(machine)
        world.until_converged()
        other.until_converged()
        assert select.select([listener], [], [], 0)[0] == [], "the denied address was called"
