"""Has a site's gateway fetch and verify a firmware file."""

from activities.runtime.definition import Scope
from temper.api.problems import ROUTINE, Polling
from temper.api.reports import ImageRequest
from temper.state.setup import FirmwareFile


async def verified_digest(scope: Scope, namespace: str, file: FirmwareFile) -> str:
    request = ImageRequest(**file.source.model_dump(), namespace=namespace, is_firmware=True)
    state = await scope.gateway.cache_image(request)
    if problem := state.problem:
        # The gateway words its remedies for a class.
        remedy = problem.remedy.replace("spec.image", "the profile's firmware").replace("the image", "the file")
        message = f"The firmware {file.component} {file.version} is not verified. {problem.message}"
        raise Polling(problem.reason, problem.message if problem.reason in ROUTINE else message, remedy)
    assert state.image
    return state.image.digest
