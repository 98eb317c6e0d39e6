"""Factory certificates and old ciphers, made by OpenSSL."""

import contextlib
import http.server
import json
import os
import ssl
import subprocess

import pytest

from temper.api.problems import Blocked
from temper.drivers.bmc import Access
from temper.drivers.bmc.redfish import Bmc
from tests.support import serving
from tests.unit.builders import UUID


def factory_certificate(folder, name, *options):
    """Self-signed, and by default with no address in it. Returns it, and the server's side of TLS."""
    key, certificate = folder / f"{name}.key", folder / f"{name}.crt"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=idrac-SVCTAG"]
    subprocess.run([*command, *options, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    return certificate.read_bytes(), tls


@contextlib.contextmanager
def bmc_behind(tls, ca, *, verify=True):
    """Yields the client, and the requests that got through."""
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"UUID": UUID}).encode())

    with serving(Handler, tls) as url:
        access = Access(f"{url}/redfish/v1/Systems/1", b"root", b"hunter2", ca, verify=verify)
        with contextlib.closing(Bmc(access, str)) as bmc:
            yield bmc, received


def test_a_factory_certificate_counts_where_it_is_the_very_one_that_is_given(tmp_path):
    own, tls = factory_certificate(tmp_path, "own")
    other, _ = factory_certificate(tmp_path, "other")
    for ca in (None, other):
        with bmc_behind(tls, ca) as (bmc, received):
            with pytest.raises(Blocked, match=r"is not trusted.*`temper host trust`"):
                bmc.connect()
            assert (bmc.certificate().encode(), received) == (own, [])

    with bmc_behind(tls, own) as (bmc, received):
        bmc.connect()
        assert (bmc.uuid, len(received)) == (UUID, 2)

        # Another certificate of the same name takes its place.
        tls.load_cert_chain(tmp_path / "other.crt", tmp_path / "other.key")
        with pytest.raises(Blocked, match="is not trusted"):
            bmc.read_power()
        assert len(received) == 2


def test_what_one_host_trusts_is_not_trusted_for_the_next(tmp_path):
    own, tls = factory_certificate(tmp_path, "own", "-addext", "subjectAltName=IP:127.0.0.1")
    other, _ = factory_certificate(tmp_path, "other")
    for ca, verify, trusted in [(None, False, True), (own, True, True), (None, True, False), (other, True, False)] * 2:
        with bmc_behind(tls, ca, verify=verify) as (bmc, received):
            with contextlib.suppress(Blocked):
                bmc.connect()
            assert bool(received) == trusted


def test_the_bundle_of_public_cas_is_read_again_when_it_changes(tmp_path, monkeypatch):
    own, tls = factory_certificate(tmp_path, "own", "-addext", "subjectAltName=IP:127.0.0.1")
    other, _ = factory_certificate(tmp_path, "other")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(bundle := tmp_path / "bundle.pem"))
    for changed, ca in enumerate((other, own, other)):
        bundle.write_bytes(ca)
        os.utime(bundle, (changed, changed))
        with bmc_behind(tls, None) as (bmc, received):
            with contextlib.suppress(Blocked):
                bmc.connect()
            assert bool(received) == (ca == own)


def test_a_bmc_with_no_cipher_in_common_is_not_called_unreachable(tmp_path):
    own, tls = factory_certificate(tmp_path, "own")
    tls.maximum_version = ssl.TLSVersion.TLSv1_2
    tls.set_ciphers("aNULL:@SECLEVEL=0")  # whether RSA key exchange is offered depends on how Python was built
    with bmc_behind(tls, own) as (bmc, _), pytest.raises(Blocked, match="shares no TLS version or cipher") as refused:
        bmc.connect()
    assert refused.value.problem.reason == "BMCUnsupported"
