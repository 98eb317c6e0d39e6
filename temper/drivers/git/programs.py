"""Runs git and ansible-galaxy within limits of time and space, and says why they failed."""

import asyncio
import contextlib
import os
import re
import signal
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from temper.api.problems import Blocked, Polling, Reason
from temper.clients.secrets import redacted
from temper.drivers.git.archive import too_large
from temper.drivers.git.proxy import Proxy

MAX_ON_DISK = 2**30
MAX_PRINTED = 2**20
MAX_QUOTED = 400
_LOGIN = "Correct spec.git.credentialsSecret, or the Secret that it names."
_CAUSES = (
    (
        r"Authentication failed|could not read (Username|Password)|Permission denied \(|returned error: 40[13]",
        (Reason.LOGIN_REFUSED, "The server refuses the login, or wants one.", _LOGIN),
    ),
    (
        r"Host key verification failed",
        (Reason.SECRET_INVALID, "The server's host key is not in known_hosts.", _LOGIN),
    ),
    (
        r"certificate verif|SSL certificate problem|certificate subject name",
        (Reason.INPUT_INVALID, "The server's certificate is not trusted.", "Give its CA as ca.crt of the Secret."),
    ),
)
_CHATTER = re.compile(r"Cloning into|hint:|\[WARNING\]|Please make sure you have|and the repository exists|@@@")


@dataclass(frozen=True)
class Programs:
    folder: Path
    """All that they may write."""
    private: Path
    """It holds the login."""
    environment: dict[str, str]
    proxy: Proxy
    secrets: Iterable[str]

    async def run(self, *command: str, cwd: Path, failure: str, remedy: str, began: float, seconds: float) -> str:
        """Returns what it prints. `failure` begins the message if it fails. The `seconds` count from `began`."""
        self.proxy.refusal = None
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=cwd,
                env=self.environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
            ended = asyncio.create_task(process.wait())
            try:
                async with asyncio.timeout(began + seconds - time.monotonic()):
                    while not (await asyncio.wait([ended], timeout=1))[0]:
                        printed = sum(os.fstat(file.fileno()).st_size for file in (output, errors))
                        if printed + await asyncio.to_thread(_size_of, self.folder) > MAX_ON_DISK:
                            raise too_large(f"{MAX_ON_DISK // 2**30} GiB")
            except TimeoutError:
                message = f"{failure}: it took more than {seconds:.0f} s."
                raise Polling(Reason.INPUT_MISSING, message, "Check the server, and the way to it.") from None
            finally:
                if not ended.done():
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    await ended
            out, err = (os.pread(file.fileno(), MAX_PRINTED, 0).decode(errors="replace") for file in (output, errors))
        if process.returncode:
            raise self._fault(failure, remedy, err or out)
        return out

    def _fault(self, failure: str, remedy: str, printed: str) -> Blocked:
        if refusal := self.proxy.refusal:
            return Polling(refusal.problem.reason, f"{failure}. {refusal.problem.message}", refusal.problem.remedy)
        said = self._quote(printed)
        for pattern, (reason, cause, cure) in _CAUSES:
            if re.search(pattern, printed):
                return Polling(reason, f"{failure}. {cause} ({said})", cure)
        return Polling(Reason.INPUT_INVALID, f"{failure}: {said}.", remedy)

    def _quote(self, printed: str) -> str:
        """Without what differs from one attempt to the next, so that the same fault causes no write."""
        text = re.sub(r"://[^/\s]*@", "://", redacted(printed, self.secrets))
        folders = "|".join(re.escape(str(folder)) for folder in (self.folder, self.private))
        text = re.sub(rf"({folders})[^\s'\"]*|(?<=after )\d+ ms", "…", text)
        text = " ".join(line.strip() for line in text.splitlines() if line.strip() and not _CHATTER.match(line))
        return (text if len(text) <= MAX_QUOTED else f"…{text[-MAX_QUOTED:]}").rstrip(".")


def _size_of(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(f"{parent}/{name}").st_blocks * 512
    return size
