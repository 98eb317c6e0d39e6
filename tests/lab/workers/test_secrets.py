"""No secret appears in workflow history, status, Events, logs or a command line."""

import base64
import json

import psutil
import pytest
import yaml

from temper.agent.stamp import first_boot_offset
from temper.lab.parts import parts_of
from tests.lab.images.test_images import read
from tests.lab.world import secret
from tests.support import eventually


def histories(world):
    async def fetched(client):
        handles = [client.get_workflow_handle(id_, run_id=run) for id_, run in runs]
        # Payloads are plain JSON, so the wire form holds them decoded.
        return b"".join(
            [event.SerializeToString() for handle in handles for event in (await handle.fetch_history()).events]
        )

    runs = world.workflows()
    return world.temporal(fetched).decode(errors="replace")


@pytest.mark.core
def test_markers_planted_in_every_secret_turn_up_nowhere(world):
    host = world.new_server()
    login, kubeconfig = world.login(host), (world.lab.folder / "kubeconfig").read_text()
    ca = (world.lab.folder / "pki/ca.crt").read_text()
    public_key = base64.b64decode(world.manifest("Secret", "lab-ssh")["data"]["authorized_keys"]).decode().strip()

    # First every Secret is wrong, so that each error path has its chance to quote one.
    world.apply(
        secret(f"{host}-bmc", username="MARKER-user", password="MARKER-password"),
        secret("keys", authorized_keys="MARKER-no-key"),
        secret("join", value="#cloud-config\ntoken: [MARKER-unclosed\n"),
        secret("workload", value="clusters: [MARKER-unclosed"),
        world.manifest("Host", host),
    )
    cluster = {"cluster": {"kubeconfigSecret": {"name": "workload"}}}
    world.add_class(sshKeySecret={"name": "keys"}, userDataSecret={"name": "join"}, kubernetes=cluster)
    machine = world.add_machine()
    world.until("Host", host, reason="LoginRefused")
    for name in ("keys", "join", "workload"):
        world.until("MetalMachine", machine, reason="ClassInvalid", says=f"Secret {name}")

    token = yaml.safe_load(kubeconfig)["users"][0]["user"]["token"]
    right = [
        secret(f"{host}-bmc", **login),
        secret("lab-bmc-ca", **{"ca.crt": f"MARKER-ca\n{ca}"}),
        secret("keys", authorized_keys=f"{public_key} MARKER-comment"),
        secret("join", value="#cloud-config\ntoken: MARKER-join\n"),
        secret("workload", value=kubeconfig.replace(token, "MARKER-token")),
    ]
    world.lab.fault(host, "no-boot")
    world.kubectl("apply", "-f-", stdin=yaml.safe_dump_all(right))  # which also copies them into an annotation
    world.until("MetalMachine", machine, reason="AwaitingAgent")
    boot_token = world.boot_token(host)
    world.lab.fault(host, "no-boot", clear=True)
    world.until("MetalMachine", machine, reason="ClusterUnreachable", says="HTTP 401")
    world.apply(secret("workload", value=kubeconfig))
    world.until_running(machine)
    size = world.disk(host).stat().st_size
    assert b"MARKER-join" in read(world.disk(host), first_boot_offset(size), size)

    seen = {"resources": json.dumps([world.all(kind) for kind in ("Host", "MachineClass", "MetalMachine", "Record")])}
    world.delete("MetalMachine", machine)
    eventually(lambda: world.get("Node", machine) is None)
    world.until_converged()
    seen |= {log.name: log.read_text(errors="replace") for log in (world.lab.folder / "logs").iterdir()}
    seen |= {"events": json.dumps(world.all("Event")), "histories": histories(world)}
    pids = [process.find().pid for part in parts_of(world.lab.folder).values() for process in part.processes]
    seen["command lines"] = str([psutil.Process(pid).cmdline() for pid in pids])

    assert "refused the login in Secret" in seen["histories"]  # so a marker in a payload would be found too
    values = ["MARKER", *login.values(), ":".join(login.values()), token, boot_token, public_key.split()[1]]
    values += [(world.lab.folder / "pki/signing.key").read_text()]
    markers = values + [base64.b64encode(value.encode()).decode().rstrip("=") for value in values]
    assert [(place, marker) for place, text in seen.items() for marker in markers if marker in text] == []
