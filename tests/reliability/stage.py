"""Plays scenes side by side in one lab, each in a namespace of its own and under the invariant checker."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World


class Stage:
    """A scene is a generator that takes a World. It yields where its work stands and waits, and checks how it ends."""

    def __init__(self, lab, scenes):
        unused = [server["name"] for server in lab.servers()]
        self.worlds = {name: World(lab, name, unused) for name in scenes}
        self._observers = {name: Observer(world) for name, world in self.worlds.items()}
        self._scenes = {name: scene(self.worlds[name]) for name, scene in scenes.items()}
        self._failures = {}

    def advance(self):
        """Until each scene has yielded. One that fails drops out, and `finish` says so."""
        self._side_by_side(lambda name: next(self._scenes[name]))

    def finish(self):
        """Returns all that the invariant checker has seen."""
        seen = []

        def play_out(name):
            for _ in self._scenes[name]:
                pass
            self.worlds[name].until_converged()
            seen.extend(observations := self._observers[name].finish(calm=True))
            breaches = check_invariants(observations)
            assert breaches == [], breaches

        self._side_by_side(play_out)
        if self._failures:
            raise ExceptionGroup(f"These scenes failed: {', '.join(self._failures)}", list(self._failures.values()))
        return seen

    def _side_by_side(self, act):
        began, names = time.monotonic(), [name for name in self._scenes if name not in self._failures]
        with ThreadPoolExecutor(len(self._scenes)) as threads:
            endings = {name: threads.submit(act, name) for name in names}
        for name, ending in endings.items():
            if failure := ending.exception():
                failure.add_note(f"In the scene {name}.")
                self._failures[name] = failure
        print(f"{len(names)} scenes went on for {time.monotonic() - began:.0f} s. Failed: {list(self._failures)}")
