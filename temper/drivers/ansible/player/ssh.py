"""How Ansible is to call ssh."""

from __future__ import annotations

import ctypes
import os
import shlex
from pathlib import Path

from .processes import MARK
from .protocol import JUMPS

_MFD_CLOEXEC = 1

# With pipelining a task has no terminal, so nothing hangs it up when its connection goes. This runs beside each
# command on the machine, and does that. $1 is the command's shell, which leads its process group, and $2 is sshd.
_WATCHDOG = """
while [ -d /proc/$1 ] && [ -d /proc/$2 ]; do sleep 0.2 || sleep 1; done
[ -d /proc/$1 ] || exit
trap "" TERM
for signal in TERM KILL; do
    [ -n "$3" ] && sudo -n sh -c "kill -$signal -$1"
    kill -$signal -$1
    sleep 1
done
"""


def _prefix(become: str) -> str:
    # Where /proc hides other users' processes, sshd would seem to be gone from the start.
    watch = f"[ -d /proc/$PPID ] && /bin/sh -c {shlex.quote(_WATCHDOG)} temper $$ $PPID {become}"
    return shlex.quote(f"({watch} &) </dev/null >/dev/null 2>&1; ")


NOT_CONNECTED = "(The command was not sent.)"

# The last argument is the command, except in a request to the master (-O).
#
# ssh exits with 255 when it cannot connect, and when a command does so or is cut off. So connecting is a step of its
# own. A command gets no terminal and no input, at which it could wait for a person, unless Ansible has a password
# to type there.
_WRAPPER = f"""#!/bin/sh
for command do
    case $command in
        -O) exec ssh "$@" ;;
        HostKeyAlias=*) machine=${{command#*=}} ;;
        ControlPath=*) socket=${{command#*\\"}} ;;
    esac
done
case $command in
    *"sudo -H -S -n "*) ;;
    *BECOME-SUCCESS-*) typing=yes ;;
esac
left=$#
for argument do
    shift
    left=$((left - 1))
    [ "$argument" = -tt ] && [ -z "$typing" ] && argument=-T
    [ $left = 0 ] || set -- "$@" "$argument"
done
[ -S "${{socket%?}}" ] || ssh "$@" true </dev/null >/dev/null || if [ $? = 255 ]; then
    echo >"${MARK}/missed/${{machine:--}}"
    echo "{NOT_CONNECTED}" >&2
    exit 255
fi
echo >"${MARK}/reached/${{machine:--}}"
[ -t 0 ] && [ -z "$typing" ] && exec </dev/null
case $command in
    *sudo*) exec ssh "$@" {_prefix("sudo")}"$command" ;;
    *) exec ssh "$@" {_prefix("")}"$command" ;;
esac
"""


class Contacts:
    """When ssh last had a connection to a machine, and when it last failed to get one. 0 stands for never."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def reached(self, machine: str) -> float:
        return self._time(f"reached/{machine}")

    def missed(self, machine: str) -> float:
        return self._time(f"missed/{machine}")

    def _time(self, name: str) -> float:
        file = self._folder / name
        return file.stat().st_mtime if file.exists() else 0


def environment(folder: Path) -> dict[str, str]:
    for name in ("reached", "missed"):
        (folder / name).mkdir()
    # The folder's file system may forbid programs. The call is libc's, since conda's Python lacks os.memfd_create.
    wrapper = ctypes.CDLL(None).memfd_create(b"ssh", _MFD_CLOEXEC)
    os.write(wrapper, _WRAPPER.encode())
    # Of its command line, ssh hands on only -F to the ssh that it starts for a jump host.
    (folder / "ssh_config").write_text(configuration(folder, (folder / JUMPS).read_text()))
    # ssh takes an option's first value, so no ansible_ssh_common_args can loosen these.
    fixed = [
        "-oStrictHostKeyChecking=yes",
        f"-oUserKnownHostsFile={folder / 'known_hosts'}",
        f"-oGlobalKnownHostsFile={os.devnull}",
        "-oControlMaster=auto",
        "-oControlPersist=60s",
    ]
    return {
        "ANSIBLE_SSH_EXECUTABLE": f"/proc/{os.getpid()}/fd/{wrapper}",
        "ANSIBLE_SSH_ARGS": shlex.join(["-F", str(folder / "ssh_config"), *fixed]),
        "ANSIBLE_SSH_TRANSFER_METHOD": "piped",  # sftp and scp would not go through the wrapper
        "ANSIBLE_HOST_KEY_CHECKING": "True",
        "ANSIBLE_PIPELINING": "True",
        "ANSIBLE_TIMEOUT": "30",
    }


def configuration(folder: Path, jumps: str) -> str:
    options = {
        "StrictHostKeyChecking": "yes",
        "UserKnownHostsFile": f'"{folder}/known_hosts"',
        "GlobalKnownHostsFile": os.devnull,
        "UpdateHostKeys": "no",
        "CheckHostIP": "no",
        "BatchMode": "yes",
        "IdentitiesOnly": "yes",
        "IdentityAgent": "none",
        "ConnectTimeout": 30,
        "ServerAliveInterval": 15,
        "ServerAliveCountMax": 8,
    }
    return (
        jumps.replace("{folder}", str(folder))
        + "Host *\n"
        + "".join(f"  {name} {value}\n" for name, value in options.items())
    )
