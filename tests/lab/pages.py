"""Runs the commands of a how-to page, in their order, with a test's own names in place of the page's."""

import re
import shlex

from tests import manual

ASKING = ("retire", "approve", "replace")


class Page:
    def __init__(self, world, page, names, section=None):
        self._world, self._names = world, names
        lines = (line for script in manual.scripts(f"docs/{page}.md", section) for line in script.splitlines())
        self._left = [line for line in lines if not line.startswith("#")]

    def run(self, begins, exit_code=0):
        """Runs the page's next command, which must begin with these words. Returns what it prints."""
        line = self._left.pop(0).partition(" > ")[0]
        assert line.removeprefix("temper ").startswith(begins), line
        own = re.sub("|".join(map(re.escape, self._names)), lambda found: str(self._names[found[0]]), line)
        program, *words = shlex.split(own, comments=True)
        if program == "kubectl":
            return self._world.kubectl(*words)
        done = self._world.ask(*words, *["--yes"] * any(word in ASKING for word in words))
        assert done.returncode == exit_code, done.stderr or done.stdout
        return done.stdout

    def assert_finished(self):
        assert self._left == []
