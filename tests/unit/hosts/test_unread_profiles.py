"""A refusal to list the profiles changes no root disk, and stops no install that no profile could steer."""

import asyncio
from types import SimpleNamespace

import pytest

from activities.hosts import orders
from temper.api.problems import Blocked
from temper.clients.kubernetes import Kube, KubeError
from temper.state.operation import Operation
from tests.unit.builders import CLAIM, MACHINE, class_spec, disk, facts, host, install, machine, report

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


@pytest.mark.parametrize("disks", [TWO, [disk("Unknown")]])
def test_the_classs_rule_does_not_stand_in_for_a_profile_that_may_exist(written, disks):
    assert written(disks).startswith("Poll: Temper may not list the HostProfiles")


@pytest.mark.parametrize("status", [403, 404])
def test_without_the_crd_there_is_no_profile(written, status):
    assert written(TWO, status, served=["hosts"]) == "A"


def test_without_the_right_an_install_goes_on_where_there_is_no_choice(written):
    assert written(TWO, serial="B") == "B"
    assert written([TWO[0], disk(serial="stick", attachment="USB")]) == "A"
