"""One repository, as a service names it: the commit of its ref, and that commit's files."""

import asyncio
import contextlib
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from yarl import URL

from temper.api.node_service import GitSource
from temper.api.problems import Blocked, Polling, Reason, Waiting
from temper.drivers.ansible.local import MEMORY
from temper.drivers.ansible.player.protocol import COLLECTIONS, REPOSITORY, ROLES
from temper.drivers.git import archive
from temper.drivers.git.login import Login, address_of, for_https, for_ssh, trusting
from temper.drivers.git.programs import Programs
from temper.drivers.git.proxy import Proxy, allowed_addresses, connect
from temper.rules.network.destinations import Destinations

ASK_SECONDS = 30
FETCH_SECONDS = 240
"""For all commands together, so that the fault is reported before the round of readings is given up."""
ABANDONED_SECONDS = 600
FOLDER_PREFIX = "temper-git-"
_COMMIT = re.compile(r"[0-9a-fA-F]{40}")
_GALAXY = Path(__file__).with_name("galaxy.py")
_INHERITED = ("PATH", "ANSIBLE_GALAXY_SERVER")
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "safe.bareRepository": "explicit",  # else files in a commit could pass for a repository, with its settings
    "gc.auto": "0",
    "maintenance.auto": "false",
    "advice.detachedHead": "false",
}


class Repository:
    def __init__(self, git: GitSource, programs: Programs, root: Path) -> None:
        self._source = git
        self._programs = programs
        self._root = root
        self._files = root / REPOSITORY
        self._wanted = git.ref
        self._began = time.monotonic()

    async def resolve(self) -> str:
        """The commit that the ref names now. As in git, a tag comes before a branch of its name."""
        url, ref = self._source.url, self._source.ref
        if _COMMIT.fullmatch(ref):
            return ref.lower()
        names = [ref, f"refs/tags/{ref}", f"refs/heads/{ref}"]
        patterns = [name + peeled for name in names for peeled in ("", "^{}")]
        listing = await self._git("ls-remote", "--", url, *patterns, seconds=ASK_SECONDS)
        commits = {name: commit for commit, name in re.findall(r"^([0-9a-f]{40})\t(.+)$", listing, re.MULTILINE)}
        for name in names:
            if name in commits:
                self._wanted = name
                return str(commits.get(name + "^{}", commits[name]))
        remedy = "Correct spec.git.ref. A commit needs all 40 digits."
        raise Waiting(Reason.INPUT_MISSING, f"{url} has no branch or tag {ref}.", remedy)

    async def fetch(self, playbook: str) -> tuple[str, bytes]:
        """The commit, which may be newer than the one just resolved, and its archive."""
        await self._git("init", "--quiet", "--template=")
        await self._git("remote", "add", "--", "origin", self._source.url)
        await self._git("fetch", "--quiet", "--depth=1", "--no-tags", "--", "origin", self._wanted)
        await self._git("checkout", "--quiet", "--detach", "FETCH_HEAD")
        commit = (await self._git("rev-parse", "HEAD")).strip()
        if (self._files / ".gitmodules").is_file():
            await self._git("submodule", "--quiet", "update", "--init", "--recursive", "--checkout")
        if playbook.startswith("/") or ".." in playbook.split("/") or not self._has(self._files / playbook):
            message = f"The commit {commit[:12]} of {self._source.url} has no file {playbook}."
            raise Waiting(Reason.INPUT_MISSING, message, "Give spec.playbook as a path from the repository's top.")
        tops = dict.fromkeys([self._files, (self._files / playbook).parent])
        for folder in (top / below for top in tops for below in ("", ROLES, COLLECTIONS)):
            for file in filter(self._has, [folder / "requirements.yml", folder / "requirements.yaml"]):
                await self._install(file)
        return commit, await asyncio.to_thread(archive.pack, self._root)

    def _has(self, file: Path) -> bool:
        return os.path.isfile(file) and file.resolve().is_relative_to(self._files)  # noqa: PTH113  # it never raises

    async def _install(self, requirements: Path) -> None:
        name = str(requirements.relative_to(self._files))
        try:
            await self._programs.run(
                *(
                    sys.executable,
                    "-IB",
                    "-Wignore",
                    str(_GALAXY),
                    str(self._programs.folder),
                    "install",
                    "-r",
                    f"./{name}",
                ),
                cwd=self._files,
                failure=f"Cannot install {name}",
                remedy="Correct that file, or the source that it names.",
                began=self._began,
                seconds=FETCH_SECONDS,
            )
        except Blocked as error:
            if "No requirements found in file" not in error.problem.message:
                raise

    async def _git(self, *arguments: str, seconds: float | None = None) -> str:
        failure, remedy = f"Cannot read {self._source.url}", "Check spec.git, and the server."
        return await self._programs.run(
            "git",
            *arguments,
            cwd=self._files,
            failure=failure,
            remedy=remedy,
            began=self._began,
            seconds=seconds or FETCH_SECONDS,
        )


