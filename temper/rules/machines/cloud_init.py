"""What cloud-init's result means for an install."""

from temper.api.problems import Expecting, Failed, Problem, Reason
from temper.api.reports import FirstBoot
from temper.state.install import Install, System

_LOG = "/var/log/cloud-init-output.log on the server"
AWAITING_CLOUD_INIT = Problem(
    reason=Reason.AWAITING_CLOUD_INIT,
    message="The system has booted, and cloud-init has not finished with the user data yet.",
    remedy=f"If this lasts, read {_LOG}.",
)


def is_last_call(call: FirstBoot | None) -> bool:
    """The script that an earlier release put on a disk calls once, and says nothing of cloud-init."""
    return call is not None and (call.cloud_init is None or call.cloud_init.finished)


def errors_of(install: Install) -> list[str]:
    call = install.first_boot
    return call.cloud_init.errors if call and call.cloud_init else []


def require_no_error(install: Install) -> None:
    if (errors := errors_of(install)) and install.system == System.IGNITION:  # its call tells only of the network
        remedy = "Look at the network on the server, and correct the user data or the image."
        raise Failed(Reason.CLOUD_INIT_FAILED, f"The first boot failed in {'; '.join(errors)}.", remedy)
    if errors:
        raise Failed(
            Reason.CLOUD_INIT_FAILED,
            f"cloud-init failed in {'; '.join(errors)}.",
            f"Read {_LOG}, and correct the user data or the image.",
        )


def require_success(install: Install) -> None:
    require_no_error(install)
    if not install.adopted and not is_last_call(install.first_boot):
        raise Expecting.of(AWAITING_CLOUD_INIT)
