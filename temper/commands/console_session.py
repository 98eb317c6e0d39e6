"""Attaches to a Host's serial console, by way of its site's gateway and worker."""

import asyncio
import contextlib
import secrets
import ssl
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import aiohttp

from temper.api.base import GROUP, Metadata
from temper.api.console_request import (
    ATTACHED,
    HEARTBEAT_SECONDS,
    KEY_HEADER,
    MAX_MESSAGE_BYTES,
    ConsoleRequest,
    ConsoleRequestSpec,
    ConsoleRequestStatus,
    key_digest,
)
from temper.api.fields import checked_name
from temper.api.host import Host
from temper.api.problems import UserError
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.names import no_such
from temper.clients.plain_http import LOOPBACK
from temper.clients.tls import lenient

ANSWER_SECONDS = 20
_LOST = "The connection to the console is lost: the site's gateway or worker has stopped, or is out of reach."


class Session:
    """Its end is a UserError that says why."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket

    async def read(self) -> bytes:
        """As the server sent it, so filter it before it reaches a terminal."""
        message = await self._socket.receive()
        if message.type == aiohttp.WSMsgType.BINARY:
            return bytes(message.data)
        if message.data == ATTACHED:
            return b""
        raise UserError(message.data if message.type == aiohttp.WSMsgType.TEXT else _LOST)

    async def write(self, keys: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # `read` tells of it
            await self._socket.send_bytes(keys)


@contextlib.asynccontextmanager
async def attach(kube: Kube, namespace: str, name: str, via: str | None = None) -> AsyncIterator[Session]:
    """`via` is a HOST:PORT that leads to the gateway, in place of its own address."""
    key = secrets.token_urlsafe(32)
    answer = await _ask(kube, checked_name(namespace), checked_name(name), key)
    if answer.refusal or not answer.gateway_url:
        raise UserError(answer.refusal or "The worker's answer names no gateway.")
    url = f"https://{via}" if via else answer.gateway_url
    timeout = aiohttp.ClientTimeout(total=ANSWER_SECONDS, connect=10)
    async with aiohttp.ClientSession(timeout=timeout, trust_env=urlsplit(url).hostname not in LOOPBACK) as http:
        try:
            socket = await http.ws_connect(
                f"{url}/v1/console",
                headers={"Authorization": f"Bearer {answer.token}", KEY_HEADER: key},
                ssl=lenient(ssl.create_default_context(cadata=answer.gateway_ca)),
                server_hostname=urlsplit(answer.gateway_url).hostname,
                heartbeat=HEARTBEAT_SECONDS,
                max_msg_size=MAX_MESSAGE_BYTES,
            )
        except aiohttp.WSServerHandshakeError as error:
            cure = "If it has replicas, give its workers --gateway-replicas. A proxy must let WebSockets through."
            raise UserError(f"The gateway at {url} answers HTTP {error.status}. {cure}") from None
        except aiohttp.ClientSSLError as error:
            raise UserError(f"What answers at {url} is not trusted as the gateway: {error}.") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
            cure = "If this computer has no route to it, open a tunnel and give --via HOST:PORT."
            raise UserError(f"The gateway at {url} cannot be reached: {str(cause) or 'no answer'}. {cure}") from None
        async with socket:
            session = Session(socket)
            await session.read()  # until the console is open
            yield session


async def _ask(kube: Kube, namespace: str, name: str, key: str) -> ConsoleRequestStatus:
    try:
        if (host := await kube.get(Host, namespace, name)) is None:
            raise await no_such(kube, Host.KIND, namespace, name)
        metadata = Metadata(name=f"console-{secrets.token_hex(6)}", namespace=namespace)
        spec = ConsoleRequestSpec(host=name, user=await kube.user(), key_digest=key_digest(key))
        request: ConsoleRequest | None = await kube.create(ConsoleRequest(metadata=metadata, spec=spec))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                while request and not request.status:
                    await asyncio.sleep(0.2)
                    request = await kube.get(ConsoleRequest, namespace, metadata.name)
    except KubeError as error:
        if error.status == 404:
            raise UserError("The cluster has no ConsoleRequests: upgrade the chart, or apply deploy/crds.") from None
        if error.status != 403:
            raise
        raise UserError(
            f"You may not attach to consoles in {namespace}. That takes the ClusterRole temper-console there: "
            f"to get hosts, and to create and get {ConsoleRequest.KIND.plural}.{GROUP}."
        ) from None
    if request is None or request.status is None:
        raise UserError(f"No worker of the site {host.spec.site} has answered. `temper doctor` checks them.")
    return request.status
