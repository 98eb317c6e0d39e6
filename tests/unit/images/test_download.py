import contextlib
import http.server

import pytest

from temper.agent import link
from temper.agent.link import Download, Link
from temper.agent.stream import Damaged
from tests.support import serving

STREAM = bytes(range(100))


def test_the_agent_takes_up_a_broken_download_where_it_was(certificate, monkeypatch):
    monkeypatch.setattr(link, "RETRY_SECONDS", 0)
    starts = []

    class BreaksOff(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            starts.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(STREAM) - start))
            self.end_headers()
            self.wfile.write(STREAM[start : start + 45])

    ca_file, tls = certificate
    with serving(BreaksOff, tls) as url:
        download = Download(Link({"url": url, "token": "t", "ca": ca_file.read_text()}))
        with contextlib.closing(download):
            assert b"".join(download.read(10) for _ in range(10)) == STREAM
            with pytest.raises(Damaged):
                download.read(10)
    assert starts == [0, 40, 80]
