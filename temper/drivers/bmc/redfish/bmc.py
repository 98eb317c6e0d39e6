"""`BmcDriver` and `VirtualCd` over Redfish."""

import contextlib
import functools
from collections.abc import Callable

from sushy.exceptions import HTTPError

from temper.api.base import Json
from temper.api.host import BmcEvent, Hardware, HealthLevel, Power
from temper.api.reports import FirmwareMode
from temper.drivers.bmc.protocol import Access, BootDevice, PasswordRefused, VirtualCd
from temper.drivers.bmc.redfish import accounts, boot, console_ports, dell, firmware, health, locator, parts, recording
from temper.drivers.bmc.redfish.configurator import Configurator
from temper.drivers.bmc.redfish.errors import Unsupported, translated
from temper.drivers.bmc.redfish.extras import Extras
from temper.drivers.bmc.redfish.line import Line
from temper.drivers.bmc.redfish.media import Media
from temper.drivers.bmc.redfish.sessions import Sessions
from temper.drivers.bmc.redfish.system import System
from temper.rules.hosts.identity import as_known
from temper.state.console import ConsolePort

POWER_ON = ("On", "ForceOn")
POWER_OFF = ("ForceOff",)


class Bmc:
    def __init__(
        self,
        access: Access,
        redact: Callable[[str], str],
        sessions: Sessions | None = None,
        known_as: str | None = None,
    ) -> None:
        """Without `sessions`, the visit has a session of its own, which `close` ends."""
        self._access = access
        self._mode: FirmwareMode = "Legacy" if access.boot_mode == "Legacy" else "UEFI"
        self._redact = redact
        self._known_as = known_as
        self._cleanup = contextlib.ExitStack()
        sessions = sessions or self._cleanup.enter_context(contextlib.closing(Sessions()))
        with translated(access.address, redact):
            self._line = Line(sessions, self._cleanup.enter_context(sessions.borrow(access)))
        self._cleanup.callback(self._line.hang_up)

    def connect(self) -> None:
        """On a session that is already open, this takes one request."""
        with self._translated():
            self._system = System(self._line, self._access.address)
            self._media = Media(self._system)

    def certificate(self) -> str | None:
        with self._translated():
            return self._line.login.wire.certificate()

    def close(self) -> None:
        self._cleanup.close()

    @property
    def uuid(self) -> str:
        with self._translated():
            return as_known(self._known_as, self._system.uuid)

    @property
    def power(self) -> Power:
        return self._system.power

    @property
    def fixed_mode(self) -> FirmwareMode | None:
        with self._translated():
            return boot.fixed_mode(self._system)

    @property
    def virtual_cd(self) -> VirtualCd:
        return self

    @property
    def configurator(self) -> Configurator:
        return Configurator(self._system, self._translated, self._redact)

    def read_power(self) -> Power:
        with self._translated():
            self._system.refresh()
        return self.power

    def hardware(self) -> Hardware:
        with self._translated():
            return self._system.hardware().model_copy(
                update={"uuid": self.uuid, "firmware": firmware.versions_if_told(self._system)}
            )

    def with_parts(self, hardware: Hardware) -> Hardware:
        with self._translated():
            return parts.with_parts(Extras(self._line), self._system.json, hardware)

    @property
    def health(self) -> HealthLevel | None:
        return health.level(self._system.json)

    def critical_events(self) -> list[BmcEvent]:
        with self._translated():
            events = health.critical_events(Extras(self._line), self._system)
        return [event.model_copy(update={"message": self._redact(event.message)}) for event in events]

    def console_ports(self) -> list[ConsolePort]:
        with self._translated():
            return console_ports.read(Extras(self._line), self._system)

    def check_fitness(self, agent_from: BootDevice) -> None:
        with self._translated():
            for names in (POWER_ON, POWER_OFF):
                self._required_reset(names)
            if agent_from == BootDevice.NETWORK:
                boot.check_network_boot(self._system, self._mode)
            else:
                dell.manager_that_needs_import(self._system)
                self._media.check_fitness()

    def needs(self) -> dict[str, Callable[[], str]]:
        def translating(check: Callable[[], str]) -> str:
            with self._translated():
                return check()

        checks = {
            "Login": lambda: "With a session." if self._line.login.token else "With Basic authentication.",
            "Power control": self._describe_power,
            "Virtual CD": self._media.describe,
            "Boot override": lambda: boot.describe(self._system, self._mode, self._access.cd_boot_target),
        }
        return {name: functools.partial(translating, check) for name, check in checks.items()}

    def recording(self) -> dict[str, Json]:
        with self._translated():
            return recording.record(self._line, self._access.address)

    def doubts(self) -> list[str]:
        with self._translated():
            unasked = "It cannot ask the system to shut down, so its power will be cut."
            return [unasked] * (not self._offers("GracefulShutdown")) + boot.doubts(self._system, self._mode)

    def password_lengths(self) -> tuple[int | None, int | None]:
        with self._translated():
            return accounts.lengths(self._line, self._access.username)

    def set_password(self, password: bytes) -> None:
        with self._translated():
            try:
                accounts.set_password(self._line, self._access.username, password)
            except PasswordRefused as refused:
                raise PasswordRefused(self._redact(str(refused))) from None

    def power_on(self) -> None:
        with self._translated():
            self._reset(self._required_reset(POWER_ON), Power.ON, Power.POWERING_ON)

    def power_off(self) -> None:
        with self._translated():
            self._reset(self._required_reset(POWER_OFF), Power.OFF)

    def shut_down(self) -> bool:
        with self._translated():
            try:
                if offered := self._offers("GracefulShutdown"):
                    self._reset("GracefulShutdown", Power.OFF, Power.POWERING_OFF)
            except HTTPError as error:
                if error.status_code != 403:
                    raise
                return False
            return offered

    def boot_once_from(self, device: BootDevice) -> None:
        with self._translated():
            if device == BootDevice.CD:
                boot.boot_once_from_cd(self._system, self._mode, self._access.cd_boot_target)
            elif device == BootDevice.NETWORK:
                boot.boot_once_from_network(self._system, self._mode)
            else:
                boot.boot_once_from_disk(self._system, self._mode)

    def locate(self, *, on: bool) -> str | None:
        with self._translated():
            return locator.switch(self._system, on=on)

    def insert(self, url: str) -> None:
        with self._translated():
            self._media.insert(url)

    def eject(self) -> None:
        with self._translated():
            self._media.eject()

    def eject_from(self, origin: str) -> None:
        with self._translated():
            self._media.eject_from(origin)

    def _describe_power(self) -> str:
        asking = "GracefulShutdown, and then " * self._offers("GracefulShutdown")
        return f"On by {self._required_reset(POWER_ON)}; off by {asking}{self._required_reset(POWER_OFF)}."

    def _reset(self, kind: str, *outcomes: Power) -> None:
        # Many BMCs refuse a command for the state that they are already in.
        target = self._system.json["Actions"]["#ComputerSystem.Reset"]["target"]
        self._line.command(lambda: self._line.post(target, {"ResetType": kind}), lambda: self.read_power() in outcomes)

    def _offers(self, kind: str) -> bool:
        action = (self._system.json.get("Actions") or {}).get("#ComputerSystem.Reset") or {}
        return bool(action) and kind in (action.get("ResetType@Redfish.AllowableValues") or [kind])

    def _required_reset(self, kinds: tuple[str, ...]) -> str:
        if kind := next(filter(self._offers, kinds), None):
            return kind
        raise Unsupported(f"it does not offer the reset type {kinds[0]}")

    def _translated(self) -> contextlib.AbstractContextManager[None]:
        def redact(text: str) -> str:
            token = self._line.login.token
            return self._redact(text.replace(token, "***") if token else text)

        return translated(self._access.address, redact)
