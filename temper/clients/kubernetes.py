"""The Kubernetes API, in Temper's own models.

The library supplies configuration, credentials and the connection. Its models are left out: parsing
into them costs many times what the request does.
"""

import asyncio
import os
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import aiohttp
import yaml
from aiohttp.http_exceptions import HttpProcessingError
from kubernetes.aio import config
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration
from prometheus_client import Counter

from temper.api.base import GROUP, Json, Kind, Object, Resource
from temper.api.host import Host
from temper.api.node_set import NodeSet, NodeSetSpec
from temper.api.problems import UserError
from temper.clients.clocks import offset_by_header
from temper.clients.exec_login import ExecLogin, exec_login
from temper.clients.guarded_aiohttp import guarded_session
from temper.clients.plain_http import LOOPBACK, is_exposed
from temper.clients.reading import Unreadable as Unreadable
from temper.clients.reading import compact, decode, parse_or_stand_in, readable
from temper.clients.reading import parse as parse
from temper.rules.network.destinations import Destinations
from temper.state.record import Record

T = TypeVar("T", bound=Object)

TIMEOUT = 15
WATCH_SECONDS = 60
PAGE = 500
MAX_EVENT_BYTES = 64 * 2**20
"""The API server takes 3 MiB, and JSON may spell each byte as six."""
RECORD_OF = f"{GROUP}/record-of"
_ONLY_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_OWN_KINDS = re.compile(rf"/apis/(?:{GROUP}|infrastructure\.cluster\.x-k8s\.io)/[^/]+/namespaces/([^/]+)")
_REQUESTS = Counter("temper_kubernetes_requests", "Requests to Kubernetes, by method.", ["method"])


class KubeError(Exception):
    """The API server could not be reached (no status), or refused."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Conflict(KubeError):
    """Someone else wrote first."""


def version_of(raw: Json) -> int:
    """Versions of one kind can be compared: a later write has a greater one."""
    return int(raw["metadata"]["resourceVersion"])


def _may_be_name(text: str | None) -> bool:
    """Some names come from fields that nobody checks, such as an owner's. "../" must not lead out of a namespace."""
    return not text or (text not in (".", "..") and re.search(r"[/%?#\\\x00-\x20]", text) is None)


def path_of(kind: Kind, namespace: str | None = None, name: str | None = None) -> str:
    if not (_may_be_name(namespace) and _may_be_name(name)):
        raise KubeError(f"no {kind.name} can have that name", 400)
    root = "/apis" if "/" in kind.api_version else "/api"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}/{kind.api_version}{scope}/{kind.plural}" + (f"/{name}" if name else "")


EXPOSED_TOKEN = "would send its token unencrypted; give it an https:// server, or no token"
_WHO_AM_I = Kind("SelfSubjectReview", "selfsubjectreviews", "authentication.k8s.io/v1")


