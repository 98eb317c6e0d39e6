"""`Configurator` over Redfish."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping

from sushy.exceptions import HTTPError

from temper.api.raid import FoundController
from temper.drivers.bmc.protocol import ChangeRefused
from temper.drivers.bmc.redfish import bios, firmware, storage
from temper.drivers.bmc.redfish.errors import explained, mentions
from temper.drivers.bmc.redfish.extras import if_told
from temper.drivers.bmc.redfish.line import is_not_yet
from temper.drivers.bmc.redfish.system import System
from temper.state.bmc_readings import Allowed, BiosSettings, Update
from temper.state.raid import VolumeChange


class Configurator:
    def __init__(
        self,
        system: System,
        translated: Callable[[], contextlib.AbstractContextManager[None]],
        redact: Callable[[str], str],
    ) -> None:
        self._system = system
        self._translated = translated
        self._redact = redact

    def settings(self) -> BiosSettings:
        with self._translated():
            return bios.read(self._system)

    def allowed(self, names: Collection[str]) -> dict[str, Allowed]:
        with self._translated():
            return bios.allowed(self._system, names)

    def change_settings(self, attributes: Mapping[str, str], secure_boot: bool | None) -> None:
        with self._translated(), self._refusing():
            bios.change(self._system, attributes, secure_boot)

    def has_posted(self) -> bool:
        with self._translated():
            return bios.has_posted(self._system)

    def shows_last_post(self) -> bool:
        with self._translated():
            return bios.shows_last_post(self._system)

    def versions(self) -> dict[str, str]:
        with self._translated():
            return firmware.versions(self._system)

    def can_update(self) -> bool:
        with self._translated():
            return bool(firmware.simple_update(self._system.line))

    def start_update(self, url: str, *, at_post: bool) -> str | None:
        with self._translated(), self._refusing():
            return firmware.start(self._system.line, url, at_post=at_post)

    def update_progress(self, task: str | None) -> Update:
        with self._translated():
            update = firmware.progress(self._system.line, task)
            return Update(update.state, self._redact(update.said))

    def running_update(self) -> str | None:
        with self._translated():
            task = if_told(lambda: firmware.running(self._system.line))
            return task and self._redact(task)

    def tasks(self) -> list[str]:
        with self._translated():
            return firmware.listed_tasks(self._system.line)

    def controllers(self) -> list[FoundController]:
        with self._translated():
            return storage.controllers(self._system)

    def change_volume(self, change: VolumeChange) -> str | None:
        with self._translated(), self._refusing():
            return storage.send(self._system, change)

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except HTTPError as error:
            is_busy = is_not_yet(error) or mentions(error, "ResourceInUse", "UpdateInProgress")
            if error.status_code not in (400, 403, 405, 422, 501) or is_busy:
                raise
            raise ChangeRefused(self._redact(explained(error))) from None
