"""`python -I galaxy.py FOLDER ARGUMENT...` is ansible-galaxy, kept to that folder and to the proxy.

A requirement may name any path or URL, and so may those that it depends on, which nobody sees before they are
installed. So what ansible-galaxy does is checked, and not what it is given.
"""

import importlib
import mimetypes
import os
import runpy
import ssl
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_SYSTEM = ("/dev/null", "/dev/urandom", "/etc/os-release", "/usr/lib/os-release", "/usr/share/zoneinfo")
_READS = ("os.listdir", "os.scandir")
_WRITES = {"os.mkdir": 1, "os.chmod": 1, "os.rename": 2, "os.link": 2, "shutil.rmtree": 1}
"""With the number of arguments that are paths."""
_GIT_OPTIONS = ("--", "--depth=1", "--prefix", "--output")


class Guard:
    def __init__(self, folder: str) -> None:
        self._own = [folder]
        trusted = [path for path in ssl.get_default_verify_paths()[:2] if path]
        self._readable = [folder, *map(os.path.realpath, [*sys.path, *_SYSTEM, *trusted])]
        self._proxy = ("127.0.0.1", urlsplit(os.environ["https_proxy"]).port)  # curl reads this one

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            writes = arguments[2] & (os.O_WRONLY | os.O_RDWR)
            _require_within(arguments[0], [*self._own, os.devnull] if writes else self._readable)
        elif event in _READS:
            _require_within(arguments[0] or ".", self._readable)
        elif event in _WRITES:
            for path in arguments[: _WRITES[event]]:
                _require_within(path, self._own)
        elif event == "socket.connect" and arguments[1] != self._proxy:
            raise PermissionError("a requirement may use only HTTPS, HTTP and SSH")
        elif event == "subprocess.Popen":
            self._check_command([os.fsdecode(word) for word in arguments[1]], os.fsdecode(arguments[2] or "."))

    def _check_command(self, words: list[str], where: str) -> None:
        options = [word for word in words if word.startswith("-")]
        unknown = [word for word in options if word not in _GIT_OPTIONS and word.partition("=")[0] not in _GIT_OPTIONS]
        if Path(words[0]).name != "git" or unknown:
            raise PermissionError("a requirement may use no other program than git, and give it no option")
        outputs = [word.partition("=")[2] for word in options if word.startswith("--output")]
        for path in [".", *outputs, *(words[-1:] if words[1] == "clone" else ())]:
            _require_within(Path(where, path), self._own)


def _require_within(path: Any, roots: list[str]) -> None:
    if isinstance(path, int):
        return
    real = os.path.realpath(os.fsdecode(path))
    if not any(real == root or real.startswith(root + os.sep) for root in roots):
        raise PermissionError(13, "a requirement may not name a file outside the repository", os.fsdecode(path))


if __name__ == "__main__":
    # These read the system's files as they start.
    importlib.import_module("ansible.cli")
    mimetypes.init()
    sys.addaudithook(Guard(os.path.realpath(sys.argv.pop(1))))
    runpy.run_module("ansible.cli.galaxy", run_name="__main__", alter_sys=True)
