"""`BmcDriver` over IPMI."""

from collections.abc import Callable

from temper.api.base import Json
from temper.api.host import BmcEvent, Hardware, HealthLevel, Power
from temper.api.problems import Blocked, Polling, Reason
from temper.api.reports import FirmwareMode
from temper.drivers.bmc.ipmi import boot, fru, health, users
from temper.drivers.bmc.ipmi.commands import (
    BUSY,
    CHASSIS_CONTROL,
    CHASSIS_IDENTIFY,
    FORBIDDEN,
    GET_CHASSIS_STATUS,
    GET_SYSTEM_GUID,
    NOT_OFFERED,
    Answer,
)
from temper.drivers.bmc.ipmi.errors import Silence, turned_down, unusable
from temper.drivers.bmc.ipmi.line import Line, Waiting
from temper.drivers.bmc.protocol import Access, BootDevice, Configurator, VirtualCd
from temper.rules.hosts.identity import identify, uuid_of_guid, uuid_of_serials
from temper.rules.hosts.setup import ONLY_IPMI, USE_REDFISH
from temper.rules.network.destinations import Destinations
from temper.state.console import ConsolePort

POWER_DOWN, POWER_UP, SOFT_SHUTDOWN = 0, 1, 5
LONGEST_BLINK_SECONDS = 255


class Bmc:
    def __init__(self, access: Access, destinations: Destinations, waiting: Waiting, known: Hardware | None) -> None:
        self._access = access
        self._known = known
        self._line = Line(access, destinations, waiting)
        self._fru: fru.Inventory | None = None
        self.uuid = ""
        self.power = Power.UNKNOWN
        self.health: HealthLevel | None = None

    def connect(self) -> None:
        self.uuid = self._identity()
        self.read_power()

    def certificate(self) -> None:
        """IPMI has none."""

    def close(self) -> None:
        self._line.hang_up()

    @property
    def fixed_mode(self) -> FirmwareMode | None:
        return None

    @property
    def virtual_cd(self) -> VirtualCd:
        raise self._no_media()

    @property
    def configurator(self) -> Configurator:
        raise unusable(self._access.address, ONLY_IPMI, USE_REDFISH)

    def read_power(self) -> Power:
        status = self._line.read(GET_CHASSIS_STATUS, at_least=1)
        self.power, self.health = Power.ON if status[0] & 1 else Power.OFF, health.level(status)
        return self.power

    def hardware(self) -> Hardware:
        try:
            found = self._inventory()
        except fru.Unreadable:  # `connect` has done without it, so the server is known by its UUID
            found = fru.Inventory()
        return Hardware(
            uuid=self.uuid,
            manufacturer=found.manufacturer,
            model=found.model,
            serial=found.serials.product or found.serials.board,
            serials=found.serials if uuid_of_serials(found.serials) else None,
        )

    def with_parts(self, hardware: Hardware) -> Hardware:
        return hardware  # IPMI tells of none

    def critical_events(self) -> list[BmcEvent]:
        return health.critical_events(self._line)

    def console_ports(self) -> list[ConsolePort]:
        return [ConsolePort(protocol="IPMI")]  # to ask for it costs no more than to ask whether it is there

    def check_fitness(self, agent_from: BootDevice) -> None:
        if agent_from == BootDevice.CD:
            raise self._no_media()
        boot.describe(self._line, self._access.boot_mode)

    def needs(self) -> dict[str, Callable[[], str]]:
        return {
            "Login": lambda: f"With cipher suite {self._line.suite}, and the privilege Operator.",
            "Power control": lambda: "On by power up; off by a soft shutdown, and then power down.",
            "Network boot": lambda: boot.describe(self._line, self._access.boot_mode),
        }

    def recording(self) -> dict[str, Json]:
        raise Polling(Reason.BMC_UNSUPPORTED, "Only a BMC's Redfish pages can be recorded.", "Leave out --record.")

    def doubts(self) -> list[str]:
        by_serial = self._fru is not None and uuid_of_serials(self._fru.serials) == self.uuid
        found = {
            "It lacks cipher suite 17, so Temper uses suite 3, which rests on SHA-1.": self._line.suite == 3,
            "It is known by a serial number, which its firmware must show the agent too.": by_serial,
        }
        return [doubt for doubt, holds in found.items() if holds]

    def password_lengths(self) -> tuple[int | None, int | None]:
        users.own_id(self._line, self._access.username)
        return None, users.SHORT_FIELD

    def set_password(self, password: bytes) -> None:
        users.set_password(self._line, self._access.username, password)

    def power_on(self) -> None:
        self._switch(POWER_UP, Power.ON)

    def power_off(self) -> None:
        self._switch(POWER_DOWN, Power.OFF)

    def shut_down(self) -> bool:
        # Some BMCs do this by pressing the power button, which would start a server that is off.
        if self.read_power() == Power.OFF:
            return True
        answer = self._control(SOFT_SHUTDOWN, Power.OFF)
        if answer.code in BUSY:
            raise turned_down(self._access.address, CHASSIS_CONTROL, answer)
        return not answer.code

    def boot_once_from(self, device: BootDevice) -> None:
        if device == BootDevice.CD:
            raise self._no_media()
        boot.boot_once_from(self._line, device, self._access.boot_mode)

    def locate(self, *, on: bool) -> str | None:
        # The second byte keeps it on for good. A BMC that does not take that blinks for as long as it can.
        for data in ((0, 1), (LONGEST_BLINK_SECONDS,)) if on else ((0,),):
            if not (answer := self._line.ask(CHASSIS_IDENTIFY, *data)).code:
                return None
        if answer.code in (*NOT_OFFERED, FORBIDDEN):
            return f"The BMC refuses to switch the locator LED, with {answer.meaning}."
        raise turned_down(self._access.address, CHASSIS_IDENTIFY, answer)

    def _inventory(self) -> fru.Inventory:
        # No cached_property: under Python 3.11 all instances share its lock, so a silent BMC would hold up the others.
        self._fru = self._fru or fru.read(self._line)
        return self._fru

    def _identity(self) -> str:
        answer = self._line.ask(GET_SYSTEM_GUID)
        if answer.code in (FORBIDDEN, *BUSY):
            raise turned_down(self._access.address, GET_SYSTEM_GUID, answer)
        guid = None if answer.code else uuid_of_guid(answer.data)  # OpenBMC says "unspecified error" if it has none
        if uuid := identify(self._known, guid, lambda: self._inventory().serials):
            return uuid
        raise unusable(
            self._access.address,
            "it reports neither a UUID nor a board's or product's serial number that tells this server from others",
            "Write a serial number to its FRU and its DMI data with the vendor's tool.",
        )

    def _switch(self, control: int, outcome: Power) -> None:
        if (answer := self._control(control, outcome)).code:
            raise turned_down(self._access.address, CHASSIS_CONTROL, answer)

    def _control(self, control: int, outcome: Power) -> Answer:
        """Never sent twice. If it is refused or its answer is lost, the power tells whether anything is left to do."""
        try:
            answer = self._line.ask_once(CHASSIS_CONTROL, control)
        except Silence:
            if self.read_power() != outcome:
                raise
            return Answer(0)
        return Answer(0) if answer.code and self.read_power() == outcome else answer

    def _no_media(self) -> Blocked:
        remedy = "Boot the server from the network, or give the BMC's Redfish address."
        return unusable(self._access.address, "IPMI has no virtual media", remedy)