class Kube:
    _user: str | None = None

    def __init__(self, configuration: Configuration, namespace: str = "default") -> None:
        configuration.connection_pool_maxsize = 0  # no limit: open watches must not starve other requests
        configuration.disable_strict_ssl_verification = True  # like kubectl, also under Python 3.13
        if urlsplit(configuration.host).hostname in LOOPBACK:
            configuration.client_session_kwargs = {"trust_env": False}  # like kubectl: no proxy leads to loopback
        self._client = ApiClient(configuration)
        self.address: str = configuration.host
        self.default_namespace = namespace
        self._confined_to: Collection[str] = ()
        self._exec_login: ExecLogin | None = None

    def keep_to(self, namespaces: Collection[str]) -> None:
        """Refuses Temper's kinds in any other namespace, which stops all work there. Empty: no limit."""
        self._confined_to = namespaces

    def confine(self, destinations: Destinations) -> None:
        """Call before the first request. The client then reaches only `destinations`, and ignores ~/.netrc."""
        rest = self._client.rest_client
        rest.pool_manager = guarded_session(destinations, rest.ssl_context, read_bufsize=2**21)  # the library's size

    @classmethod
    async def connect(cls, kubeconfig: Path | None = None, context: str | None = None) -> Self:
        """Finds its cluster as kubectl does."""
        configuration = Configuration()
        file = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
        try:
            if not file and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(configuration)
                return cls(configuration)
            file = file or str(Path.home() / ".kube/config")
            loader = await config.load_kube_config(
                _present(file), context, client_configuration=configuration, persist_config=False
            )
            if configuration.api_key and is_exposed(configuration.host):
                raise UserError(f"The kubeconfig {file} {EXPOSED_TOKEN}.")
            kube = cls(configuration, loader.current_context["context"].get("namespace", "default"))
            kube._exec_login = exec_login(loader, configuration)
            return kube
        except (config.ConfigException, yaml.YAMLError, OSError, TypeError, ValueError, AttributeError) as error:
            # A YAML error quotes the file, which holds credentials.
            cause = error if isinstance(error, config.ConfigException | OSError) else "it is not a kubeconfig"
            cure = "See `kubectl config get-contexts`." if context else "Set KUBECONFIG to your cluster's."
            raise UserError(f"Cannot use the kubeconfig {file}: {str(cause).rstrip('.')}. {cure}") from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def get(self, model: type[T], namespace: str, name: str) -> T | None:
        raw = await self.get_raw(model.KIND, namespace, name)
        return None if raw is None else _parsed(model, raw)

    async def get_or_stand_in(self, model: type[T], namespace: str, name: str) -> T | None:
        """Gives a stand-in for an unreadable object, so the caller must check `fault` or use only the metadata."""
        raw = await self.get_raw(model.KIND, namespace, name)
        return None if raw is None else parse_or_stand_in(model, raw)

    async def get_raw(self, kind: Kind, namespace: str, name: str) -> Json | None:
        return await self._unless_gone("GET", path_of(kind, namespace, name)) if name and _may_be_name(name) else None

    async def list_all(self, model: type[T], namespace: str | None = None) -> list[T]:
        """With a stand-in for each resource or lease that cannot be read."""
        pages = self.pages(model.KIND, namespace)
        return [compact(parse_or_stand_in(model, raw)) async for page, _ in pages for raw in page]

    async def list_readable(self, model: type[T], namespace: str, *, labels: str = "") -> list[T]:
        """Leaves out unreadable objects, so use it only where a missing one does no harm."""
        pages = self.pages(model.KIND, namespace, labels=labels)
        return [compact(obj) async for page, _ in pages for obj in readable(model, page)]

    async def list_of(self, model: type[T], namespace: str) -> list[T]:
        """Like `list_all`, but takes a kind of Record too, and then leaves out those that cannot be read."""
        if issubclass(model, Record):
            return await self.list_readable(model, namespace, labels=f"{RECORD_OF}={model.PREFIX}")
        return await self.list_all(model, namespace)

    async def list_raw(self, kind: Kind, namespace: str | None = None, **choice: Any) -> tuple[list[Json], str]:
        """The objects, and the version to watch from."""
        pages = [page async for page in self.pages(kind, namespace, **choice)]
        return [raw for page, _ in pages for raw in page], pages[-1][1]

    async def pages(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        only_metadata: bool = False,
    ) -> AsyncIterator[tuple[list[Json], str]]:
        """`list_raw` in one or more pieces. Decoded all at once, a large fleet would take hundreds of MiB."""
        query = {"limit": str(PAGE), "labelSelector": labels, "fieldSelector": fields}
        accept = _ONLY_METADATA.format("List") if only_metadata else None
        while True:
            page = await self.request("GET", path_of(kind, namespace), query=query, accept=accept)
            yield page["items"] or [], page["metadata"]["resourceVersion"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def create(self, obj: T) -> T:
        return _parsed(type(obj), await self.request("POST", path_of(obj.KIND, obj.namespace), obj.manifest()))

    async def replace(self, obj: T) -> T:
        """Compare-and-swap on the version that `obj` was read at."""
        manifest = obj.manifest()
        if isinstance(obj, Record):
            # Only Temper writes Records, so this turns off managedFields, which would double their size.
            manifest["metadata"]["managedFields"] = [{}]
        raw = await self._unless_gone("PUT", path_of(obj.KIND, obj.namespace, obj.name), manifest)
        if raw is None:
            raise Conflict(f"{obj.KIND.name} {obj.name} was deleted", 404)
        return _parsed(type(obj), raw)

    async def patch(self, obj: Object, changes: Json, *, if_unchanged: bool = True) -> None:
        """A merge patch of this very object. `if_unchanged`: only of the version that `obj` was read at."""
        same = {"resourceVersion": obj.metadata.resource_version} if if_unchanged else {"uid": obj.metadata.uid}
        metadata = changes.get("metadata", {}) | same
        path = path_of(obj.KIND, obj.namespace, obj.name)
        await self._unless_gone("PATCH", path, changes | {"metadata": metadata}, "application/merge-patch+json")

    async def replace_status(self, obj: Object, status: Json) -> None:
        steps = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": obj.metadata.resource_version},
            {"op": "add", "path": "/status", "value": status},
        ]
        path = path_of(obj.KIND, obj.namespace, obj.name) + "/status"
        await self._unless_gone("PATCH", path, steps, "application/json-patch+json")

    async def delete(
        self, obj: Object, *, if_unchanged: bool = True, at_once: bool = False, foreground: bool = False
    ) -> None:
        """Deletes this very object, and never a later one of its name."""
        preconditions = {"uid": obj.metadata.uid}
        if if_unchanged:
            preconditions["resourceVersion"] = obj.metadata.resource_version
        options = {"preconditions": preconditions, **({"gracePeriodSeconds": 0} if at_once else {})}
        options |= {"propagationPolicy": "Foreground"} if foreground else {}
        await self._unless_gone("DELETE", path_of(obj.KIND, obj.namespace, obj.name), options)

    async def watch(
        self,
        kind: Kind,
        version: str,
        *,
        namespace: str | None = None,
        labels: str = "",
        fields: str = "",
        seconds: int = WATCH_SECONDS,
        only_metadata: bool = False,
    ) -> AsyncGenerator[tuple[str, Json], None]:
        """Events, bookmarks too, for about `seconds`. A version that is too old is a KubeError."""
        query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
            "labelSelector": labels,
            "fieldSelector": fields,
        }
        accept = _ONLY_METADATA.format("") if only_metadata else None
        try:
            async with await self._send("GET", path_of(kind, namespace), query, accept, seconds + TIMEOUT) as stream:
                while line := await stream.content.readline(max_line_length=MAX_EVENT_BYTES):
                    event = decode(line)
                    if event["type"] == "ERROR":
                        raise KubeError(event["object"].get("message", ""), event["object"].get("code"))
                    yield event["type"], event["object"]
        except (aiohttp.ClientError, HttpProcessingError, OSError, ValueError) as error:
            raise self._unreachable(error) from error

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = "application/json",
        *,
        query: dict[str, str] | None = None,
        accept: str | None = None,
    ) -> Json:
        try:
            async with await self._send(method, path, query, accept, TIMEOUT, body, content_type) as response:
                answer: Json = decode(await response.read())
                return answer
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise self._unreachable(error) from error

    async def user(self) -> str:
        """The name that the API server knows this client by."""
        if self._user is None:
            review = await self.request("POST", path_of(_WHO_AM_I), {"kind": _WHO_AM_I.name})
            self._user = str(review["status"]["userInfo"]["username"])
        return self._user

    async def clock_offset(self) -> float:
        """Seconds by which the API server's clock is ahead of this one."""
        sent = time.time()
        try:
            async with await self._send("GET", "/version", None, None, TIMEOUT) as response:
                return offset_by_header(response.headers.get("Date"), sent, time.time())
        except (aiohttp.ClientError, OSError) as error:
            raise self._unreachable(error) from error

    async def read_text(self, path: str, query: dict[str, str]) -> str:
        try:
            async with await self._send("GET", path, query, "*/*", TIMEOUT) as response:
                return (await response.read()).decode(errors="replace")
        except (aiohttp.ClientError, OSError) as error:
            raise self._unreachable(error) from error

    async def _unless_gone(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json"
    ) -> Json | None:
        try:
            return await self.request(method, path, body, content_type)
        except _Gone:
            return None

    async def _send(
        self,
        method: str,
        path: str,
        query: dict[str, str] | None,
        accept: str | None,
        seconds: int,
        body: Any = None,
        content_type: str = "application/json",
    ) -> aiohttp.ClientResponse:
        if self._confined_to and (found := _OWN_KINDS.match(path)) and found[1] not in self._confined_to:
            raise KubeError(f"the namespace {found[1]} is not among this process's --namespaces", 403)
        login, deadline = self._exec_login, time.monotonic() + TIMEOUT
        while True:
            _REQUESTS.labels("WATCH" if query and "watch" in query else method).inc()
            # The body is left out: it is plain JSON already, and the library would search all of it for its own models.
            _, url, headers, *_ = await self._client.param_serialize(
                method,
                path,
                query_params=[(key, value) for key, value in (query or {}).items() if value],
                header_params={"Accept": accept or "application/json", "Content-Type": content_type},
                auth_settings=["BearerToken"],
            )
            answer = await self._client.call_api(method, url, headers, body, _request_timeout=seconds)
            response: aiohttp.ClientResponse = answer.response
            if response.status < 400:
                return response
            async with response:
                refusal = _refusal(response.status, await response.read())
            if response.status == 401 and login and await login.renew(headers["authorization"]):
                login = None
                continue
            # Work that was checked before the request must not take effect much later, so the wait has an end.
            pause, left = _pause_asked_for(path, response), deadline - time.monotonic()
            await asyncio.sleep(min(pause, left))
            if not 0 < pause <= left:
                raise refusal

    def _unreachable(self, error: Exception) -> KubeError:
        return KubeError(f"no answer from the Kubernetes API at {self.address} ({error or type(error).__name__})")


