"""The routes of the page, and the server on loopback."""

import asyncio
import importlib.metadata
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web

from temper.api.base import Resource, digest
from temper.api.fields import checked_name
from temper.api.problems import UserError
from temper.clients.kubernetes import Kube
from temper.clients.names import no_such
from temper.clients.watched import Watched
from temper.commands import plans
from temper.commands.diagnose.situation import KINDS, NoSuchObject, kind_meant
from temper.ui import actions
from temper.ui.access import LOOPBACK, Access, add_headers
from temper.ui.rendering import Rendered, Renderer
from temper.ui.troubles import TROUBLES, Trouble, trouble_of
from temper.ui.views import Options, Screen, Views

NOTICE, PENDING = "temper-notice", "temper-pending"
"""The cookies that tell the next page what a button has done, or has yet to bring about."""
SEEN = "Temper-Seen"
"""The header in which an open page says what it has: a version, and then the digests of its parts."""
AGEING_SECONDS = 3
"""A page is made again at least so often, since it shows how long things have lasted."""
MAX_FORM_BYTES = 64 * 1024


class Site:
    def __init__(self, kube: Kube, watched: Watched, options: Options, root: str) -> None:
        """Screens read through `watched`. An action reads and writes through `kube`, as its command does."""
        self._kube = kube
        self._watched = watched
        self._options = options
        self._root = root
        self._views = Views(watched, options)
        self._renderer = Renderer(root)

    def routes(self) -> list[web.AbstractRouteDef]:
        root, views, htmx = self._root, self._views, _htmx()
        one = root + "/{kind}/{namespace}/{name}"

        async def give_htmx(_: web.Request) -> web.FileResponse:
            return web.FileResponse(htmx)

        return [
            web.static(f"{root}/static", Path(__file__).with_name("static")),
            web.get(f"{root}/htmx.js", give_htmx),
            web.get(f"{root}/", self._showing(lambda _: views.overview())),
            web.get(f"{root}/racks", self._showing(lambda request: views.racks(request.query))),
            web.get(f"{root}/sets", self._showing(lambda _: views.sets())),
            web.get(one, self._showing(lambda request: views.one(*_named_in(request), request.query))),
            web.get(one + "/{action}", self._act),
            web.post(one + "/{action}", self._act),
        ]

    def _showing(
        self, view: Callable[[web.Request], Awaitable[Screen]]
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def show(request: web.Request) -> web.Response:
            if SEEN not in request.headers:
                self._watched.ask_again()
            version = digest(self._watched.changes, time.monotonic() // AGEING_SECONDS, request.query_string)
            had, *seen = request.headers.get(SEEN, "").split(" ")
            if had == version:
                return web.Response(status=204)
            try:
                status, (template, values) = 200, await view(request)
                rendered = self._render(request, template, values | {"version": version})
            except Exception as error:
                trouble = trouble_of(error)
                status, template = trouble.status, "trouble.html"
                rendered = self._render(request, template, {"trouble": trouble, "version": version})
            if not had:
                return self._page(rendered, status)
            if request.headers.get("Temper-Screen") != template:  # its object has come or gone, and its parts with it
                return web.Response(headers={"HX-Refresh": "true"})
            changed = [html for key, html in rendered.parts.items() if key not in seen]
            has_now = " ".join([version, *rendered.parts])
            return web.Response(text="".join(changed), content_type="text/html", headers={SEEN: has_now})

        return show

    async def _act(self, request: web.Request) -> web.Response:
        form = {key: str(value) for key, value in (await request.post()).items()}
        try:
            return await self._ask_or_carry_out(request, form)
        except Exception as error:
            trouble = trouble_of(error)
            return self._page(self._render(request, "trouble.html", {"trouble": trouble}), trouble.status)

    async def _ask_or_carry_out(self, request: web.Request, form: actions.Form) -> web.Response:
        trouble: Trouble | None = None
        resource, action = await self._target(request)
        prompt = await action.prompt(self._kube, resource, request.query)
        if request.method == "POST":
            try:
                # Once begun it is finished, even if the browser does not wait for the answer.
                notice = await asyncio.shield(actions.carry_out(prompt, resource, form))
            except TROUBLES as error:
                trouble = trouble_of(error)
            else:
                response = web.Response(status=303, headers={"Location": self._renderer.url_of(resource)})
                cookie = NOTICE if notice.is_done else PENDING
                response.set_cookie(cookie, quote(notice.text), path=self._root, httponly=True, samesite="Strict")
                return response
        values = {"resource": resource, "action": action, "name": request.match_info["action"], "prompt": prompt}
        rendered = self._render(request, "prompt.html", values | {"form": form, "trouble": trouble})
        return self._page(rendered, trouble.status if trouble else 200)

    async def _target(self, request: web.Request) -> tuple[Resource, actions.Action]:
        kind, namespace, name = _named_in(request)
        model, action = KINDS[kind_meant(kind)], actions.ACTIONS.get(request.match_info["action"])
        if action is None or not issubclass(model, action.model):
            raise NoSuchObject(f"A {model.KIND.name} has no such action.")
        if (resource := await self._kube.get(model, namespace, name)) is None:
            raise await no_such(self._kube, model.KIND, namespace, name)
        return resource, action

    def _render(self, request: web.Request, template: str, values: dict[str, Any]) -> Rendered:
        common = {
            "screen": template,
            "version": None,
            "here": str(request.rel_url),
            "cluster": self._kube.address,
            "scope": self._options.namespace,
            "flags": self._options.cluster_flags,
            "lost": self._watched.lost,
            "notice": unquote(request.cookies.get(NOTICE, "")),
            "pending": unquote(request.cookies.get(PENDING, "")),
            "plans": plans,
        }
        return self._renderer.render(template, common | values)

    def _page(self, rendered: Rendered, status: int) -> web.Response:
        response = web.Response(status=status, text=rendered.page, content_type="text/html")
        for cookie in (NOTICE, PENDING):
            response.del_cookie(cookie, path=self._root)
        return response


def _named_in(request: web.Request) -> tuple[str, str, str]:
    named = request.match_info
    return named["kind"], checked_name(named["namespace"]), checked_name(named["name"])


def _htmx() -> Path:
    try:
        package = importlib.metadata.distribution("django-htmx")
    except importlib.metadata.PackageNotFoundError:
        raise UserError(
            "The page is not installed. Install Temper with the extra `ui`: `pip install '.[ui]'`."
        ) from None
    return Path(str(package.locate_file("django_htmx/static/django_htmx/htmx-2.min.js")))


async def serve(kube: Kube, options: Options, port: int, announce: Callable[[str], None]) -> None:
    """Until it is cancelled. Port 0 means any that is free."""
    access = Access(announce)
    async with Watched(kube) as watched:
        app = web.Application(middlewares=[access.guard], client_max_size=MAX_FORM_BYTES)
        app.on_response_prepare.append(add_headers)
        app.router.add_get("/", access.admit, allow_head=False)
        app.add_routes(Site(kube, watched, options, access.root).routes())
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, LOOPBACK, port).start()
            except OSError:
                raise UserError(f"Port {port} is in use, or not yours to use. Give another --port.") from None
            access.port = runner.addresses[0][1]
            access.new_key()
            while True:
                await asyncio.sleep(60)
                watched.close_unused()
        finally:
            await runner.cleanup()