@contextlib.asynccontextmanager
async def open_repository(git: GitSource, login: Login, destinations: Destinations) -> AsyncIterator[Repository]:
    """It and its methods raise a kind of `Blocked` that names the cause, and never quotes the login."""
    if not shutil.which("git"):
        raise Polling(Reason.ANSIBLE_UNAVAILABLE, "The worker has no git.", "Install it.")
    url, proxy = address_of(git), Proxy(destinations)
    address = await _ssh_address(url, destinations) if login.private_key else None
    # The login and the settings touch no disk, and lie outside the folder to which ansible-galaxy is kept.
    async with _folder_in(MEMORY) as private, _folder_in(Path(tempfile.gettempdir())) as work:
        root = Path(tempfile.mkdtemp(dir=work))
        (root / REPOSITORY).mkdir()
        async with proxy.listening() as proxy_url:
            environment = _environment(work, private, root, proxy_url, _SETTINGS | for_https(login, url, private))
            environment |= trusting(login, private / "ca.crt") | for_ssh(login, url, address, private)
            yield Repository(git, Programs(work, private, environment, proxy, login.spellings), root)


@contextlib.asynccontextmanager
async def _folder_in(parent: Path) -> AsyncIterator[Path]:
    await asyncio.to_thread(_clear_abandoned, parent)
    folder = Path(os.path.realpath(tempfile.mkdtemp(prefix=FOLDER_PREFIX, dir=parent)))  # noqa: ASYNC240
    try:
        yield folder
    finally:
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


def _clear_abandoned(parent: Path) -> None:
    """A worker that is killed leaves its folders behind."""
    for folder in parent.glob(f"{FOLDER_PREFIX}*"):
        with contextlib.suppress(FileNotFoundError):
            if folder.lstat().st_mtime < time.time() - ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


async def _ssh_address(url: URL, destinations: Destinations) -> str:
    """ssh is given an address that has been checked, so the name cannot change its answer in between."""
    host = url.raw_host or ""
    addresses = await allowed_addresses(destinations, host)
    if len(addresses) == 1 or url.scheme != "ssh":
        return addresses[0]
    _, probe = await connect(host, addresses, url.port or 22)
    with contextlib.closing(probe):
        return str(probe.get_extra_info("peername")[0])


def _environment(work: Path, private: Path, root: Path, proxy: str, settings: dict[str, str]) -> dict[str, str]:
    """Nothing of the worker's own, or of the repository's, configures either program."""
    (config := private / "ansible.cfg").touch()
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **dict.fromkeys(("HOME", "TMPDIR"), str(work)),
        **dict.fromkeys(("http_proxy", "https_proxy"), proxy),
        "LC_ALL": "C.UTF-8",
        "GIT_ALLOW_PROTOCOL": "https:http:ssh",
        "GIT_CEILING_DIRECTORIES": str(work),
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_COUNT": str(len(settings)),
        **{f"GIT_CONFIG_KEY_{number}": key for number, key in enumerate(settings)},
        **{f"GIT_CONFIG_VALUE_{number}": value for number, value in enumerate(settings.values())},
        "ANSIBLE_CONFIG": str(config),
        "ANSIBLE_NOCOLOR": "True",
        "ANSIBLE_ROLES_PATH": str(root / ROLES),
        "ANSIBLE_COLLECTIONS_PATH": str(root / COLLECTIONS),
        "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "False",  # a Job does not have what the worker has
    }
