"""Tells the gateway how a mirrored root fares, which only the installed system's kernel knows.

This file becomes a service of that system, so it stands alone, and runs under a Python as old as 3.6.
"""

import contextlib
import http.client
import json
import os
import ssl
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

HOME = Path("/var/lib/temper-mirror")
UNIT = Path("/etc/systemd/system/temper-mirror.service")
LOOK_SECONDS = 10
LONGEST_RETRY_SECONDS = 300
REPEAT_SECONDS = 3600
"""By which Temper knows that no news is good news."""

_UNIT = """[Unit]
Description=Tell Temper how the mirrored root fares
After=network-online.target
[Service]
ExecStart={python} {script}
Restart=always
RestartSec=60
[Install]
WantedBy=multi-user.target
"""


def install(source: str, settings: "dict[str, str]") -> None:
    """It raises nothing, since the first-boot call comes next. Temper says so if no report arrives."""
    with contextlib.suppress(OSError):
        HOME.mkdir(0o700, exist_ok=True)
        _keep(HOME / "watch.py", source)
        _keep(HOME / "settings.json", json.dumps(settings))
        _keep(UNIT, _UNIT.format(python=sys.executable, script=HOME / "watch.py"))
        subprocess.call(["systemctl", "enable", "--quiet", "--now", "--no-block", UNIT.name])


def look(install_id: str, root: Path = Path("/")) -> "tuple[str, list[str]]":
    """The state of the install's arrays, whose ids begin like its own, and the disks that are in sync in them all."""
    links = root.glob("dev/disk/by-id/md-uuid-*")
    ours = [link for link in links if link.name[8:].replace(":", "")[:-2] == install_id.replace("-", "")[:-2]]
    in_sync, sound = [], []
    for link in ours:
        members = (root / "sys/block" / link.resolve().name).glob("md/dev-*")
        states = {(member / "block").resolve().parent.name: (member / "state").read_text() for member in members}
        in_sync.append({disk for disk, state in states.items() if "in_sync" in state and "faulty" not in state})
        sound.append([disk for disk, state in states.items() if "faulty" not in state])
    if not ours or min(map(len, sound)) < 2:
        state = "Degraded"
    else:
        state = "Whole" if min(map(len, in_sync)) >= 2 else "Rebuilding"
    return state, sorted(set.intersection(*in_sync)) if ours else []


def tell(settings: "dict[str, str]", state: str, working: "list[str]") -> str:
    """Returns the token for the next time, so that the gateway's signing key can change."""
    url, tls = urlsplit(settings["url"]), ssl.create_default_context(cadata=settings["ca"] or None)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as for the first-boot call
    with contextlib.closing(http.client.HTTPSConnection(url.netloc, timeout=30, context=tls)) as connection:
        body, headers = (
            json.dumps({"state": state, "working": working}),
            {"Authorization": "Bearer " + settings["token"]},
        )
        connection.request("POST", url.path + "/v1/mirror", body, headers)
        response = connection.getresponse()
        if response.status != 200:
            raise http.client.HTTPException(f"HTTP {response.status}: {response.read(200)!r}")
        return str(json.loads(response.read().decode())["token"])


def watch() -> None:
    settings, told, due = json.loads((HOME / "settings.json").read_text()), None, 0.0
    pause = LOOK_SECONDS
    while True:
        try:
            state, disks = seen = look(settings["install"])
            if seen != told or time.monotonic() > due:
                token = tell(settings, state, [_serial_of(disk) for disk in disks])
                told, due = seen, time.monotonic() + REPEAT_SECONDS
                if token != settings["token"]:
                    settings["token"] = token
                    _keep(HOME / "settings.json", json.dumps(settings))
            pause = LOOK_SECONDS
        except (OSError, http.client.HTTPException) as error:
            print(f"Cannot tell {settings['url']} of the mirror: {error}", flush=True)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)
        time.sleep(pause)


def _serial_of(disk: str) -> str:
    return subprocess.getoutput(f"lsblk --nodeps --noheadings --output SERIAL /dev/{disk} 2>/dev/null").strip() or disk


def _keep(path: Path, text: str) -> None:
    draft = path.with_suffix(".new")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


if __name__ == "__main__":
    watch()
