"""A boot token serves one server and one operation, and a server's words stay text."""

from tests.lab.world import condition


def ask(world, method, path, token, **options):
    url, headers = f"https://{world.lab.folder.address('gateway')}{path}", {"Authorization": f"Bearer {token}"}
    return world.api.request(method, url, auth=lambda request: request, headers=headers, **options)


def test_a_token_opens_only_what_its_operation_needs_and_ends_with_it(world):
    host, machine = world.machine_awaiting_agent()
    token = world.boot_token(host)
    iso = f"/v1/boot/{token}/temper.iso"
    assert int(ask(world, "HEAD", iso, "").headers["Content-Length"]) == len(ask(world, "GET", iso, "").content) > 0
    assert ask(world, "GET", "/v1/agent/seed", token).status_code == 409  # no write has been ordered
    assert ask(world, "GET", "/v1/agent/seed", token[::-1]).status_code == 401
    assert ask(world, "POST", "/v1/images", token, json={}).status_code == 401
    assert ask(world, "POST", "/v1/first-boot", token, json={}).status_code == 401
    for body, status in [(b"{}", 400), (b"\xff", 400), (b"[" * 100_000, 400), (b" " * 300_000, 413)]:
        assert ask(world, "POST", "/v1/agent/report", token, data=body).status_code == status

    world.lab.fault(host, "no-boot", clear=True)
    world.until_running(machine)
    assert [ask(world, "GET", path, token).status_code for path in (iso, "/v1/agent/seed")] == [410, 410]


def test_an_agent_on_another_server_gets_no_order(world):
    host, _ = world.machine_awaiting_agent()
    token = world.boot_token(host)
    report = {"protocol": 1, "bootId": "b", "systemUuid": "\x1b[2Jother\n", "macs": [], "disks": []}
    assert ask(world, "POST", "/v1/agent/report", token, json=report).ok
    message = condition(world.until("Host", host, state="Held", reason="WrongServer"))["message"]
    assert "[2Jother" in message
    assert message.isprintable()
    assert "order" not in world.get("Record", f"host.{host}")["spec"]["operation"]
