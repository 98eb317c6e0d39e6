"""`temper doctor`, `history` and `support-bundle`, and the habits that need a cluster."""

import base64
import contextlib
import json
import subprocess
import tarfile

import pytest
import yaml
from temporalio.client import Client

from temper.clients import search
from temper.commands.diagnose.temporal_checks import check_temporal, check_version
from tests.lab.commands.queries import found_by, manuals_queries
from tests.lab.fleet import SSH, service
from tests.lab.world import resource
from tests.support import assert_one_line_error, eventually, in_process


def doctor(world, *flags, env=None):
    done = world.ask("doctor", "-o", "json", *flags, env=env)
    checks = {check["name"]: check for check in json.loads(done.stdout)}
    assert done.returncode == (3 if faults(checks) else 0)
    return checks


def faults(checks):
    return {name: check["message"] for name, check in checks.items() if check["verdict"] == "fault"}


def until_faults(world, wanted, *flags):
    """A worker that is starved of CPU is reported, rightly, as one that does not answer."""

    def found():
        checks = doctor(world, *flags)
        assert set(faults(checks)) == wanted, faults(checks)
        return checks

    return eventually(found, every=1)


def as_account(world, tmp_path, name):
    """A kubeconfig with one more context, `limited`."""
    config = yaml.safe_load((world.lab.folder / "kubeconfig").read_text())
    world.kubectl("create", "serviceaccount", name)
    config["users"].append({"name": name, "user": {"token": world.kubectl("create", "token", name).strip()}})
    context = config["contexts"][0]["context"] | {"user": name, "namespace": world.namespace}
    config["contexts"].append({"name": "limited", "context": context})
    (file := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    return ["--kubeconfig", file, "--context", "limited"]


@pytest.mark.core
def test_the_doctor_finds_all_well_commands_no_server_and_names_what_breaks(world, tmp_path):
    host = world.add_host()
    before = world.server(host)
    checks = until_faults(world, set(), "--host", host)
    names = ["Kubernetes", "CRDs", "Your rights", "Temper's rights", "Temporal", "Queue temper", "Clocks"]
    names += ["Temporal's version", "Temporal's retention"]
    names += ["Queue temper-redfish-default", "Queue temper-ansible-default", "Gateway of default", f"BMC of {host}"]
    assert {name: checks[name]["verdict"] for name in names} == dict.fromkeys(names, "ok")
    assert world.server(host)["requests"] > before["requests"]
    assert (world.account(host), world.server(host)["media"]) == (("Off", 0, 0, 0), before["media"])

    nobody = doctor(world, *as_account(world, tmp_path, "nobody"), env={"TEMPORAL_ADDRESS": ""})
    assert list(faults(nobody)) == ["Your rights"]
    assert "get hosts" in faults(nobody)["Your rights"]
    assert nobody["Workers, gateways, BMCs"]["verdict"] == "skipped"

    for name in ("temper-worker", "temper-watcher", "temper-gateway"):  # here they have no Role
        world.kubectl("create", "serviceaccount", name)
    world.lab.fault(host, "bad-password")
    world.lab.stop("gateway")
    broken = {"Gateway of default", f"BMC of {host}", "Temper's rights"}
    flags = ("--host", host, "--system-namespace", world.namespace)
    for _ in range(2):
        found = faults(until_faults(world, broken, *flags))
        assert "refused the login" in found[f"BMC of {host}"]
        assert "temper-gateway may not get hosts" in found["Temper's rights"]
    assert world.server(host)["failedLogins"] == 1


def test_the_doctor_names_a_temporal_namespace_that_forgets_soon_and_has_no_room_for_the_search_attributes(bare_world):
    namespace = ("--namespace", bare_world.namespace)
    bare_world.temporal_cli("operator", "namespace", "create", *namespace, "--retention=1h")
    others = [flag for number in range(4) for flag in (f"--name=Other{number}", "--type=Keyword")]

    def add_others():
        with contextlib.suppress(subprocess.CalledProcessError):  # a new namespace takes a moment
            return bare_world.temporal_cli("operator", "search-attribute", "create", *namespace, *others)

    async def check(client):
        client = await Client.connect(client.service_client.config.target_host, namespace=bare_world.namespace)
        assert not await search.register(client)
        return await check_temporal(client)

    eventually(add_others, every=1)
    attributes, _, retention = bare_world.temporal(check)
    assert (attributes.verdict, retention.verdict) == ("fault", "warning")
    assert "4 other Keywords. A SQL database allows 10" in attributes.message
    assert [check_version(version).verdict for version in ("1.30.6", "1.31.0", "")] == ["fault", "ok", "skipped"]


def test_the_doctor_names_a_refused_login_before_the_host_s_workflow_has_noted_it(world):
    host = world.add_host(real=True)  # so the worker has a session, which the new password ends
    world.until_converged()
    world.lab.stop("watcher", kill=True)
    world.lab.fault(host, "bad-password")

    def verdict():
        return faults(doctor(world, "--host", host))[f"BMC of {host}"]

    eventually(lambda: verdict() and world.server(host)["failedLogins"], every=1)
    assert "refused the login" in eventually(verdict, every=1)
    assert_one_line_error(world.ask("host", "check", host), "refused the login")
    assert world.server(host)["failedLogins"] == 1


def test_history_tells_who_asked_and_each_step_and_nothing_is_destroyed_unasked(world):
    host, machine = world.running_machine(real=True)
    for command in ("reprovision", "delete"):
        assert_one_line_error(world.ask("machine", command, machine), f"{host} will have its root disk erased", "--yes")
    metadata = world.get("MetalMachine", machine)["metadata"]
    assert "deletionTimestamp" not in metadata
    assert "temper.metal/request" not in metadata["annotations"]
    assert_one_line_error(world.ask("machine", "reboot", machine + "x"), f"Did you mean {machine}?")
    assert_one_line_error(world.ask("machine", "reboot", machine, "-n", "default"), f"mean -n {world.namespace}?")
    typed = {"COMP_WORDS": f"temper why -n {world.namespace} mm/", "COMP_CWORD": "4"}
    offered = in_process(env=world.lab.environment() | typed | {"_TEMPER_COMPLETE": "complete_bash"})
    assert offered.stdout.split() == [f"mm/{machine}"]

    assert world.ask("machine", "reboot", machine).returncode == 0
    world.until_done(machine, "Reboot")

    def finished(target, type_):
        """An operation may take several runs, if its worker is slow."""

        def listed():
            runs = json.loads(world.ask("history", target, "--limit", "50", "-o", "json").stdout or "{}")["runs"]
            runs = [run for run in runs if run["type"] == type_]
            return all("ended" in run for run in runs) and runs

        return eventually(listed, every=1)

    installs = finished(f"host/{host}", "Provision")
    assert {run["machine"] for run in installs} == {machine}
    steps = ["Booting the agent", "Awaiting the agent", "Writing the image", "Booting from disk", "Joining the cluster"]
    assert list(dict.fromkeys(it["step"] for run in installs for it in run["steps"] if it["step"] in steps)) == steps
    assert finished(machine, "Reboot")[0]["askedBy"] == "admin"

    for_a_person, waiting, of_server = manuals_queries()
    of_server = of_server.replace("default", world.namespace).replace("r1-u07", host)
    own = f"metalmachine/{world.namespace}/{machine}"
    expected = {f"host/{world.namespace}/{host}", f"{own}/provision", f"{own}/reboot"}
    eventually(lambda: found_by(world, of_server) >= expected, every=1)
    eventually(lambda: found_by(world, for_a_person) | found_by(world, waiting) == set(), every=1)

    remembered = world.ask("history", machine, env={"TEMPORAL_ADDRESS": ""}).stdout
    assert "only what the Records know" in remembered
    assert "Reboot: Successful. The machine is back.  By admin." in remembered

    assert "root disk erased" in world.ask("machine", "delete", machine, "--yes").stdout
    world.until_gone("MetalMachine", machine)
    assert finished(machine, "Deprovision")[0]["askedBy"] == "deleting the machine"


def test_a_support_bundle_has_none_of_the_secrets_planted_for_it(world, origin, tmp_path):
    host = world.add_host(real=True)
    world.add_class(
        image={"url": f"{origin}/PLANTED-path/disk.raw?sig=PLANTED-query", "checksum": "sha256:" + "0" * 64},
        metaData=[{"key": "licence", "value": "PLANTED-meta"}],
    )
    ansible = SSH | {"vars": {"db": {"passwords": ["PLANTED-var"]}}}
    members = {"db": {"machineClass": "lab", "ansible": {"vars": {"token": "PLANTED-member"}}}}
    objects = [
        service("motd", "echo PLANTED-playbook"),
        resource("NodeSet", "fleet", ansible=ansible, members=members),
        resource("NodeRollout", "first", nodeSets=["fleet"], extraVars={"key": "PLANTED-extra"}),
    ]
    world.kubectl("apply", "-f-", stdin=yaml.safe_dump_all(objects))  # which also copies them into an annotation
    world.patch("Host", host, {"metadata": {"annotations": {"example.com/console": "PLANTED-annotation"}}})
    world.until_warned("MachineClass", "lab", "ImageUnreachable")
    world.until("MetalMachine", "db", reason="ClassInvalid")
    eventually(lambda: world.get("Record", "rollout.first"))

    file = tmp_path / "bundle.tar.gz"

    def complete():
        """Temporal's list lags, and the class shows another reason while it tries the image again."""
        file.unlink(missing_ok=True)
        done = world.ask("support-bundle", file)
        assert done.returncode == 0, done.stderr
        with tarfile.open(file) as archive:
            files = {entry.name.partition("/")[2]: archive.extractfile(entry).read().decode() for entry in archive}
        assert all("ImageUnreachable" in files[f"{name}.yaml"] for name in ("status", "events"))
        assert "machineclass/" in files["histories.yaml"]
        return files

    files = eventually(complete, every=1)
    assert file.stat().st_mode & 0o777 == 0o600
    password = world.login(host)["password"]
    markers = ["PLANTED", password, base64.b64encode(password.encode()).decode()]
    assert [(name, marker) for name, text in files.items() for marker in markers if marker in text] == []

    assert f"{origin}/***/disk.raw?***" in files["objects/machineclasses.yaml"]
    assert yaml.safe_load(files["objects/nodesets.yaml"])[0]["spec"]["ansible"]["vars"] == {
        "db": {"passwords": ["***"]}
    }
    assert "extraVars" in files["objects/records.yaml"]
    assert "CRDs" in files["doctor.yaml"]
    assert_one_line_error(world.ask("support-bundle", file), "exists")
