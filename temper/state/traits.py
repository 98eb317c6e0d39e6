"""The types of operation, and all in which they differ outside their own workflows.

Shared code asks for a trait, and never for a type. CONTRIBUTING.md says how to add one.
"""

from dataclasses import dataclass
from typing import Literal

from temper.api.problems import Reason

OperationType = Literal[
    "Provision", "Reprovision", "Deprovision", "Reboot", "Repair", "Maintenance", "Drain", "Removal", "Erase",
    "Inspect", "BurnIn", "Configure",
]  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Traits:
    needs_machine: bool = True
    """If not, it runs on a free Host, under the Host's own workflow."""

    # What it does
    disrupts: bool = True
    """It takes a machine out of service. So it drains, takes a slot of the budget, and goes before new machines."""
    powers_off: bool = True
    installs: bool = False
    follows_profile: bool = False
    """It brings the server to its profile, as that is when it starts."""
    destroys_data: bool = False
    """Of a system that the machine has had, so `protect` forbids it.

    On a free Host it also lifts a hold, and holds the Host if it is cut short. Any other leaves a hold as it is.
    """
    inspects: bool = False
    """It only looks at a free server."""
    lifts_only: str | None = None
    """The reason of the one hold that its success lifts. Under any other it does not begin."""
    deletes_machine: bool = False
    parks: bool = False
    """It leaves the server off for as long as that is wanted."""
    treats_failure: bool = False
    """The machine counts as Failed until it is over."""
    starts_server_found_off: bool = False
    """Any other operation leaves off a server that a person has powered off."""

    # How it begins and ends
    implied_by: str | None = None
    """What asks for it, where that is not a request."""
    sets_aside: bool = False
    """A failed or unfinished operation that it displaces comes back if it is called off."""
    resumes_install: bool = False
    """An install that it has set aside goes on afterwards, even once the server has been powered off."""
    instead_of_cancelling: str | None = None
    """What to do, if it cannot be cancelled. Any other can be, until its power-off begins."""
    out_of_drain: str | None = None
    """How a person ends a drain that is stuck, where no command does."""


TRAITS: dict[OperationType, Traits] = {
    "Provision": Traits(
        disrupts=False,
        installs=True,
        follows_profile=True,
        implied_by="creating the machine",
        instead_of_cancelling="Delete the machine instead.",
    ),
    "Reprovision": Traits(installs=True, destroys_data=True, sets_aside=True),
    "Deprovision": Traits(
        destroys_data=True,
        deletes_machine=True,
        implied_by="deleting the machine",
        instead_of_cancelling="A deletion cannot be taken back. "
        "The annotation temper.metal/protect keeps the server as it is.",
    ),
    "Reboot": Traits(starts_server_found_off=True),
    "Repair": Traits(treats_failure=True),
    "Maintenance": Traits(
        parks=True,
        instead_of_cancelling="End the Host's maintenance instead.",
        out_of_drain="Ending the maintenance puts all back.",
    ),
    "Drain": Traits(powers_off=False),
    "Removal": Traits(
        parks=True,
        sets_aside=True,
        resumes_install=True,
        instead_of_cancelling="Put it back in its set's replicas or members instead.",
        out_of_drain="Putting the machine back in its set's replicas or members puts all back.",
    ),
    "Erase": Traits(needs_machine=False, disrupts=False, destroys_data=True),
    "Inspect": Traits(needs_machine=False, disrupts=False, inspects=True),
    "Configure": Traits(needs_machine=False, disrupts=False, follows_profile=True),
    "BurnIn": Traits(needs_machine=False, disrupts=False, inspects=True, lifts_only=Reason.BURN_IN_FAILED),
}
