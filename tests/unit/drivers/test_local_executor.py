"""Real ansible-playbook, over real SSH."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from temper.api.node_service import NodeServiceSpec
from temper.api.plays import MAX_HOST_MESSAGE, MAX_OUTPUT
from temper.api.problems import Polling, Reason, Transient
from temper.drivers.ansible import scan_host_keys
from temper.drivers.ansible.local import MEMORY, LocalExecutor
from temper.drivers.ansible.player import ssh
from temper.drivers.ansible.player.protocol import JUMPS
from temper.rules.fleet.builtin_services import BUILT_IN
from tests.plays import HANG, Waits, alive, play_of, playbook, running_fleet, states
from tests.support import ROOT, eventually

TEMPLATE = "{{ 6*7 }}"
WORKER = """
import asyncio, pathlib, sys
from temper.api.plays import Play
from temper.drivers.ansible.local import LocalExecutor
asyncio.run(LocalExecutor("test", 5, pathlib.Path(sys.argv[1])).run(Play.model_validate_json(sys.stdin.read()), None))
"""


@pytest.fixture
def fleet(tmp_path):
    with running_fleet(tmp_path) as fleet:
        yield fleet


@pytest.fixture
def memory():
    with tempfile.TemporaryDirectory(dir=MEMORY) as folder:
        yield Path(folder)
        assert list(Path(folder).glob("*/*")) == []


@pytest.fixture
def executor(memory):
    return LocalExecutor("test", 5, memory)


@pytest.fixture
def run(executor):
    return lambda *arguments, **fields: asyncio.run(executor.run(play_of(*arguments, **fields), Waits()))


def processes_of(memory):
    """The player, and all below it."""
    (key,) = memory.glob("*/*/keys/0")
    everyone = list(psutil.process_iter(["cmdline", "name"]))
    (player,) = (
        process for process in everyone if (process.info["cmdline"] or [])[-2:] == ["player", str(key.parents[1])]
    )
    found = [player, *player.children(True)]
    assert {"ssh", "ansible-playboo"} <= {process.info["name"][:15] for process in everyone if process in found}
    return found


def start_worker(memory, play):
    pipe = subprocess.PIPE
    worker = subprocess.Popen([sys.executable, "-c", WORKER, memory], stdin=pipe, cwd=ROOT, start_new_session=True)
    with worker.stdin:
        worker.stdin.write(play.model_dump_json().encode())
    return worker


def test_text_arrives_as_text_and_only_the_sets_own_variables_are_templates(fleet, run, monkeypatch):
    monkeypatch.setenv("WORKERS_OWN", "private")
    texts = [TEMPLATE, "10.0.0.1", "007", "1e3", "true", "null", "", "~", "=", "<<", "2026-01-02", "1:30", "[1]"]
    texts += ["#jinja2:variable_start_string:'<',variable_end_string:'>'\n<6*7>", "é\t\x1b\u2028😀 \n"]
    given = {f"v{number}": text for number, text in enumerate(texts)}
    given["nested"] = {TEMPLATE: [{"__ansible_unsafe": TEMPLATE}, *texts], "007": 7, "f": 1.5, "no": None, "on": True}
    own = {"own": {"sum": TEMPLATE, "quoted": "<{{ v0 }}>", "zeros": "007"}, "ansible_ssh_port": 1}
    seen = f"{{{{ [{', '.join(given)}, own, lookup('env', 'WORKERS_OWN')] | to_json }}}}"
    tasks = playbook(
        {"copy": {"content": seen, "dest": "~/seen"}},
        {"copy": {"src": "{{ temper_files }}/site/raw.bin", "dest": "~/copied"}},
        {"copy": {"content": "{{ lookup('file', temper_files ~ '/site/t') }}", "dest": "~/looked-up"}},
    )
    files = {"site/raw.bin": TEMPLATE.encode() + bytes(range(256)), "site/t": TEMPLATE.encode()}
    result = run([fleet.host(0, variables=given | own, templated={"own"})], tasks, files=files)
    assert (result.error, states(result), result.hosts["web-0"].changed) == (None, {"web-0": "Ok"}, 3), result.output
    templated = {"sum": 42, "quoted": f"<{TEMPLATE}>", "zeros": "007"}
    assert json.loads((fleet.homes[0] / "seen").read_text()) == [*given.values(), templated, ""]
    assert (fleet.homes[0] / "copied").read_bytes() == files["site/raw.bin"]
    assert (fleet.homes[0] / "looked-up").read_text() == TEMPLATE


def test_values_that_only_look_alike_stay_each_hosts_own(fleet, run):
    hosts = [
        fleet.host(0, variables={"same": "x", "one": 1, "sum": TEMPLATE, "rare": "here"}, templated={"sum"}),
        fleet.host(1, variables={"same": "x", "one": True, "sum": TEMPLATE}),
    ]
    result = run(hosts, playbook({"fail": {"msg": "{{ same }} {{ one }} {{ sum }} {{ rare | default('-') }}"}}))
    assert [host.message for host in result.hosts.values()] == ["x 1 42 here", f"x True {TEMPLATE} -"]


def test_each_host_has_its_own_outcome(fleet, run):
    fleet.servers[2].faults.add("ssh-down")
    vouching = fleet.host(1).host_keys[0].strip() + "\nimpostor " + fleet.host(0).host_keys[0]
    hosts = [
        fleet.host(0, name="web"),  # as its group is
        fleet.host(1, host_keys=[vouching]),
        fleet.host(2),
        fleet.host(0, name="impostor", host_keys=fleet.host(1).host_keys),
        fleet.host(0, name="unpinned", host_keys=[]),
        fleet.host(0, name="left-out", groups=[]),
        fleet.host(1, name="not-asked"),
    ]
    tasks = playbook(
        {"raw": "exit 1", "ignore_errors": True},
        {"block": [{"fail": {}}], "rescue": [{"debug": {}}]},
        {"name": "Check", "shell": "echo no good >&2; exit 3", "when": "inventory_hostname == 'web-1'"},
        {"raw": "echo {{ inventory_hostname }} >> done"},
        hosts="all:!left-out",
    )
    result = run(hosts, tasks, limit=[host.name for host in hosts[:-1]])
    unreachable = dict.fromkeys(("web-2", "impostor", "unpinned"), "Unreachable")
    assert states(result) == {"web": "Ok", "web-1": "Failed", "left-out": "Ok"} | unreachable, result.output
    assert (result.error, result.hosts["web-1"].task) == (None, "Check")
    assert "no good" in result.hosts["web-1"].message
    assert "Host key verification failed" in result.hosts["impostor"].message
    assert [(home / "done").read_text() for home in fleet.homes if (home / "done").exists()] == ["web\n"]


FAILS = {"name": "Break", "fail": {"msg": "broken"}, "when": "inventory_hostname == 'web-0'"}


@pytest.mark.parametrize(
    "tasks",
    [
        playbook(FAILS, {"debug": {}}, any_errors_fatal=True),
        playbook(FAILS, serial=1),
        playbook(FAILS, hosts="web-0") + playbook({"debug": {}}),
    ],
    ids=["fatal", "serial", "earlier-play"],
)
def test_a_host_that_the_playbook_gave_up_on_is_not_ok(fleet, run, tasks):
    result = run([fleet.host(0), fleet.host(1)], tasks)
    assert (result.error, states(result)) == (None, {"web-0": "Failed", "web-1": "NotReached"})


@pytest.mark.parametrize(
    ("service", "words"),
    [
        ("- hosts: [", "YAML"),
        (playbook({"no_such_module": {}}), "no_such_module"),
        (NodeServiceSpec(role="no_such_role"), "no_such_role"),
        (playbook({"fail": {"msg": "broken"}}, hosts="localhost") + playbook(), "failed on localhost: broken"),
    ],
    ids=["yaml", "module", "role", "localhost"],
)
def test_what_fails_the_whole_run_is_named(fleet, run, service, words):
    result = run([fleet.host(0)], service)
    assert words in result.error
    assert states(result) == {"web-0": "NotReached"}


def test_installed_playbooks_and_roles_run_with_tags_and_in_check_mode(fleet, run, tmp_path, monkeypatch):
    collection = tmp_path / "ansible_collections/my/site"
    (collection / "roles/motd/tasks").mkdir(parents=True)
    (collection / "playbooks").mkdir()
    tasks = [{"copy": {"content": f"{n}-text\n", "dest": f"~/{n}"}, "tags": ["t", n][n == "c" :]} for n in "abc"]
    (collection / "roles/motd/tasks/main.yml").write_text(json.dumps(tasks))
    (collection / "playbooks/main.yml").write_text(playbook(roles=["motd"]))
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(tmp_path))

    result = run([fleet.host(0)], NodeServiceSpec(playbook="my.site.main"), tags=["c"], check=True)
    assert (states(result), result.hosts["web-0"].changed) == ({"web-0": "Ok"}, 1), result.output
    assert "+c-text" in result.output
    assert states(run([fleet.host(0)], NodeServiceSpec(role="my.site.motd"), tags=["t"], skip_tags=["b"]))
    assert [file.name for file in fleet.homes[0].glob("?")] == ["a"]


def test_no_secret_is_in_the_result_and_it_is_bounded(fleet, run):
    password, long = 'hunter2 "quoted" é\\', "longsecret" * 30
    variables = {"password": password, "escaped": "hunter2\x1b", "long": long, "broken": "{{ nowhere }}"}
    tasks = playbook(
        {"debug": {"msg": "{{ 'filler ' * 50000 }}"}},
        {"debug": {"msg": "{{ [password, password | b64encode, password | quote, [password] | string] }}"}},
        {"debug": {"msg": "{{ [password | to_json, password | to_json(ensure_ascii=false)] }}"}},
        {"debug": {"msg": "{{ [password | urlencode, {'in': password} | urlencode] }}"}},
        {"debug": {"msg": "{{ lookup('file', ansible_ssh_private_key_file).splitlines() }}"}},
        {"copy": {"src": "{{ temper_files }}/tls/key", "dest": "~/key"}},
        {"debug": {"msg": "{{ broken }}"}, "ignore_errors": True},
        {"name": "Use {{ password }}", "fail": {"msg": "{{ 'x' * 990 }}{{ password }}"}},
    )
    service = NodeServiceSpec(playbook_contents=tasks, files=[{"secretRef": {"name": "tls"}}])
    host = fleet.host(0, variables=variables, templated={"broken"})
    result = run(
        [host], service, files={"tls/key": b"line-one\nline-two\n"}, secrets=[*variables.values()][:3], check=True
    )
    everything = result.model_dump_json()
    for secret in ("hunter2", "aHVudGVy", "longsecret", "line-one", host.private_key.splitlines()[2]):
        assert secret not in everything
    assert "nowhere" in result.output
    assert "+***" in result.output
    assert "PLAY RECAP" in result.output
    assert MAX_OUTPUT - 4 < len(result.output.encode()) <= MAX_OUTPUT
    assert (result.hosts["web-0"].task, len(result.hosts["web-0"].message)) == ("Use ***", MAX_HOST_MESSAGE - 7)


def test_the_ssh_wrapper_runs_on_a_python_that_was_built_without_memfd_create(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    (tmp_path / JUMPS).touch()
    wrapper = ssh.environment(tmp_path)["ANSIBLE_SSH_EXECUTABLE"]
    assert "OpenSSH" in subprocess.run([wrapper, "-V", "-O"], capture_output=True, text=True).stderr


def test_the_timeout_ends_the_play(fleet, run):
    result = run([fleet.host(0)], NodeServiceSpec(playbook_contents=playbook(HANG), timeout="1s"))
    assert "timeout of 1 s" in result.error
    assert states(result) != {"web-0": "Ok"}


def test_cancelling_ends_every_process_and_the_task(fleet, executor, memory):
    async def cancel():
        stubborn = HANG | {"shell": "trap '' TERM; " + HANG["shell"]}
        running = asyncio.create_task(executor.run(play_of([fleet.host(0)], playbook(stubborn)), Waits()))
        task = await asyncio.to_thread(fleet.started)
        processes = processes_of(memory)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert not any(map(alive, processes))
        return task

    task = asyncio.run(cancel())
    eventually(lambda: not alive(task))


def test_another_worker_can_stop_it(fleet, executor, memory):
    async def stop():
        play = play_of([fleet.host(0), fleet.host(1)], playbook(HANG | {"when": "inventory_hostname == 'web-0'"}))
        running = asyncio.create_task(executor.run(play, Waits()))
        task = await asyncio.to_thread(fleet.started)
        processes = processes_of(memory)
        for _ in range(2):
            await LocalExecutor("test", 5, memory).stop(play.namespace, play.id)
            assert not any(map(alive, processes[1:]))
        return task, await running

    task, result = asyncio.run(stop())
    assert (result.error, result.hosts["web-0"].task) == ("The play was stopped.", "Hang")
    assert states(result) == {"web-0": "Failed", "web-1": "NotReached"}
    eventually(lambda: not alive(task))


def test_a_retry_waits_for_the_earlier_attempt_which_dies_with_its_worker(fleet, executor, memory):
    play, waits = play_of([fleet.host(0)], playbook(HANG)), Waits()

    async def retry(worker):
        first = [await asyncio.to_thread(fleet.started), *processes_of(memory)]
        running = asyncio.create_task(executor.run(play, waits))
        await asyncio.to_thread(eventually, lambda: waits)
        assert all(map(alive, first[:2]))
        os.killpg(worker.pid, signal.SIGKILL)
        await asyncio.to_thread(fleet.started, times=2)
        assert not any(map(alive, first))
        (fleet.homes[0] / "go").touch()
        return await running

    with start_worker(memory, play) as worker:
        try:
            assert states(asyncio.run(retry(worker))) == {"web-0": "Ok"}
        finally:
            worker.kill()
    assert [wait.reason for wait in waits if wait.reason != Reason.IN_PROGRESS] == [Reason.PLAY_ENDING]
    assert not (fleet.homes[0] / "overlap").exists()


@pytest.mark.parametrize("player_too", [False, True])
def test_a_killed_worker_leaves_nothing(fleet, run, memory, player_too):
    with start_worker(memory, play_of([fleet.host(0)], playbook(HANG))) as worker:
        try:
            task, processes = fleet.started(), processes_of(memory)
            if player_too:
                worker.send_signal(signal.SIGSTOP)
                processes[0].kill()
        finally:
            worker.kill()
    if player_too:  # then whichever play comes next clears up
        run([fleet.host(1)], playbook())
    eventually(lambda: not any(map(alive, [task, *processes])), patience=30)  # less than ssh's master would linger
    assert list(memory.glob("*/*")) == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_player_that_is_killed_is_no_verdict_on_the_play(fleet, executor, memory, number):
    async def kill():
        running = asyncio.create_task(executor.run(play_of([fleet.host(0)], playbook(HANG)), Waits()))
        await asyncio.to_thread(fleet.started)
        processes = processes_of(memory)
        processes[0].send_signal(number)
        with pytest.raises(Transient, match="no result"):
            await running
        assert not any(map(alive, processes))

    asyncio.run(kill())


def test_a_folder_that_others_can_read_is_refused(fleet, run, memory):
    (memory / f"temper-{os.getuid()}").mkdir()
    (memory / f"temper-{os.getuid()}").chmod(0o755)
    with pytest.raises(Polling, match="not the worker's alone"):
        run([fleet.host(0)], playbook())


def test_host_keys_are_scanned(fleet):
    host = fleet.host(0)
    assert asyncio.run(scan_host_keys(host.address, host.port)) == [host.host_keys[0].strip()]
    fleet.servers[0].faults.add("ssh-down")
    with pytest.raises(Polling, match="No SSH server answers"):
        asyncio.run(scan_host_keys(host.address, host.port))


def test_wait_for_ssh_calls_a_silent_machine_unreachable(fleet, run):
    fleet.servers[1].faults.add("ssh-down")
    hosts = [fleet.host(0), fleet.host(1, variables={"wait_for_ssh_seconds": 1})]
    assert states(run(hosts, BUILT_IN["wait-for-ssh"])) == {"web-0": "Ok", "web-1": "Unreachable"}


def test_known_hosts_lists_the_whole_inventory(fleet, run):
    file = fleet.homes[0] / "known"
    names = {"canonical_hostname": "web-1.example.com", "temper_networks": ["storage"], "storage_ip": "127.2.0.1"}
    hosts = [
        fleet.host(0, variables={"known_hosts_path": str(file), "known_hosts_become": False}),
        fleet.host(1, port=22, variables=names),
    ]
    result = run(hosts, BUILT_IN["known-hosts"], limit=["web-0"])
    assert states(result) == {"web-0": "Ok"}, result.output
    port, (first, second) = hosts[0].port, (host.host_keys[0].strip() for host in hosts)
    assert file.read_text().splitlines()[1:-1] == [
        f"[web-0]:{port},[127.1.0.1]:{port} {first}",
        f"web-1,web-1.example.com,127.1.0.2,127.2.0.1 {second}",
    ]


def test_check_network_names_an_address_that_is_missing(fleet, run):
    hosts = [
        fleet.host(number, variables={"temper_networks": ["a"], "a_ip": address, "a_gateway_ip": None})
        for number, address in enumerate(["127.1.0.1", "198.51.100.7"])
    ]
    result = run(hosts, BUILT_IN["check-network"])
    assert states(result) == {"web-0": "Ok", "web-1": "Failed"}, result.output
    assert "No interface has the address 198.51.100.7" in result.hosts["web-1"].message


def test_update_os_is_a_valid_playbook(tmp_path):
    (tmp_path / "update.yml").write_text(BUILT_IN["update-os"].playbook_contents)
    command = [Path(sys.executable).with_name("ansible-playbook"), "--syntax-check", tmp_path / "update.yml"]
    environment = {"HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