def _parsed(model: type[T], raw: Json) -> T:
    return _for_its_deletion(model, raw) if raw["metadata"].get("deletionTimestamp") else parse(model, raw)


def _for_its_deletion(model: type[T], raw: Json) -> T:
    """A deletion works from the Records, so a stand-in is enough for a resource whose spec cannot be read."""
    if model is Host or not issubclass(model, Resource):  # a Host's machine may still need its BMC and its disk hints
        return parse(model, raw)
    found = parse_or_stand_in(model, raw)
    if isinstance(found, NodeSet) and found.fault:
        found.spec = NodeSetSpec()  # the set then keeps its machines, since their hooks would lack variables
    return found


def _present(files: str) -> str:
    """Drops missing files from KUBECONFIG's list: the library would log each, and then report invalid content."""
    if present := [file for file in files.split(os.pathsep) if Path(file).is_file()]:
        return os.pathsep.join(present)
    raise FileNotFoundError("there is no such file")


class _Gone(KubeError):
    """The API server itself says that the object does not exist."""


def _pause_asked_for(path: str, response: aiohttp.ClientResponse) -> float:
    """An eviction's 429 is a disruption budget's answer, which a drain must report and not wait out."""
    seconds = response.headers.get("Retry-After", "")
    return float(seconds) if response.status == 429 and seconds.isdecimal() and not path.endswith("/eviction") else 0


def _refusal(status: int, body: bytes) -> KubeError:
    try:
        answer = decode(body)
        message, named = answer["message"], "name" in (answer.get("details") or {})
    except (ValueError, KeyError, TypeError):
        message, named = f"HTTP {status}", False
    # A proxy, or a server that has not loaded the CRDs yet, answers 404 too. That is no proof of absence.
    if status == 404 and named:
        return _Gone(message, status)
    return (Conflict if status == 409 else KubeError)(message, status)
