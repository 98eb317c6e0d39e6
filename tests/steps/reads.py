"""The worker's client in the tests of steps, which asks the API server for each object once in a round.

Steps read the same few objects again and again, and no informer runs here. An answer is kept until the round ends or
this process writes the object, so a change by the gateway or a controller may show a round later.
"""

import contextlib
import json
import re

from temper.clients.cache import CachedKube
from temper.clients.kubernetes import Kube
from temper.state.record import Record

KEPT = re.compile(r"(/apis/temper\.metal/[^/]+/namespaces/[^/]+/[^/]+|/api/v1/namespaces/[^/]+/secrets)(/[^/]+)?")


class _ReadingOnce(Kube):
    _answers, _forgotten = None, 0

    @contextlib.contextmanager
    def round(self):
        """Outside one, every read reaches the API server."""
        self._answers = {}
        try:
            yield
        finally:
            self._answers = None
            self._forgotten += 1

    def forget(self, *paths):
        """What was read of these collections and objects, or of all."""
        self._forgotten += 1
        for key in list(answers := self._answers or {}):
            if key[0] in paths or not paths:
                answers.pop(key, None)

    async def request(self, method, path, *arguments, query=None, accept=None):
        key, forgotten, kept = (path, repr(query), accept), self._forgotten, KEPT.match(path)
        if method == "GET" and (text := (self._answers or {}).get(key)):
            return json.loads(text)
        try:
            answer = await super().request(method, path, *arguments, query=query, accept=accept)
            is_current = forgotten == self._forgotten  # or a write has ended meanwhile
        finally:
            if kept and method != "GET":
                self.forget(kept[1], kept[0])
        is_whole = method == "GET" or (method == "PUT" and answer["kind"] == Record.KIND.name)
        if kept and is_whole and is_current and self._answers is not None:
            self._answers[key] = json.dumps(answer)
        return answer


class StepKube(CachedKube, _ReadingOnce):
    """The cache notes the versions of kept answers too."""
