"""What the gateway answers to its site's workers."""

from aiohttp import web

from temper.api.machine_class import MachineClass
from temper.api.problems import Blocked
from temper.api.reports import (
    GatewayOffer,
    ImageRequest,
    ImageState,
)
from temper.clients.cache import CachedKube
from temper.clients.image_login import read_login
from temper.clients.kubernetes import KubeError, Unreadable
from temper.clients.tokens import Grant
from workers.gateway.images import Asker, ImageCache
from workers.gateway.limits import body_of


class ForWorkers:
    def __init__(self, kube: CachedKube, images: ImageCache, offer: GatewayOffer) -> None:
        self._kube = kube
        self._images = images
        self._offer = offer

    async def check(self, request: web.Request, grant: Grant) -> web.Response:
        return web.json_response(self._offer.to_json())

    async def cache_image(self, request: web.Request, grant: Grant) -> web.Response:
        image = ImageRequest.model_validate_json(await body_of(request))

        async def class_still_wants() -> bool:
            try:
                found = await self._kube.get(MachineClass, image.namespace, image.machine_class or "")
            except (KubeError, Unreadable):
                return True
            return found is not None and (found.spec.image.url, found.spec.image.checksum) == (
                image.url,
                image.checksum,
            )

        asker = Asker(f"{image.namespace}/{image.machine_class}", class_still_wants) if image.machine_class else None
        try:
            login = await read_login(self._kube, image.namespace, image)
            if image.pinned:
                state = await self._images.cache_pinned(image, image.pinned, login, asker, image.architecture)
            else:
                found = await self._images.cache(
                    image, login, asker, as_is=image.is_firmware, architecture=image.architecture
                )
                state = ImageState(image=found)
        except Blocked as blocked:
            state = ImageState(problem=blocked.problem)
        return web.json_response(state.to_json())
