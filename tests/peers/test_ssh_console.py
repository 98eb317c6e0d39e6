"""The console by SSH, against OpenSSH's server. Its accounts are in a mount namespace of its own, which takes root."""

import contextlib
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from temper.drivers.bmc import Access, LoginRefused
from temper.drivers.bmc.console import ConsoleInUse, NoConsole
from temper.lab.folder import free_ports
from temper.state.console import ConsolePort
from tests.support import eventually
from tests.unit.drivers.test_console import fails, opened, read_until, run

PASSWORD = "a-bmc-password"
OWN_ACCOUNTS = (
    'mount -t tmpfs none /run; mkdir /run/sshd; for f in passwd shadow; do mount -B $f /etc/$f; done; exec "$@"'
)
ECHOES = "test -t 0 && stty raw -echo && echo Connected && exec cat"


@contextlib.contextmanager
def sshd(folder):
    program, (port,) = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin"), free_ports(1)
    assert program, "needs sshd, of Debian's openssh-server"
    subprocess.run(["ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-N", "", "-f", folder / "key"], check=True)
    fingerprint = subprocess.check_output(["ssh-keygen", "-l", "-f", folder / "key"], text=True).split()[1]
    hashed = subprocess.check_output(["openssl", "passwd", "-6", PASSWORD], text=True).strip()
    (folder / "passwd").write_text(
        "root:x:0:0::/:/bin/sh\nsshd:x:65533:65534::/:/bin/false\nbmc:x:65532:65534::/:/bin/sh\n"
    )
    (folder / "shadow").write_text(f"bmc:{hashed}:20000::::::\n")
    (folder / "config").write_text(f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/key\nPidFile none\n")
    command = ["unshare", "--mount", "sh", "-ec", OWN_ACCOUNTS, "sh", program, "-De", "-f", folder / "config"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stderr=log) as server:
        try:
            eventually(lambda: "listening" in (folder / "log").read_text() or server.poll() is not None)
            assert server.poll() is None, (folder / "log").read_text()
            yield Access("https://127.0.0.1:1", b"bmc", PASSWORD.encode(), None, True, ssh_host_key=fingerprint), port
        finally:
            server.kill()


def test_a_console_behind_openssh(tmp_path):
    def behind(command):
        return ConsolePort(protocol="SSH", port=port, command=command)

    async def test():
        await fails(replace(access, ssh_host_key=None), NoConsole, "unknown", port=behind(ECHOES))
        assert "password" not in (tmp_path / "log").read_text()
        await fails(replace(access, password=b"wrong"), LoginRefused, port=behind(ECHOES))
        await fails(access, ConsoleInUse, port=behind("echo Virtual Serial Port is currently in use."))
        async with opened(access, behind(ECHOES)) as console:
            await read_until(console, b"Connected\n")
            await console.write(keys := bytes(range(256)))
            assert await read_until(console, b"\xff") == keys
        async with opened(access, behind(None)) as console:  # as OpenBMC's own port
            await console.write(b"exit\r")
            with pytest.raises(NoConsole, match="has ended"):
                await read_until(console, b"never")

    with sshd(tmp_path) as (access, port):
        run(test)
    assert (tmp_path / "log").read_text().count("Failed password") == 1
