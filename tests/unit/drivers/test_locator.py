"""The locator LED, wherever a BMC has it and whatever it calls it."""

import http.server
import json

import pytest

from temper.drivers.bmc import Access
from temper.drivers.bmc.redfish import Bmc
from tests.support import serving

SYSTEM, CHASSIS = "/redfish/v1/Systems/1", "/redfish/v1/Chassis/1"


@pytest.mark.parametrize(
    ("resources", "taken", "outcome"),
    [
        ({SYSTEM: {"LocationIndicatorActive": False, "IndicatorLED": "Off"}}, [True], [SYSTEM, True]),
        ({SYSTEM: {"IndicatorLED": "Off"}}, ["Lit"], [SYSTEM, "Lit"]),
        ({CHASSIS: {"IndicatorLED": "Off"}}, ["Blinking", "Lit"], [CHASSIS, "Blinking"]),
        ({SYSTEM: {"IndicatorLED": "Off"}}, [], ["The BMC refuses to switch the locator LED (HTTP 400)."]),
        ({}, [], ["The BMC offers no locator LED."]),
    ],
)
def test_it_is_lit_or_the_cause_is_named(resources, taken, outcome):
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.answer(200, {"Links": {"Chassis": [{"@odata.id": CHASSIS}]}} | resources.get(self.path, {}))

        def do_POST(self):
            self.answer(405, {})

        def do_PATCH(self):
            (value,) = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).values()
            seen.extend([self.path, value] * (value in taken))
            self.answer(200 if value in taken else 400, {})

    with serving(Handler) as url:
        bmc = Bmc(Access(url + SYSTEM, b"user", b"password", None, verify=True), str)
        bmc.connect()
        seen += filter(None, [bmc.locate(on=True)])
        bmc.close()
    assert seen == outcome
