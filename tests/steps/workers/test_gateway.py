"""What the gateway serves to a boot token and what it refuses, and that a server's words stay text."""

import json
from dataclasses import replace
from uuid import uuid4

from temper.clients.tokens import Grant, Purpose, Signer
from temper.lab.rack.system import read_file
from temper.ramdisk.slot import SLOT_PATH
from tests.lab.workers.test_gateway import answers, ask
from tests.lab.world import condition, resource, secret
from tests.support import eventually


def test_a_token_that_is_forged_or_another_server_s_or_an_earlier_operation_s_gets_no_user_data(world, new_world):
    world.apply(secret("data", value="#cloud-config\npassword: MARKER\n"))
    world.add_class(userDataSecret={"name": "data"})
    host, other = world.add_hosts(2)
    world.lab.fault(host, "disk-hangs")
    world.lab.fault(other, "no-boot")
    machine, waiting = (world.add_machine(name, host=name) for name in (host, other))
    world.until_writing(host)
    world.until("MetalMachine", waiting, reason="AwaitingAgent")
    token, others = world.boot_token(host), world.boot_token(other)
    assert b"MARKER" in ask(world, "GET", "/v1/agent/seed", token).content

    signer = Signer((world.lab.folder / "pki/signing.key").read_bytes().strip())
    facts = world.get("Record", f"host.{host}")["spec"]
    grant = Grant(Purpose.AGENT, world.namespace, host, facts["operation"]["id"])
    assert b"MARKER" in ask(world, "GET", "/v1/agent/seed", signer.sign(grant)).content  # as 0.1.0 gave them to BMCs
    assert answers(world, Signer(b"another key").sign(grant)) == {401}
    assert answers(world, signer.sign(replace(grant, purpose=Purpose.FIRST_BOOT))) == {401}
    for change in ({"host": other}, {"namespace": new_world().namespace}, {"subject": "earlier"}):
        assert answers(world, signer.sign(replace(grant, **change))) == {410}
        assert answers(world, signer.sign(replace(grant, **change).shortened())) == {410}
    assert ask(world, "GET", "/v1/agent/seed", others).status_code == 409
    result = {"order": facts["operation"]["order"]["id"]}
    assert ask(world, "POST", "/v1/agent/result", others, json=result).status_code == 409

    world.lab.fault(host, "no-boot")
    world.lab.fault(host, "disk-hangs", clear=True)
    world.until("MetalMachine", machine, reason="AwaitingFirstBoot")
    assert ask(world, "GET", "/v1/agent/seed", token).status_code == 409  # the operation goes on, the write is over
    first_boot = signer.sign(Grant(Purpose.FIRST_BOOT, world.namespace, host, facts["install"]["id"]))
    call = {"bootId": "b", "systemUuid": str(uuid4()), "addresses": [], "sshHostKeys": []}
    assert ask(world, "POST", "/v1/first-boot", first_boot, json=call).status_code == 403


