"""A refusal to list the profiles makes an install wait, unless the cluster cannot have any."""

import asyncio
from types import SimpleNamespace

import pytest

from activities.hosts import orders, surveys
from temper.api.problems import Blocked, Polling
from temper.clients.kubernetes import Kube, KubeError
from temper.rules.hosts.profiles import require_expected
from temper.state.operation import Operation
from tests.unit.builders import CLAIM, MACHINE, class_spec, disk, facts, host, install, machine, profile, report

TWO = [disk(serial="A", size=2**38), disk(serial="B")]
IMAGE = {"url": "u", "digest": "d", "size": 1, "content": "c"}


class Refusing(Kube):
    def __init__(self, status, served):
        self.status, self.served = status, served

    async def request(self, method, path, *_, **__):
        if path.endswith("/hostprofiles"):
            raise KubeError("refused", self.status)
        return {"resources": [{"name": name} for name in self.served]}


@pytest.fixture
def written(monkeypatch):
    async def nothing(*_):
        pass

    monkeypatch.setattr(orders, "require_secrets", nothing)
    monkeypatch.setattr(orders, "name_reported_nics", nothing)

    def run(disks, status=403, served=("hosts", "hostprofiles"), **hints):
        async def update(change):
            change(known, known.operation)

        operation = Operation(type="Provision", id="o", agent=report(*disks))
        known = facts(claim=CLAIM, install=install(image=IMAGE), operation=operation)
        server = SimpleNamespace(
            scope=SimpleNamespace(kube=Refusing(status, served)),
            job=SimpleNamespace(namespace="default"),
            host=host(rootDisk=hints),
            host_with_nics=host(),
            machine=machine(),
            machine_record=SimpleNamespace(spec=MACHINE),
            class_snapshot=class_spec(rootDisk={"pick": "Smallest"}),
            facts=known,
            install=known.install,
            operation=known.operation,
            update=update,
        )
        try:
            asyncio.run(orders._order_write(server))
        except Blocked as stop:
            return f"{stop.stop}: {stop}"
        return known.install.disk

    return run


@pytest.mark.parametrize(("disks", "hints"), [(TWO, {}), (TWO, {"serial": "B"}), ([disk()], {})])
def test_nothing_is_written_while_a_profile_may_exist_even_with_no_choice_of_disk(written, disks, hints):
    assert written(disks, **hints).startswith("Poll: The HostProfiles may not be listed")


@pytest.mark.parametrize("status", [403, 404])
def test_without_the_crd_there_is_no_profile(written, status):
    assert written(TWO, status, served=["hosts"]) == "A"


def test_nor_does_an_install_pass_over_the_settings_and_firmware():
    with pytest.raises(Polling, match="may not be listed"):
        asyncio.run(surveys.read_profile(SimpleNamespace(kube=Refusing(403, ["hostprofiles"])), host()))


def test_nor_is_a_first_install_spared_what_is_expected_because_a_second_profile_has_come():
    both = [profile("a", expect={"cpus": 4096}), profile("b")]
    with pytest.raises(Blocked, match="The profiles a and b select"):
        require_expected(host(), facts().hardware, both)
