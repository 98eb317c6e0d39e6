"""Puts the parts together, and feeds them from the worker's watches."""

from functools import partial

from activities.runtime.definition import Scope
from temper.api.console_request import ConsoleRequest
from temper.api.core import Secret
from temper.api.host import Host
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.state.record import Record
from workers.consoles.attachments import Attachments
from workers.consoles.keeping import Sweeper
from workers.consoles.opening import Opener
from workers.consoles.tasks import Tasks
from workers.consoles.watches import Watches


class Consoles:
    def __init__(self, scope: Scope) -> None:
        opener, cache = Opener(scope), scope.kube.cache
        self._tasks, self._sweeper = Tasks(), Sweeper(scope)
        watches = Watches(scope, opener, self._tasks)
        self.watch = watches.begin
        cache.follow(scope.kube, [ConsoleRequest], scope.settings.served_namespaces)
        for kind, listener in (
            (Record.KIND, watches.note_record),
            (Record.KIND, self._sweeper.note_record),
            (Secret.KIND, self._sweeper.note_secret),
            (ConsoleRequest.KIND, Attachments(scope, opener, watches, self._tasks).note_request),
        ):
            for shelf in cache.shelves_of(kind).values():
                shelf.listeners.append(listener)
        for model in (Host, MetalMachine, TemperMachine):
            for shelf in cache.shelves_of(model.KIND).values():
                shelf.listeners.append(partial(watches.note_pause, model))

    async def run(self) -> None:
        try:
            await self._sweeper.run()
        finally:
            await self._tasks.stop()  # which frees each console at its BMC
