"""The gateway's routes: the token that each takes, how often it may be asked, and how errors are answered."""

import contextlib
import functools
from collections.abc import Awaitable, Callable

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from temper.api.fields import Architecture
from temper.api.problems import Blocked, Superseded
from temper.api.reports import (
    GatewayOffer,
)
from temper.clients.cache import CachedKube
from temper.clients.kubernetes import KubeError, Unreadable
from temper.clients.tokens import Grant, Purpose, Signer
from temper.ramdisk.slot import BootIso
from workers.gateway.contact import Contact
from workers.gateway.for_agents import ForAgents
from workers.gateway.for_bmcs import ForBmcs
from workers.gateway.for_consoles import ForConsoles
from workers.gateway.for_systems import ForSystems
from workers.gateway.for_workers import ForWorkers
from workers.gateway.grants import Grants
from workers.gateway.idle_connections import IdleConnections
from workers.gateway.images import ImageCache
from workers.gateway.limits import CALLS, ISO_READS, MAX_BODY, MIRROR_REPORTS, Throttle
from workers.gateway.lookups import cached, token_of

log = structlog.get_logger()

Route = Callable[[web.Request, Grant], Awaitable[web.StreamResponse]]


class Routes:
    def __init__(
        self,
        kube: CachedKube,
        signer: Signer,
        images: ImageCache,
        isos: dict[Architecture, BootIso],
        contact: Contact,
        *,
        boots_network: bool = False,
    ) -> None:
        self._signer = signer
        self._grants = Grants(kube)
        self._contact = contact
        self._workers = ForWorkers(kube, images, GatewayOffer(network_boot=boots_network, architectures=list(isos)))
        self._bmcs = ForBmcs(kube, images, isos, lambda: self._contact)
        self._agents = ForAgents(kube, signer, images, lambda: self._contact)
        self._systems = ForSystems(kube, signer)
        self._consoles = ForConsoles()
        self.slot_for = self._bmcs.slot_for
        self.idle_connections = IdleConnections()

    def renew_contact(self, contact: Contact) -> None:
        self._contact = contact

    def app(self) -> web.Application:
        app = web.Application(middlewares=[_answer_errors], client_max_size=MAX_BODY)
        calls = Throttle(CALLS)
        worker = functools.partial(self._guarded, Purpose.WORKER, None)
        bmc = functools.partial(self._guarded, Purpose.AGENT, Throttle(ISO_READS))
        agent = functools.partial(self._guarded, Purpose.AGENT, calls)
        flasher = functools.partial(self._guarded, Purpose.FIRMWARE, Throttle(ISO_READS))
        caller = functools.partial(self._guarded, Purpose.TICKET, calls)
        system = functools.partial(self._guarded, Purpose.FIRST_BOOT, calls)
        mirrored = functools.partial(self._guarded, Purpose.MIRROR, Throttle(MIRROR_REPORTS))
        person = functools.partial(self._guarded, Purpose.CONSOLE, calls)
        app.add_routes(
            [
                web.get("/v1/check", worker(self._workers.check)),
                web.post("/v1/images", worker(self._workers.cache_image)),
                web.get("/v1/console/offer", worker(self._consoles.take_offer)),
                web.get("/v1/console", person(self._consoles.attach)),
                web.get("/v1/boot/{token}/temper.iso", bmc(self._bmcs.boot_iso)),
                web.get("/v1/firmware/{token}/{name}", flasher(self._bmcs.give_firmware)),
                web.post("/v1/agent/ticket", caller(_from_cache(self._agents.take_ticket))),
                web.post("/v1/agent/report", agent(_from_cache(self._agents.take_report))),
                web.get("/v1/agent/order", agent(_from_cache(self._agents.give_order))),
                web.get("/v1/agent/image", agent(self._agents.give_image), allow_head=False),
                web.get("/v1/agent/seed", agent(_from_cache(self._agents.give_seed))),
                web.post("/v1/agent/result", agent(_from_cache(self._agents.take_result))),
                web.put("/v1/agent/log", agent(_from_cache(self._agents.take_log))),
                web.post("/v1/first-boot", system(_from_cache(self._systems.take_first_boot))),
                web.post("/v1/mirror", mirrored(_from_cache(self._systems.take_mirror_report))),
            ]
        )
        return app

    def _guarded(
        self,
        purpose: Purpose,
        throttle: Throttle | None,
        handler: Route,
    ) -> Handler:
        """Until the token has passed, no body is read and Kubernetes is not asked."""

        async def handle(request: web.Request) -> web.StreamResponse:
            grant = self._signer.verify(token_of(request), purpose)
            if grant is None:
                refusal = web.HTTPUnauthorized(text="the token is not valid")
                refusal.force_close()
                raise refusal
            async with throttle.admit(grant) if throttle else contextlib.nullcontext():
                with self.idle_connections.serving(request.protocol.peername):
                    return await handler(request, await self._in_full(grant) if grant.is_short else grant)

        return handle

    async def _in_full(self, short: Grant) -> Grant:
        if grant := await cached(lambda: self._grants.in_full(short)):
            return grant
        raise web.HTTPGone(text="this operation is over")


def _from_cache(route: Route) -> Route:
    return lambda request, grant: cached(lambda: route(request, grant))


@web.middleware
async def _answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    route = request.match_info.route.resource
    path = route.canonical if route else "unknown"  # never the request's own path, which may hold a token
    try:
        return await handler(request)
    except (web.HTTPException, ConnectionError):
        raise
    except ValidationError as error:
        first = error.errors()[0]
        raise web.HTTPBadRequest(text=f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}") from None
    except Superseded:
        raise web.HTTPGone(text="the Host is gone") from None
    except (Blocked, KubeError, Unreadable) as error:
        log.warning("cannot answer yet", route=path, error=str(error))
        raise web.HTTPServiceUnavailable(text="try again") from None
    except Exception:
        log.exception("request failed", route=path)
        raise web.HTTPInternalServerError from None