def test_each_boot_s_iso_has_the_machine_s_network_and_is_served_in_ranges(world):
    world.apply(resource("Subnet", "main", network="net", cidr="198.51.100.0/24", vlan=7))
    host, machine = world.machine_awaiting_agent(networks=[{"network": "net"}])

    def iso(method="GET", **headers):
        return ask(world, method, f"/v1/boot/{world.boot_token(host)}/temper.iso", "", headers)

    def addresses(content):
        return json.loads(read_file(content, iso_path=SLOT_PATH))["network"]["vlans"]["boot.7"]["addresses"]

    whole = iso().content
    size = len(whole)
    assert addresses(whole) == ["198.51.100.1/24"]
    world.lab.stop("gateway", kill=True)
    world.lab.start("gateway")
    assert b"".join(iso(Range=f"bytes={at}-{at + 9999}").content for at in range(0, size, 10_000)) == whole
    for method, asked, status, content_range, length, body in [
        ("HEAD", {}, 200, None, size, b""),
        ("HEAD", {"Range": "bytes=0-9"}, 206, f"bytes 0-9/{size}", 10, b""),
        ("GET", {"Range": "bytes=0-"}, 206, f"bytes 0-{size - 1}/{size}", size, whole),
        ("GET", {"Range": "bytes=-7"}, 206, f"bytes {size - 7}-{size - 1}/{size}", 7, whole[-7:]),
        ("GET", {"Range": "bytes=0-1,5-6"}, 200, None, size, whole),
    ]:
        answer = iso(method, **asked)
        assert (answer.status_code, answer.headers.get("Content-Range"), answer.content) == (
            status,
            content_range,
            body,
        )
        assert (answer.headers["Content-Length"], answer.headers["Accept-Ranges"]) == (str(length), "bytes")
    beyond = iso(Range=f"bytes={size}-")
    assert (beyond.status_code, beyond.headers["Content-Range"]) == (416, f"bytes */{size}")

    world.lab.fault(host, "no-boot", clear=True)
    world.until_running(machine)
    world.lab.fault(host, "no-boot")
    world.delete("MetalMachine", machine, wait=False)
    world.until("MetalMachine", machine, reason="AwaitingAgent")
    assert addresses(iso().content) == ["198.51.100.1/24"]


def test_a_network_too_large_for_the_iso_is_refused_with_the_reason(world):
    for name in "ab":
        far = f"2001:db8:{name * 4}:ffff:ffff:ffff"
        routes = [{"to": f"2001:db8:ffff:{name * 4}:ffff:ffff:{n:x}:0/112", "via": f"{far}:0:1"} for n in range(256)]
        world.apply(resource("Subnet", name, network=name, cidr=f"{far}::/96", routes=routes))
    world.add_class(networks=[{"network": "a"}, {"network": "b"}])
    host = world.add_host()
    world.add_machine()
    assert "fewer routes" in eventually(lambda: world.get("Record", f"host.{host}")["spec"]["operation"]["log"][0])
    assert world.account(host) == ("Off", 0, 0, 0)


def test_the_tail_of_the_agent_s_log_is_kept_as_text_and_without_its_token(world):
    host, _ = world.machine_awaiting_agent()
    token = world.boot_token(host)

    def kept():
        return world.get("Record", f"host.{host}")["spec"]["operation"]["log"]

    lines = [*map(str, range(500)), "x" * 5000, f"\x1b[2J\nGET /{token}/"]
    assert ask(world, "PUT", "/v1/agent/log", token, json={"lines": lines}).ok
    assert kept() == [*lines[-40:-2], "x" * 200, "[2J GET /<token>/"]
    assert ask(world, "PUT", "/v1/agent/log", token, json={"lines": [1]}).status_code == 400

    world.lab.fault(host, "disk-hangs")
    world.lab.fault(host, "no-boot", clear=True)
    world.until_writing(host)
    assert f"Order: Write {world.disk(host)}"[:150] in kept()[-1]
    world.lab.fault(host, "disk-hangs", clear=True)


def test_an_agent_on_another_server_gets_no_order(world):
    host, _ = world.machine_awaiting_agent()
    token = world.boot_token(host)
    report = {"protocol": 1, "bootId": "b", "systemUuid": "\x1b[2Jother\n", "macs": [], "disks": []}
    newer = ask(world, "POST", "/v1/agent/report", token, json=report | {"protocol": 2})
    assert (newer.status_code, "protocol: 2 is newer than this release" in newer.text) == (400, True)
    assert "agent" not in world.get("Record", f"host.{host}")["spec"]["operation"]
    assert ask(world, "POST", "/v1/agent/report", token, json=report).ok
    message = condition(world.until("Host", host, state="Held", reason="WrongServer"))["message"]
    assert "[2Jother" in message
    assert message.isprintable()
    assert "order" not in world.get("Record", f"host.{host}")["spec"]["operation"]
