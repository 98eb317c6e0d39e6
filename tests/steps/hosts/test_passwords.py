"""The passwords that Temper does not rotate, and what its workers may write."""

import pytest

from temper.api.core import Secret
from temper.clients.kubernetes import Kube, KubeError
from tests.lab.hosts.scenes import rotate, values
from tests.lab.world import resource, secret, with_kube


def test_what_others_use_or_own_is_refused_and_workers_may_write_only_passwords(world):
    host = world.add_host()
    name, bmc = f"{host}-bmc", world.manifest("Host", host)["spec"]["bmc"]

    def as_worker(changes):
        async def patch(_):
            async with await Kube.connect(world.lab.folder / "pki/worker.kubeconfig") as kube:
                await kube.patch(await kube.get(Secret, world.namespace, name), changes, if_unchanged=False)

        with_kube(world.lab, patch)

    with pytest.raises(KubeError, match="may write only"):
        as_worker({"data": {"password": "eA=="}})

    world.patch("Secret", name, {"metadata": {"annotations": {"meta.helm.sh/release-name": "rack"}}})
    assert f"Refused. Secret {name} belongs to Helm" in rotate(world, host).stdout
    world.patch("Secret", name, {"metadata": {"annotations": None}})

    world.apply(resource("Host", "sibling", bmc=bmc))
    assert f"shares Secret {name} with Host sibling" in rotate(world, host).stdout
    world.apply(secret("copy", **world.login(host)))
    world.apply(resource("Host", "sibling", bmc=bmc | {"credentialsSecret": {"name": "copy"}}))
    world.until("Host", "sibling", observedGeneration=2, reason="DuplicateServer")
    assert "shares its BMC and its account with Host sibling" in rotate(world, host).stdout
    assert (values(world, host), world.server(host)["passwordChanges"]) == (world.login(host), 0)

    as_worker({"data": {"previous-password": "eA=="}})
    for data in ({"username": "eA=="}, {"other": "eA=="}, {"password": None}):
        with pytest.raises(KubeError, match="may write only"):
            as_worker({"data": data})
    for changes in ({"immutable": True}, {"metadata": {"labels": {"a": "b"}}}):
        with pytest.raises(KubeError, match="may write only"):
            as_worker(changes)
