"""A boot token serves one operation. tests/steps/workers/test_gateway.py has the gateway's other cases."""

import pytest

from benchmarks.rig import api_requests


def ask(world, method, path, token, headers=None, **options):
    url, headers = (
        f"https://{world.lab.folder.address('gateway')}{path}",
        {"Authorization": f"Bearer {token}", **(headers or {})},
    )
    return world.api.request(method, url, auth=lambda request: request, headers=headers, **options)


@pytest.mark.core
def test_a_token_opens_only_what_its_operation_needs_and_ends_with_it(world):
    world.add_class()
    host = world.new_server()
    world.apply(world.manifest("Host", host) | {"metadata": {"name": "long-" * 47 + "name"}})
    world.lab.fault(host, "no-boot")
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="AwaitingAgent")
    token = world.boot_token(host)
    iso = f"/v1/boot/{token}/temper.iso"
    assert len(iso) == 84
    assert int(ask(world, "HEAD", iso, "").headers["Content-Length"]) == len(ask(world, "GET", iso, "").content) > 0
    assert ask(world, "GET", "/v1/agent/seed", token).status_code == 409  # no write has been ordered
    assert ask(world, "GET", "/v1/agent/seed", token[::-1]).status_code == 401
    assert ask(world, "POST", "/v1/images", token, json={}).status_code == 401
    assert ask(world, "POST", "/v1/first-boot", token, json={}).status_code == 401
    for body, status in [(b"{}", 400), (b"\xff", 400), (b"[" * 100_000, 400), (b" " * 300_000, 413)]:
        assert ask(world, "POST", "/v1/agent/report", token, data=body).status_code == status

    before = api_requests(world.lab.folder, ["gateway"])
    assert {ask(world, "GET", iso, "", {"Range": f"bytes={at}-{at}"}).status_code for at in range(200)} == {206}
    assert (api_requests(world.lab.folder, ["gateway"]) - before).total() < 5, "a request to Kubernetes for each range"

    world.lab.fault(host, "no-boot", clear=True)
    world.until_running(machine)
    assert answers(world, token) == {410}


def answers(world, token):
    """The status codes that the gateway gives to every call that a boot token can make."""
    calls = [("GET", f"/v1/boot/{token}/temper.iso"), ("PUT", "/v1/agent/log")]
    calls += [("GET", f"/v1/agent/{name}") for name in ("order", "image", "seed")]
    calls += [("POST", f"/v1/agent/{name}") for name in ("report", "result")]
    return {ask(world, method, path, token).status_code for method, path in calls}
