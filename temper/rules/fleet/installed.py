"""A role or a playbook that is installed where Ansible runs can change with no edit of any resource."""

import re
from collections.abc import Mapping

from temper.api.base import digest
from temper.api.node_service import NodeServiceSpec
from temper.api.problems import Problem, Reason
from temper.state.service_record import Reading, ServiceFacts

_NAMES_SOMETHING = re.compile(
    r"\b(roles|(include|import)_(role|tasks|playbook|vars)|vars_files)\b|\bscript[\"']?:|\bsrc[\"']?[:=] ?[\"']?/"
)
UNREAD = "no worker has read it yet"


def body_of(service: NodeServiceSpec) -> str:
    repository = (service.git.url, service.git.ref) if service.git else ()
    return digest(service.playbook_contents, service.playbook, service.role, *repository)


def may_use_installed(service: NodeServiceSpec) -> bool:
    """A cheap text search, so that self-contained playbooks need no reading by a worker."""
    return service.playbook_contents is None or bool(_NAMES_SOMETHING.search(service.playbook_contents))


def readings_of(service: NodeServiceSpec, facts: ServiceFacts | None) -> dict[str, Reading] | None:
    """The current readings, by site. None for a service that uses nothing installed."""
    if not may_use_installed(service):
        return None
    return facts.sites if facts and facts.handled == body_of(service) else {}


def note_reading(facts: ServiceFacts, body: str, site: str, sites: list[str], reading: Reading) -> None:
    """Changes `facts`: stores this site's reading, and drops those of another playbook or of sites not in `sites`."""
    kept = {name: known for name, known in facts.sites.items() if name in sites and facts.handled == body}
    # A restore clears `handled`, but the readings from before it are still of the same playbook.
    earlier = facts.sites.get(site) if facts.handled in (body, None) else None
    first = (earlier and earlier.first) or (reading.content if reading.image is None else None)
    facts.handled, facts.sites = body, kept | {site: reading.model_copy(update={"first": first})}


def in_image(image: str) -> Reading:
    """The reading for Jobs. A worker cannot see inside their image, so the image's name stands for its content."""
    doubt = None if "@sha256:" in image else f"it is in the image {image}, which is not named by its digest"
    return Reading(content=digest(image), image=image, doubt=doubt if image else "there is no image to run it from")


def with_image(reading: Reading, image_of_set: str | None) -> Reading:
    return in_image(image_of_set) if image_of_set and reading.image is not None else reading


def absences(name: str, readings: Mapping[str, Reading] | None) -> list[Problem]:
    return [
        Problem(
            reason=Reason.INPUT_MISSING,
            message=f"NodeService {name} needs {reading.missing}, which the worker of site {site} does not have.",
            remedy="Correct the name, or install it there.",
        )
        for site, reading in (readings or {}).items()
        if reading.missing
    ]


def awaiting_reading(name: str, site: str) -> Problem:
    message = f"A worker of {site} has yet to read the role or playbook that {name} runs."
    return Problem(reason=Reason.AWAITING_READING, message=message, remedy="If this lasts, check that one runs there.")


def why_unchecked(readings: Mapping[str, Reading]) -> str | None:
    """Why it is not known whether all that a service names exists."""
    for reading in readings.values():
        if reading.image is not None:
            return "it runs in an image, into which only a play can look"
        if reading.doubt:
            return reading.doubt
    return None
