"""Which image a class installs, and what may be said of it."""

import re
from datetime import datetime, timedelta

from temper.api.base import GROUP, digest
from temper.api.machine_class import BootPlatform, ImageStatus, MachineClass
from temper.api.problems import Problem, Reason
from temper.api.reports import CachedImage
from temper.state.class_record import Verdict
from temper.state.install import InstallState
from temper.state.record import HostFacts
from temper.state.work import SiteImage

LOOK_AGAIN = f"{GROUP}/look-again"
RECHECK_EVERY = timedelta(minutes=10)
FAULTS = (Reason.IMAGE_UNREACHABLE, Reason.IMAGE_UNSUPPORTED, Reason.CHECKSUM_MISMATCH, Reason.CACHE_FULL)
# These reasons do not invalidate an image that the site has verified before.
_TRANSIENT = (Reason.IMAGE_FETCHING, Reason.NO_WORKER, Reason.GATEWAY_UNREACHABLE, Reason.CLUSTER_UNREACHABLE)


def without_query(url: str) -> str:
    """A query may be a signature, which is as good as a password."""
    return re.split("[?#]", url, maxsplit=1)[0]


def public(image: CachedImage) -> CachedImage:
    """Without credentials, so that a workflow's history or a server may hold it."""
    return image.model_copy(update={"url": without_query(image.url), "credentials_secret": None})


def image_status(image: CachedImage | None) -> ImageStatus | None:
    return ImageStatus(url=without_query(image.url), digest=image.digest) if image else None


def boots_on(verdict: Verdict) -> list[BootPlatform] | None:
    """Sites differ only while the gateway of one is of an earlier release."""
    lists = [image.boots_on for image in verdict.images.values()]
    return [platform for platform in lists[0] if all(platform in other for other in lists)] if lists else None


def other_architecture(machine_class: MachineClass, image: CachedImage) -> Problem | None:
    wanted = machine_class.spec.hardware.architecture
    if wanted is None or any(platform.startswith(wanted) for platform in image.boots_on):
        return None
    return Problem(
        reason=Reason.IMAGE_UNSUPPORTED,
        message=f"spec.hardware.architecture is {wanted}, and the image boots only on {' or '.join(image.boots_on)}.",
        remedy=f"Name an image for {wanted}, or leave that field out.",
    )


def installed_image(host: HostFacts | None) -> ImageStatus | None:
    install = host.install if host else None
    is_whole = install is not None and install.state in (InstallState.INSTALLED, InstallState.RUNNING)
    return image_status(install.image) if install and is_whole else None


def begin_verdict(machine_class: MachineClass, secrets: str, earlier: Verdict | None) -> Verdict:
    """The pin lasts until a person names another image, or asks for the same one anew."""
    image = machine_class.spec.image
    # With no checksum, it is the architecture that chooses among a registry's files.
    choice = image.checksum or machine_class.spec.hardware.architecture
    source = digest(image.url, choice, machine_class.metadata.annotations.get(LOOK_AGAIN))
    verdict = Verdict(spec=digest(machine_class.spec), secrets=secrets, source=source)
    if earlier and earlier.source == source:
        verdict.pinned, verdict.published, verdict.replaced = earlier.pinned, earlier.published, earlier.replaced
        if (earlier.spec, earlier.secrets) == (verdict.spec, secrets):
            verdict.images = earlier.images
    return verdict


def recheck_round(machine_class: MachineClass, now: datetime) -> int:
    """A counter that rises when the checksum file or tag is due to be read again, since nothing signals a change."""
    created = machine_class.metadata.creation_timestamp or now
    is_followed = machine_class.spec.image.may_move and not machine_class.paused
    return max((now - created) // RECHECK_EVERY, 0) if is_followed else 0


def conclude(so_far: Verdict, answers: list[SiteImage]) -> tuple[Verdict, Problem | None]:
    """The verdict, and the first problem of a site: those can end without any change in Kubernetes."""
    verdict = so_far.model_copy(update={"images": {}, "faults": [*so_far.faults], "complete": True})
    if any(answer.problem and answer.problem.reason == Reason.IMAGE_MOVED_ON for answer in answers):
        # One site can no longer get the pinned image. All sites drop it, so that a class never has two images.
        verdict.replaced, verdict.pinned, verdict.published, verdict.complete = so_far.pinned, None, None, False
        return verdict, Problem(reason=Reason.IMAGE_FETCHING, message="The image has moved on, and is fetched anew.")

    verdict.pinned = so_far.pinned or next((answer.image.digest for answer in answers if answer.image), None)
    verdict.published = next((answer.published for answer in answers if answer.published), so_far.published)
    problems = []
    for answer in answers:
        if answer.image and answer.image.digest == verdict.pinned:
            verdict.images[answer.site] = answer.image
            continue
        cause = answer.problem or Problem(reason=Reason.IMAGE_FETCHING, message="It has read another checksum.")
        problem = cause.model_copy(update={"message": f"Site {answer.site}: {cause.message}"})
        if cause.reason in _TRANSIENT and answer.site in so_far.images:
            verdict.images[answer.site] = so_far.images[answer.site]
            if cause.reason != Reason.IMAGE_FETCHING:
                continue
        elif cause.reason == Reason.IMAGE_FETCHING:
            verdict.complete = False
        else:
            verdict.faults.append(problem)
        problems.append(problem)
    return verdict, next(iter(problems), None)


def moved_on(machine_class: MachineClass, verdict: Verdict) -> str | None:
    """What to tell of an image that is no longer the one that the class first verified."""
    target = f"machineclass {machine_class.name} -n {machine_class.namespace}"
    # Flux would remove an annotation of kubectl's, and that would count as asking once more.
    command = f"`kubectl annotate --overwrite --field-manager=temper {target} {LOOK_AGAIN}=$(date +%s)`"
    if verdict.pinned and verdict.published not in (None, verdict.pinned):
        return (
            f"The image has moved on to {verdict.published}. New machines still get {verdict.pinned}, "
            f"for as long as every site has it cached. {command} takes the new one."
        )
    if verdict.pinned and verdict.replaced not in (None, verdict.pinned):
        return (
            f"The image has moved on to {verdict.pinned}, which new machines get, "
            f"since {verdict.replaced} can no longer be had. {command} clears this notice."
        )
    return None
