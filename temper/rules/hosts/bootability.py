"""Whether an image can boot on a server."""

from collections.abc import Sequence

from temper.api.fields import Architecture
from temper.api.host import Hardware, Host
from temper.api.problems import Failed, Held, Polling, Reason, Waiting
from temper.api.reports import AgentReport, CachedImage, FirmwareMode
from temper.rules.hosts.identity import is_server, namespace_flag
from temper.state.record import HostFacts


def architecture_of(host: Host, facts: HostFacts | None) -> Architecture:
    """The spec's word comes first, so that a person can correct a BMC. A server of which nobody tells is amd64."""
    found = facts.hardware.architecture if facts and facts.hardware else None
    return host.spec.architecture or found or "amd64"


def _mode_of(host: Host) -> FirmwareMode:
    return "Legacy" if host.spec.boot.mode == "Legacy" else "UEFI"


def _platform_of(host: Host, facts: HostFacts | None) -> str:
    return f"{architecture_of(host, facts)}/{_mode_of(host)}"


def with_known_architecture(read: Hardware, known: Hardware | None) -> Hardware:
    """What a BMC does not tell, the agent may have told of the same server before."""
    if read.architecture or known is None or known.uuid != read.uuid:
        return read
    return read.model_copy(update={"architecture": known.architecture})


def note_architecture(facts: HostFacts, report: AgentReport) -> None:
    hardware = facts.hardware
    if hardware and hardware.architecture is None and is_server(hardware, report.system_uuid, report.serials):
        hardware.architecture = report.architecture


def objection(host: Host, facts: HostFacts | None, boots_on: Sequence[str]) -> str | None:
    """It completes "The Host is ..."."""
    platform = _platform_of(host, facts)
    return None if platform in boots_on else f"unable to boot the image ({platform}, not {' or '.join(boots_on)})"


def require_bootable(host: Host, facts: HostFacts, image: CachedImage) -> None:
    """By what is known before any boot, so that a reinstall stops while the old system still runs."""
    if ground := objection(host, facts, image.boots_on):
        remedy = "Give the class an image that boots there, or correct the Host's spec.boot.mode or spec.architecture."
        raise Waiting(Reason.IMAGE_CANNOT_BOOT, f"Host {host.name} is {ground}.", remedy)


def require_mode_as_fixed(host: Host, fixed: FirmwareMode | None) -> None:
    """Likewise, for a server whose BMC tells in which mode it would start the agent."""
    if fixed not in (None, _mode_of(host)):
        raise Polling(
            Reason.WRONG_BOOT_MODE,
            f"The server is set to boot in {fixed} mode, and spec.boot.mode is {host.spec.boot.mode}.",
            f"Set spec.boot.mode to {fixed} with {_edit(host)}, or choose {_mode_of(host)} in the firmware's setup.",
        )


def _edit(host: Host) -> str:
    return f"`kubectl edit host {host.name}{namespace_flag(host)}`"


def require_as_specified(host: Host, report: AgentReport, image: CachedImage | None) -> None:
    """The installed system would be started in the mode that the agent was."""
    if report.boot_mode != _mode_of(host):
        by_setup = f"{_mode_of(host)} in the firmware's setup, power the server off, and edit the Host's spec"
        remedy = f"Set spec.boot.mode to {report.boot_mode} with {_edit(host)}. Or choose {by_setup}."
        if image and f"{report.architecture}/{report.boot_mode}" not in image.boots_on:
            remedy = f"Choose {by_setup}. With {report.boot_mode} as spec.boot.mode, it would need another image."
        raise Held(
            Reason.WRONG_BOOT_MODE,
            f"The server started Temper's agent in {report.boot_mode} mode, and spec.boot.mode is "
            f"{host.spec.boot.mode}. Nothing was written.",
            remedy,
        )
    if host.spec.architecture not in (None, report.architecture):
        raise Held(
            Reason.WRONG_ARCHITECTURE,
            f"The server is {report.architecture}, and spec.architecture is {host.spec.architecture}. "
            "Nothing was written.",
            f"Correct spec.architecture with {_edit(host)}.",
        )


def require_bootable_as_reported(image: CachedImage, report: AgentReport) -> None:
    if (platform := f"{report.architecture}/{report.boot_mode}") not in image.boots_on:
        raise Failed(
            Reason.IMAGE_CANNOT_BOOT,
            f"The server is {platform}, and the image boots only on {' or '.join(image.boots_on)}. "
            "Nothing was written.",
            "Give the class an image that boots there and start over, or delete the machine.",
        )
