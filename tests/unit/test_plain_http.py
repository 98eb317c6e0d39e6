"""No login crosses a network unencrypted unless its owner has said that it may."""

import asyncio
import base64

import pytest
import yaml

from temper.api.core import Secret
from temper.api.machine_class import Image
from temper.api.node_service import GitSource
from temper.api.problems import UserError, Waiting
from temper.clients.image_login import read_login
from temper.clients.kubeconfig import connect_with
from temper.clients.kubernetes import Kube
from temper.commands import bmc_check
from temper.drivers.bmc.credentials import read_credentials
from temper.drivers.git.login import login_in
from temper.importers import netbox_api
from tests.support import assert_one_line_error, in_process
from tests.unit.builders import host

ALLOWED = {"temper.metal/allow-plain-http": "true"}
LOGIN = {"credentialsSecret": {"name": "s"}}


class Holding:
    def __init__(self, annotations=None, data=("username", "password")):
        metadata = {"name": "s", "namespace": "default", "annotations": annotations or {}}
        self.secret = Secret(metadata=metadata, data=dict.fromkeys(data, base64.b64encode(b"pw").decode()))

    async def get(self, *_):
        return self.secret


def of_a_bmc(kube, origin):
    return asyncio.run(read_credentials(kube, host(bmc={"address": origin, **LOGIN}))).access.password


def of_an_image(kube, origin):
    return asyncio.run(read_login(kube, "default", Image(url=f"{origin}/a", checksum=f"{origin}/SUMS", **LOGIN)))


def of_a_repository(kube, origin):
    return login_in(kube.secret, GitSource(url=f"{origin}/site.git", **LOGIN)).password


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("login", [of_a_bmc, of_an_image, of_a_repository])
def test_a_secret_is_for_https_or_loopback_unless_it_says_otherwise(login, monkeypatch):
    for origin in ("https://192.0.2.7", "http://127.0.0.1:8000", "http://[::1]", "http://localhost"):
        assert login(Holding(), origin)
    assert login(Holding(ALLOWED), "http://192.0.2.7")
    for origin in ("http://192.0.2.7", "http://127.0.0.1.example.com", "http://localhost.example.com"):
        with pytest.raises(Waiting, match=r"unencrypted.*annotate secret s -n default temper.metal/allow-plain-http"):
            login(Holding(), origin)
    with pytest.raises(Waiting, match="unencrypted"):
        login(Holding(dict.fromkeys(ALLOWED, "false")), "http://192.0.2.7")
    for variable in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(variable, "http://proxy.example.com:3128")
        with pytest.raises(Waiting, match="unencrypted"):
            login(Holding(), "http://127.0.0.1:8000")
        monkeypatch.delenv(variable)


def kubeconfig(**user):
    return yaml.safe_dump(
        {
            "clusters": [{"name": "c", "cluster": {"server": "http://192.0.2.7:8001"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "users": [{"name": "c", "user": user}],
            "current-context": "c",
        }
    )


def test_a_kubeconfig_may_name_plain_http_only_without_a_token(tmp_path):
    async def test():
        file.write_text(kubeconfig())
        async with connect_with(file.read_bytes()), await Kube.connect(file):
            file.write_text(kubeconfig(token="t"))
        with pytest.raises(ValueError, match="unencrypted"):
            connect_with(file.read_bytes())
        with pytest.raises(UserError, match="unencrypted"):
            await Kube.connect(file)

    file = tmp_path / "kubeconfig"
    asyncio.run(test())


@pytest.mark.parametrize("command", ["import netbox", "host check --username u --password-file {}"])
def test_a_command_sends_its_login_by_plain_http_only_when_told_to(command, monkeypatch, tmp_path):
    def connect(*_):
        raise UserError("It would connect now.")

    def run(*flags, token="t"):
        return in_process(*command.format(file).split(), "http://192.0.2.7", *flags, env={"NETBOX_TOKEN": token})

    (file := tmp_path / "password").write_text("pw")
    monkeypatch.setattr(netbox_api.NetBox, "_get", connect)
    monkeypatch.setattr(bmc_check, "check", connect)
    assert_one_line_error(run(), "unencrypted", "https://", "--allow-plain-http")
    assert_one_line_error(run("--allow-plain-http"), "would connect")
    if "netbox" in command:
        assert_one_line_error(run(token=""), "would connect")
