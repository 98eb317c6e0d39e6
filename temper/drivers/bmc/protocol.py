"""What Temper needs of a BMC, whichever protocol the BMC speaks."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from temper.api.base import Json
from temper.api.host import BmcEvent, BootMode, CdBootTarget, Hardware, HealthLevel, Power
from temper.api.raid import FoundController
from temper.api.reports import FirmwareMode
from temper.state.bmc_readings import Allowed, BiosSettings, Update
from temper.state.console import ConsolePort
from temper.state.raid import VolumeChange


@dataclass(frozen=True)
class Access:
    address: str
    username: bytes = field(repr=False)
    password: bytes = field(repr=False)
    ca: bytes | None = field(repr=False)
    verify: bool
    cd_boot_target: CdBootTarget | None = None
    boot_mode: BootMode = "UEFI"
    ssh_host_key: str | None = None

    @property
    def is_ipmi(self) -> bool:
        return self.address.startswith("ipmi://")

    @property
    def secrets(self) -> tuple[bytes, ...]:
        """What a BMC may quote back in an error."""
        return self.username, self.password, self.username + b":" + self.password


class LoginRefused(Exception):
    """Not to be tried again with the same credentials: BMCs lock accounts."""


class PasswordRefused(Exception):
    """The BMC has certainly not changed the password. The text gives the cause and the cure."""


class ChangeRefused(Exception):
    """The BMC will not take this setting or firmware, however often it is asked. The text is its reason."""


class BootDevice(Enum):
    CD = auto()
    DISK = auto()
    NETWORK = auto()


class VirtualCd(Protocol):
    def insert(self, url: str) -> None:
        """Replaces whatever is in the drive."""

    def eject(self) -> None: ...

    def eject_from(self, origin: str) -> None:
        """Ejects only an image whose URL begins with `origin`."""


class Configurator(Protocol):
    """A server's BIOS settings, firmware and RAID. A change may raise `ChangeRefused`."""

    def settings(self) -> BiosSettings:
        """Those in effect."""

    def allowed(self, names: Collection[str]) -> dict[str, Allowed]:
        """As far as the BMC tells."""

    def change_settings(self, attributes: Mapping[str, str], secure_boot: bool | None) -> None:
        """For the next POST. It is safe to repeat."""

    def has_posted(self) -> bool:
        """As of the last read of the power, and with no request. False, too, if the BMC does not tell."""

    def shows_last_post(self) -> bool:
        """Likewise: the server is off, and its POST still shows as over. So it may, too, early in the next one."""

    def versions(self) -> dict[str, str]:
        """By component."""

    def can_update(self) -> bool: ...

    def start_update(self, url: str, *, at_post: bool) -> str | None:
        """Returns its task. `at_post`: the BMC is to leave the writing to the next POST, if it can."""

    def update_progress(self, task: str | None) -> Update: ...

    def running_update(self) -> str | None:
        """Names an update that the BMC is at work on, whoever began it. None, too, if its tasks cannot be read."""

    def tasks(self) -> list[str]:
        """Those that the BMC lists, whatever they are for."""

    def controllers(self) -> list[FoundController]:
        """Those that can make RAID volumes, or have some."""

    def change_volume(self, change: VolumeChange) -> str | None:
        """Returns its task. It is not safe to repeat."""


class BmcDriver(Protocol):
    """One visit to one server's BMC, from `connect` to `close`.

    A method that sends a request blocks, so call it from a thread. It raises `LoginRefused` or a kind of `Blocked`.
    A power command returns once the BMC has accepted it, and the caller watches for it to take effect.
    """

    def connect(self) -> None:
        """Logs in, and reads `uuid` and `power`."""

    def certificate(self) -> str | None:
        """The one that the BMC shows, in PEM form and unchecked. It needs no `connect`, and sends no login."""

    def close(self) -> None:
        """Does not wait for the BMC. A thread that is still in another method sends no further request."""

    @property
    def uuid(self) -> str: ...

    @property
    def power(self) -> Power:
        """As of the last read."""

    @property
    def fixed_mode(self) -> FirmwareMode | None:
        """The mode in which the server is known to boot, whichever Temper asks for."""

    @property
    def virtual_cd(self) -> VirtualCd: ...

    @property
    def configurator(self) -> Configurator: ...

    def read_power(self) -> Power: ...

    def hardware(self) -> Hardware: ...

    def with_parts(self, hardware: Hardware) -> Hardware:
        """Adds the processor, disks, NICs and GPUs, as far as the BMC tells them. That may take many requests."""

    @property
    def health(self) -> HealthLevel | None:
        """As of the last read of the power."""

    def critical_events(self) -> list[BmcEvent]:
        """Empty if the log cannot be read."""

    def console_ports(self) -> list[ConsolePort]:
        """The better first. Empty if the BMC tells of none."""

    def check_fitness(self, agent_from: BootDevice) -> None:
        """Raises unless the BMC offers all that an install needs whose agent boots from there. It only reads."""

    def needs(self) -> dict[str, Callable[[], str]]:
        """By its name, a check of each thing that an install needs. It says how Temper will do that, or raises."""

    def recording(self) -> dict[str, Json]:
        """By file name, what Temper reads of this BMC, with nothing that identifies it. It needs no `connect`."""

    def doubts(self) -> list[str]:
        """Warnings for `temper doctor`, about what may not stop an install. No request is sent."""

    def password_lengths(self) -> tuple[int | None, int | None]:
        """The least and the most, where the BMC tells. Raises `PasswordRefused` if it cannot change the account's."""

    def set_password(self, password: bytes) -> None:
        """Of the account that is logged in. After any error but `PasswordRefused`, the BMC may have either."""

    def power_on(self) -> None: ...

    def power_off(self) -> None: ...

    def shut_down(self) -> bool:
        """Asks the running system to power off. Returns False if the BMC cannot or will not ask."""

    def boot_once_from(self, device: BootDevice) -> None: ...

    def locate(self, *, on: bool) -> str | None:
        """Switches the LED by which the server is found. Returns why this BMC cannot, if so."""
