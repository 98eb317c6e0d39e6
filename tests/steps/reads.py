"""The worker's client in the tests of steps, which asks the API server for an object only once it has changed.

Steps read the same few objects again and again. An answer is kept until this process writes the object, or the listing
before a round shows that someone else has. So a change by the gateway or a controller may show a round later.
"""

import contextlib
import json
import re

from temper.clients.cache import CachedKube
from temper.clients.kubernetes import Kube
from temper.state.record import Record

KEPT = re.compile(r"(/apis/temper\.metal/[^/]+/namespaces/[^/]+/[^/]+|/api/v1/namespaces/[^/]+/secrets)(/[^/]+)?")


class _ReadingOnce(Kube):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._answers, self._listed, self._forgotten, self._is_in_round = {}, set(), 0, False

    @contextlib.contextmanager
    def round(self):
        """Outside one, every read reaches the API server."""
        self._is_in_round = True
        try:
            yield
        finally:
            self._is_in_round = False

    def note_write(self, path):
        if written := KEPT.match(path):
            self._forget(written[1], written[0])

    def _forget(self, *paths):
        self._forgotten += 1
        self._answers = {key: answer for key, answer in self._answers.items() if key[0] not in paths}

    def note_listing(self, collection, versions):
        """`versions`: that of each object in the collection, by name."""
        self._listed.add(collection)
        outdated = [
            path
            for (path, *_), (version, _) in self._answers.items()
            if path.rpartition("/")[0] == collection and versions.get(path.rpartition("/")[2]) != version
        ]
        self._forget(collection, *outdated)

    async def request(self, method, path, *arguments, query=None, accept=None):
        key, forgotten, kept = (path, repr(query), accept), self._forgotten, KEPT.fullmatch(path)
        if method == "GET" and self._is_in_round and key in self._answers:
            return json.loads(self._answers[key][1])
        try:
            answer = await super().request(method, path, *arguments, query=query, accept=accept)
            is_current = forgotten == self._forgotten  # or a write has ended meanwhile
        finally:
            if method != "GET":
                self.note_write(path)
        is_whole = method == "GET" or (method == "PUT" and answer["kind"] == Record.KIND.name)
        if kept and kept[1] in self._listed and is_whole and is_current:
            self._answers[key] = answer["metadata"]["resourceVersion"], json.dumps(answer)
        return answer


class StepKube(CachedKube, _ReadingOnce):
    """The cache notes the versions of kept answers too."""
