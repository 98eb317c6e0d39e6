"""A TLS proxy on loopback in front of the lab's Temporal, whose development server has no TLS of its own."""

import asyncio
import contextlib
import ssl
import threading

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived

from temper.lab import credentials
from temper.lab.folder import LOOPBACK

UNAUTHENTICATED = [(":status", "200"), ("content-type", "application/grpc"), ("grpc-status", "16")]


def issue(lab, name, folder):
    """Writes tls.crt and tls.key, signed by the lab's CA."""
    ca_key = serialization.load_pem_private_key((lab.folder / "pki/ca.key").read_bytes(), None)
    key = ec.generate_private_key(ec.SECP256R1())
    (folder / "tls.crt").write_bytes(credentials._certificate(name, key, ca_key))
    (folder / "tls.key").write_bytes(credentials._private(key))


class TlsFront:
    """It demands a client certificate, or else one of `api_keys` in each connection's first request."""

    def __init__(self, lab, api_keys=None):
        pki = lab.folder / "pki"
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pki / "ca.crt")
        self._tls.load_cert_chain(pki / "server.crt", pki / "server.key")
        self._tls.set_alpn_protocols(["h2"])
        self._tls.verify_mode = ssl.CERT_NONE if api_keys else ssl.CERT_REQUIRED
        self._temporal = lab.folder.plan.ports["temporal"]
        self._api_keys = api_keys
        self._revoked = set()
        self._open = {}

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(listening)], daemon=True)
        self._thread.start()
        listening.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._over.set)
        self._thread.join()

    def revoke(self, name):
        """Refuses this certificate name or API key from now on, and cuts its connections."""

        async def cut():
            self._revoked.add(name)
            for client, holder in self._open.items():
                if holder == name:
                    client.transport.abort()

        asyncio.run_coroutine_threadsafe(cut(), self._loop).result()

    async def _serve(self, listening):
        self._loop, self._over = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._attend, LOOPBACK, 0, ssl=self._tls)
        self.address = f"{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        listening.set()
        await self._over.wait()
        server.close()

    async def _attend(self, reader, client):
        with contextlib.closing(client), contextlib.suppress(OSError, asyncio.CancelledError):
            if self._api_keys:
                name, early = await self._api_key(reader, client)
            else:
                name, early = client.get_extra_info("peercert")["subject"][0][0][1], b""
            if name and name not in self._revoked:
                self._open[client] = name
                answers, temporal = await asyncio.open_connection(LOOPBACK, self._temporal)
                temporal.write(early)
                await asyncio.gather(_pipe(reader, temporal), _pipe(answers, client))

    async def _api_key(self, reader, client):
        http, early = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8")), b""
        http.initiate_connection()
        refusing = False
        while data := await reader.read(2**16):
            early += data
            for request in (event for event in http.receive_data(data) if isinstance(event, RequestReceived)):
                key = dict(request.headers).get("authorization", "").removeprefix("Bearer ")
                if key in self._api_keys and not refusing:
                    return key, early
                refusing = True
                http.send_headers(request.stream_id, UNAUTHENTICATED, end_stream=True)
                client.write(http.data_to_send())
        return None, b""


async def _pipe(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
