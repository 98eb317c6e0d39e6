"""Has a site's gateway fetch and verify an image."""

from activities.operations.guard import ClaimedServer
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import digest
from temper.api.machine_class import Image, MachineClass
from temper.api.problems import Polling, Problem, Reason, Transient
from temper.api.reports import CachedImage, ImageRequest
from temper.rules.hosts.disk_fit import unmirrorable
from temper.rules.images import pins
from temper.state.class_record import ClassRecord
from temper.state.work import ImageCheck, SiteImage


@defn
@cached
async def cache_image(scope: Scope, check: ImageCheck) -> SiteImage:
    """Reads the class itself, because a URL's query may hold a secret and must stay out of workflow history."""
    site, ref = scope.settings.site, check.ref
    machine_class = await scope.kube.get(MachineClass, ref.namespace, ref.name) if ref else None
    if machine_class is None or digest(machine_class.spec) != check.spec:
        return SiteImage(site=site, problem=Problem(reason=Reason.IMAGE_FETCHING, message="The class has changed."))
    request = ImageRequest(
        **machine_class.spec.image.model_dump(),
        namespace=machine_class.namespace,
        machine_class=machine_class.name,
        pinned=check.pinned,
        architecture=machine_class.spec.hardware.architecture,
    )
    try:
        state = await scope.gateway.cache_image(request)
    except Transient as error:
        return SiteImage(site=site, problem=error.problem)
    if state.image and (
        problem := pins.other_architecture(machine_class, state.image) or unmirrorable(machine_class.spec, state.image)
    ):
        return SiteImage(site=site, problem=problem)
    image = pins.public(state.image) if state.image else None
    return SiteImage(site=site, image=image, published=state.published, problem=state.problem)


async def require_image(server: ClaimedServer, image: CachedImage) -> CachedImage:
    """Returns it as the gateway describes it now."""
    request = ImageRequest(
        url=image.url,
        checksum=image.digest,
        credentials_secret=image.credentials_secret,
        namespace=server.job.namespace,
    )
    state = await server.scope.gateway.cache_image(request)
    if state.problem:
        raise Polling.of(state.problem)
    return state.image or image


async def image_to_install(server: ClaimedServer, source: Image, verified: CachedImage) -> CachedImage:
    """The verified image with its full URL and credentials, so that the gateway can fetch it again once evicted."""
    image = verified.model_copy(update={"url": source.url, "credentials_secret": source.credentials_secret})
    note = server.machine_record.spec.note
    if note and note.problem and note.problem.reason in pins.FAULTS:
        await _have_class_checked(server)
    image.obstacles = (
        await require_image(server, image)
    ).obstacles  # the class may have been checked before an upgrade
    return image


async def _have_class_checked(server: ClaimedServer) -> None:
    """Marks the class as not converged, so that the watcher wakes its workflow."""
    records = server.scope.records
    if record := await records.get(ClassRecord, server.job.namespace, server.machine.spec.machine_class):
        await records.update(record, lambda record: setattr(record.spec, "handled", None))
