"""Has a site's gateway fetch and verify an image."""

from activities.definition import Scope, defn
from temper.api.machine_class import Image
from temper.api.problems import Transient
from temper.api.work import SiteImage


@defn
async def cache_image(scope: Scope, image: Image) -> SiteImage:
    try:
        state = await scope.gateway.cache_image(image)
    except Transient as error:
        return SiteImage(site=scope.settings.site, problem=error.problem)
    return SiteImage(site=scope.settings.site, image=state.image, problem=state.problem)
