"""Temporal behind mTLS or an API key. A proxy demands them, in front of the lab's Temporal."""

import asyncio
import contextlib
import http.server
import json

import pytest
import structlog
import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from temper.api.problems import UserError
from temper.clients import temporal
from temper.clients.temporal_access import TemporalAccess
from temper.lab.folder import LOOPBACK, free_ports
from temper.lab.parts import parts_of
from tests.lab.tls_front import TlsFront, issue
from tests.support import PATIENCE, eventually, serving


@contextlib.contextmanager
def collector():
    """An OTLP endpoint, and the requests that it gets."""
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path == "/v1/traces":
                received.append(ExportTraceServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with serving(Handler) as url:
        yield url, received


@contextlib.contextmanager
def configured(lab, file):
    """One worker and the watcher run with this file, in place of the lab's."""
    processes = [parts_of(lab.folder)[name].processes[0] for name in ("worker", "watcher")]
    try:
        for process in processes:
            lab.stop(process.name, kill=True)
            process.environment |= {"TEMPER_CONFIG": str(file)}
            del process.environment["TEMPORAL_ADDRESS"]
            process.start()
        until_logged(processes, "ready")
        yield processes
    finally:
        for process in processes:
            process.stop(kill=True)


def until_logged(processes, event):
    for process in processes:
        eventually(lambda process=process: process.has_logged(f'"event": {json.dumps(event)}'))


def test_an_install_goes_on_under_mtls_through_a_renewal_and_its_traces_hold_no_secret(world, tmp_path):
    lab = world.lab
    issue(lab, "old", tmp_path)
    with TlsFront(lab) as front, collector() as (endpoint, traces):
        settings = {
            "temporal-address": front.address,
            "temporal-ca-file": str(lab.folder / "pki/ca.crt"),
            "temporal-cert-file": str(tmp_path / "tls.crt"),
            "temporal-key-file": str(tmp_path / "tls.key"),
            "temporal-server-name": "localhost",
            "otlp-endpoint": endpoint,
        }
        (tmp_path / "temper.yaml").write_text(yaml.safe_dump(settings))
        with configured(lab, tmp_path / "temper.yaml") as processes:
            world.add_class()
            host = world.add_host(real=True)

            (tmp_path / "tls.key").write_text("half written")
            until_logged(processes, "keeping Temporal's old credentials")
            issue(lab, "new", tmp_path)
            until_logged(processes, "renewed Temporal's credentials")
            front.revoke("old")
            world.until_running(world.add_machine())

            def traced():
                spans = {
                    (attribute.value.string_value, span.name): span.trace_id
                    for batch in (batch for request in list(traces) for batch in request.resource_spans)
                    for attribute in batch.resource.attributes
                    for scope in batch.scope_spans
                    for span in scope.spans
                    if attribute.key == "service.name"
                }
                wanted = {
                    ("temper-watcher", "SignalWithStartWorkflow:Host"),
                    ("temper-worker", "RunWorkflow:Provision"),
                    ("temper-worker", "CompleteWorkflow:Provision"),  # spans come in batches, and this one is last
                }
                return wanted <= spans.keys() and any(name.startswith("RunActivity:") for _, name in spans)

            eventually(traced)
    sent = b"".join(request.SerializeToString() for request in traces)
    assert f"host/{world.namespace}/{host}".encode() in sent
    for secret in (world.login(host)["password"], (lab.folder / "pki/signing.key").read_text(), "PRIVATE KEY"):
        assert secret.encode() not in sent


def connect_with(monkeypatch, **variables):
    with monkeypatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, str(value))
        return asyncio.run(temporal.connect_from_environment(PATIENCE))


def test_the_cli_connects_by_variables_and_is_told_why_it_cannot(lab, tmp_path, monkeypatch):
    issue(lab, "person", tmp_path)
    trust = {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": lab.folder / "pki/ca.crt"}
    proof = {"TEMPORAL_TLS_CLIENT_CERT_PATH": tmp_path / "tls.crt", "TEMPER_TEMPORAL_KEY_FILE": tmp_path / "tls.key"}
    with TlsFront(lab) as front:
        monkeypatch.setenv("TEMPORAL_ADDRESS", front.address)
        assert connect_with(monkeypatch, **trust, **proof).namespace == "default"
        for variables, says in (
            (trust, "client certificate"),
            ({}, "whether it wants TLS"),
            (proof, "does not trust"),
            (trust | proof | {"TEMPORAL_TLS_SERVER_NAME": "another.example"}, "does not trust"),
            (trust | proof | {"TEMPORAL_NAMESPACE": "typo"}, "has no namespace typo"),
            ({"TEMPER_TEMPORAL_ADDRESS": f"{LOOPBACK}:{free_ports(1)[0]}"}, "refuses the connection"),
            ({"TEMPORAL_ADDRESS": "nowhere"}, "^TEMPORAL_ADDRESS: must be HOST:PORT"),
        ):
            with pytest.raises(UserError, match=says):
                connect_with(monkeypatch, **variables)


def test_an_api_key_is_sent_and_a_new_one_is_taken_up_once_it_works(lab, tmp_path, monkeypatch):
    file, ca = tmp_path / "api-key", lab.folder / "pki/ca.crt"
    file.write_text("old\n")
    monkeypatch.setattr(temporal, "RENEWAL_SECONDS", 0.05)

    async def renew(front):
        access = TemporalAccess(temporal_address=front.address, temporal_ca_file=ca, temporal_api_key_file=file)
        connection, renewals = await temporal.connect(access, patient=True), asyncio.Queue()
        renewing = asyncio.create_task(connection.keep_renewed(renewals.put_nowait))
        with structlog.testing.capture_logs() as said:
            file.write_text("wrong")
            await asyncio.to_thread(eventually, lambda: "credentials down" in str(said))
        assert renewals.empty()
        assert await connection.client.service_client.check_health()
        file.write_text("new\r\n")
        assert await asyncio.wait_for(renewals.get(), PATIENCE) is connection.client
        front.revoke("old")
        assert await connection.client.service_client.check_health()
        renewing.cancel()

    with TlsFront(lab, api_keys={"old", "new"}) as front:
        asyncio.run(renew(front))
        connect_with(monkeypatch, TEMPORAL_ADDRESS=front.address, TEMPER_TEMPORAL_CA_FILE=ca, TEMPORAL_API_KEY="new")
