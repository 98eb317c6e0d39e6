"""What the agent tells the gateway, and when."""

import contextlib
import http.server
import json

from temper.agent import main as agent
from temper.agent.link import Link
from temper.agent.log import LINES, Log
from tests.support import serving


class DeadDisks:
    architecture, boot_mode = "amd64", "UEFI"

    def __init__(self, *listings):
        self._listings = list(listings)

    architecture, boot_mode = "amd64", "UEFI"

    def inventory(self):
        return {}

    def identity(self):
        return {"bootId": "b"}

    def disks(self):
        paths = self._listings.pop(0) if len(self._listings) > 1 else self._listings[0]
        return [{"path": path, "size": 1} for path in paths]

    @contextlib.contextmanager
    def open(self, path):
        raise OSError(f"{path} is dead")
        yield


def talk(certificate, platform, orders, log_status=200):
    """Each request that has a body, until the orders run out."""
    heard = []

    class Gateway(http.server.BaseHTTPRequestHandler):
        def do_POST(self, status=200):
            heard.append(
                (self.path.rpartition("/")[2], json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            self.send_response(status)
            self.end_headers()

        def do_PUT(self):
            self.do_POST(log_status)

        def do_GET(self):
            self.send_response(200 if orders else 410)
            self.end_headers()
            self.wfile.write(orders.pop(0) if orders else b"")

    ca_file, tls = certificate
    with serving(Gateway, tls) as url:
        agent.run(platform, Link({"url": url, "token": "t", "ca": ca_file.read_text()}))
    return heard


ORDER = json.dumps({"id": "o", "action": "Erase", "disk": "/a", "expect": "unreadable"}).encode()


def test_the_log_is_there_before_a_failure_is(certificate):
    *_, (first, log), (second, result) = talk(certificate, DeadDisks(["/a"]), [ORDER])
    assert (first, second, result["error"]) == ("log", "result", "/a is dead")
    assert log["lines"][-1].endswith("Failed: /a is dead")


def test_a_gateway_that_takes_no_log_still_gets_the_result(certificate):
    assert talk(certificate, DeadDisks(["/a"]), [ORDER], log_status=404)[-1][0] == "result"


def test_a_switch_that_is_heard_late_is_reported_once(certificate):
    platform, seen = DeadDisks(["/a"]), iter([False, False, True, True])
    platform.inventory = lambda: {"settled": next(seen)}
    heard = talk(certificate, platform, [b"", b"", b""])
    assert [body["inventory"] for _, body in heard] == [{"settled": False}, {"settled": True}]


def test_a_disk_that_appears_late_is_reported(certificate):
    heard = talk(certificate, DeadDisks(["/a"], ["/a"], ["/a", "/b"]), [b"", b"", b""])
    assert [len(body["disks"]) for _, body in heard] == [1, 2]


def test_the_log_keeps_its_last_lines_and_drops_repeats():
    log = Log()
    for text in [*map(str, range(99)), "x" * 999, "again", "again"]:
        log.say(text)
    assert (len(log.tail()), len(log.tail()[-2]), log.tail()[-1].split()[1]) == (LINES, 200, "again")
