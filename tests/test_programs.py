"""The four programs, run as their users run them."""

import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
import requests
from rich.console import Console

from temper.lab import tools
from tests.support import ROOT, assert_one_line_error, eventually, run


def processes_of(folder):
    return [
        process.info["cmdline"]
        for process in psutil.process_iter(["cmdline"])
        if str(folder) in str(process.info["cmdline"])
    ]


def test_the_demo_ends_with_three_running_machines_and_keeps_its_lab_if_asked(tmp_path):
    tools.fetch(Console())
    env = {"TEMPER_LAB_DIR": str(tmp_path / "a lab"), "TEMPER_CACHE_DIR": str(tools.cache_folder())}
    env |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    try:
        done = run("temper", "demo", "--keep", env=env)
        assert done.returncode == 0, done.stdout + done.stderr
        assert len(re.findall(r"^web-\d +Running +lab-\d +\S+ +Ready +2 +1 *$", done.stdout, re.MULTILINE)) == 3
        assert all(text in done.stdout for text in ("SIGKILL", "Temporal UI: http://127.0.0.1:", "lab down"))
        assert run("temper", "lab", "servers", env=env).stdout.count(" On ") == 3
        with requests.Session() as visitor:
            visitor.trust_env = False
            overview = visitor.get(re.search(r"Temper's page: (\S+)", done.stdout)[1])
            assert visitor.get(f"{overview.url}racks").text.count("● Running") == 3
    finally:
        assert run("temper", "lab", "down", env=env).returncode == 0
    assert processes_of(tmp_path) == []


def test_the_demo_cleans_up_on_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("TEMPER_LAB_DIR", raising=False)
    with subprocess.Popen(
        [Path(sys.executable).with_name("temper"), "demo"], stderr=subprocess.PIPE, text=True
    ) as demo:
        eventually(lambda: len(processes_of(tmp_path)) >= 5)
        demo.send_signal(signal.SIGINT)
        assert "Traceback" not in demo.stderr.read()
    assert demo.returncode == 130
    assert (processes_of(tmp_path), list(tmp_path.iterdir())) == ([], [])


def test_the_demo_cleans_up_when_nobody_reads_it_any_more(tmp_path, monkeypatch):
    tools.fetch(Console())
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("TEMPER_LAB_DIR", raising=False)
    with subprocess.Popen([Path(sys.executable).with_name("temper"), "demo"], stdout=subprocess.PIPE) as demo:
        demo.stdout.readline()
        demo.stdout.close()
    assert demo.returncode != 0
    assert processes_of(tmp_path) == []


def test_the_wheel_carries_what_the_lab_applies(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.iterdir()
    wanted = {"temper/deploy/rbac.yaml", "temper/deploy/crds/hosts.yaml", "workflows/machines/provision.py"}
    wanted |= {"temper/ramdisk/root/init", "temper/ramdisk/root/etc/temper/dhcp"}
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())


def test_version():
    assert re.fullmatch(r"temper \d+\.\d+\.\d+\n", run("temper", "--version").stdout)


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("temper lab servers", "temper lab up"),
        ("temper lab stop rack", "gateway"),
        ("temper lab up --servers 0", "--servers"),
        ("temper ramdisk build --output {long}/temper.iso", "--output"),
        ("temper hots", "host"),
        ("temper host take-over a", "KUBECONFIG"),
        ("temper-watcher", "KUBECONFIG"),
        ("temper-watcher --temporal-address nowhere", "HOST:PORT"),
        ("temper-watcher --colour", "--colour"),
        ("temper-worker", "--gateway-url (TEMPER_GATEWAY_URL): is required"),
        ("temper-worker --gateway-url http://localhost --signing-key-file {short}", "https://"),
        ("temper-worker --gateway-url https://localhost --signing-key-file {short}", "32 random bytes"),
        (
            "temper-gateway --gateway-url https://localhost --signing-key-file {long} --tls-cert-file {long} "
            "--tls-key-file {long} --boot-iso {long} --cache-dir {long}",
            "--tls-cert-file",
        ),
    ],
)
def test_bad_input_gets_one_line(tmp_path, command, says):
    (tmp_path / "short").write_text("x")
    (tmp_path / "long").write_text("x" * 64)
    env = {"TEMPER_LAB_DIR": str(tmp_path / "lab"), "KUBECONFIG": str(tmp_path / "none")}
    assert_one_line_error(run(*command.format(short=tmp_path / "short", long=tmp_path / "long").split(), env=env), says)


@pytest.mark.parametrize("command", ["ramdisk build --output {tmp}/temper.iso", "lab up --vm"])
def test_a_missing_tool_is_named_with_its_package(tmp_path, command):
    tools.fetch(Console())
    env = {"PATH": str(tmp_path), "TEMPER_LAB_DIR": str(tmp_path / "lab")}
    assert_one_line_error(run("temper", *command.format(tmp=tmp_path).split(), env=env), "apt-get install", "xorriso")


def test_a_lab_overwrites_nothing_that_is_not_a_lab_s(tmp_path):
    (tmp_path / "hosts.yaml").write_text("my real servers")
    assert_one_line_error(run("temper", "lab", "up", env={"TEMPER_LAB_DIR": str(tmp_path)}), "hosts.yaml")
    assert (tmp_path / "hosts.yaml").read_text() == "my real servers"
