"""The first-boot call. This file becomes the installed system's vendor data, so it stands alone.

It needs only the Python that cloud-init itself runs under, which may be as old as 3.6.
It calls as soon as the system is up, and again with cloud-init's result.
"""

import base64
import contextlib
import fcntl
import http.client
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

AT_EACH_BOOT = Path("/var/lib/cloud/scripts/per-boot/temper-first-boot")
USER_SCRIPTS_BEGUN = Path("/var/lib/cloud/instance/sem/config_scripts_user")
ERRORS = Path("/var/lib/cloud/instance/temper-errors.json")
"""cloud-init forgets its errors at each boot, and user data may reboot. This is written when one of its runs ends."""
DMI = Path("/sys/class/dmi/id")
UNSEEN = Path("/var/lib/cloud/instance/temper-unseen.json")
"""What the network lacked at the first boot, before user data could change it."""
STATUS = Path("/run/cloud-init/status.json")
FINISHED = Path("/run/cloud-init/result.json")
LOCK = Path("/run/cloud-init/temper-first-boot.lock")
CONSOLE = Path("/dev/console")
LINKS = Path("/sys/class/net")
PROFILES = Path("/etc/NetworkManager/system-connections")

STAGES = ("init-local", "init", "modules-config", "modules-final")
CUT_OFF = "scripts-user: cut off by a reset or a loss of power"
MAX_ERRORS = 32
RETRY_SECONDS = 2
LINK_SECONDS = 90
"""For a link to come up, without which some systems give it no address."""


class Refused(Exception):
    """The gateway's final answer, and it is no."""


def encode(settings: "dict[str, str]") -> str:
    return base64.b64encode(json.dumps(settings).encode()).decode()


def decode(encoded: str) -> "dict[str, str]":
    return dict(json.loads(base64.b64decode(encoded)))


def trusting(ca: str) -> ssl.SSLContext:
    """With no CA, the public ones."""
    tls = ssl.create_default_context(cadata=ca or None)
    # Python 3.13 sets this, and then refuses a CA as plain `openssl req -x509` makes it.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return tls


def call(settings: "dict[str, str]", facts: "dict[str, object]") -> None:
    """Any error but `Refused` may pass."""
    url = urlsplit(settings["url"])
    connection = http.client.HTTPSConnection(url.netloc, timeout=30, context=trusting(settings["ca"]))
    with contextlib.closing(connection):
        headers = {"Authorization": "Bearer " + settings["token"]}
        connection.request("POST", url.path + "/v1/first-boot", json.dumps(facts), headers)
        response = connection.getresponse()
        if response.status != 200:
            answer = f"HTTP {response.status}: {response.read(200)!r}"
            raise Refused(answer) if 400 <= response.status < 429 else http.client.HTTPException(answer)


def _addresses(*scope: str) -> "list[str]":
    listing = subprocess.check_output(["ip", "-o", "addr", "show", *scope]).decode()
    return [line.split()[3].partition("/")[0] for line in listing.splitlines()]


def _lacking(settings: "dict[str, str]") -> "set[str]":
    """Some of cloud-init's renderers leave out a bond, a VLAN, a route or an option, and call that a success."""
    routes = subprocess.check_output(["ip", "-o", "route", "show", "table", "all"]).decode()  # of both IP versions
    links = subprocess.check_output(["ip", "-o", "link", "show"]).decode()
    found = {
        "addresses": _addresses(),
        "routers": re.findall(r" via (\S+)", routes),
        "mtus": ["=".join(link) for link in re.findall(r"^\d+: ([^:@]+).* mtu (\d+)", links, re.MULTILINE)],
        "bonding": list(filter(_has_bond_option, settings.get("bonding", "").split())),
        "bridges": [name for name in re.findall(r"^\d+: (\S+): <\S*\bUP\b", links, re.M) if not _asks_dhcp(name)],
    }
    names = {
        "addresses": "the address {}",
        "routers": "a route through {}",
        "mtus": "the MTU {}",
        "bonding": "the bond option {}",
        "bridges": "the bridge {}, up and without DHCP",
    }
    return {
        names[key].format(item) for key in found for item in settings.get(key, "").split() if item not in found[key]
    }


def _has_bond_option(wanted: str) -> bool:
    """Such as bond0:lacp_rate=fast. The kernel puts a number after a value's name."""
    bond, option, value = re.split("[:=]", wanted)
    path = LINKS / bond / "bonding" / option
    return path.exists() and path.read_text().split()[:1] == [value]


def _asks_dhcp(name: str) -> bool:
    """NetworkManager does, unless told not to. It keeps the link up while it asks, and takes it down minutes later."""
    profile = PROFILES / f"cloud-init-{name}.nmconnection"
    return profile.exists() and not re.search(r"^\[ipv4\][^[]*^method=(?!auto)", profile.read_text(), re.MULTILINE)


def _network_errors(settings: "dict[str, str]") -> "list[str]":
    """Only what the system has lacked from the start. What the user's scripts take away is their own affair."""
    unseen, deadline = set(json.loads(UNSEEN.read_text())), time.monotonic() + LINK_SECONDS
    while True:
        unseen = unseen & _lacking(settings)
        if not unseen or time.monotonic() > deadline:
            return [f"the network: the system lacks {item}" for item in sorted(unseen)]
        time.sleep(RETRY_SECONDS)


def dmi_identity() -> "dict[str, object]":
    """The kernel has no file for what the firmware has left unset."""

    def read(name: str) -> str:
        path = DMI / name
        return path.read_bytes().decode("latin-1").strip()[:256] if path.exists() else ""

    serials = {"board": read("board_serial"), "product": read("product_serial")}
    return {"systemUuid": read("product_uuid"), "serials": serials}


def facts() -> "dict[str, object]":
    return {
        "bootId": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
        "machineId": Path("/etc/machine-id").read_text().strip(),
        **dmi_identity(),
        "addresses": _addresses("scope", "global"),
        "sshHostKeys": [key.read_text().strip() for key in sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub"))],
    }


def errors_in(status: "dict[str, Any]") -> "list[str]":
    """Of cloud-init's status.json. An error may quote the user data, so only cloud-init's own names are passed on."""
    errors = []
    for stage in STAGES:
        for text in status["v1"].get(stage, {}).get("errors", []):
            module = re.match(r"\('([-\w]{1,64})', (\w{1,64})\(", text, re.ASCII)
            if module:
                scripts = re.match(r"'Runparts: \d+ failures \(([^)]*)", text[module.end() :])
                known = re.findall(r"\b(?:runcmd|part-[0-9]{3})\b", scripts[1]) if scripts else []
                errors.append(f"{module[1]}: {', '.join(known[:8]) or module[2]}")
            elif not text.startswith("sys.exit("):  # as it says when a script has rebooted the system
                errors.append(f"the stage {stage}")
    return errors


def main(encoded: str) -> None:
    # cloud-init runs vendor data once, even if the power fails meanwhile. So a copy runs at each boot until answered.
    booted_before = AT_EACH_BOOT.exists()
    if not booted_before:
        shutil.copy(__file__, str(AT_EACH_BOOT))
        os.sync()
    lock = os.open(str(LOCK), os.O_CREAT | os.O_WRONLY, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return  # in the first boot, the copy runs too
    # cloud-init does not run the user's scripts a second time, and calls that a success.
    if booted_before and USER_SCRIPTS_BEGUN.exists() and not ERRORS.exists():
        _keep_errors([CUT_OFF])
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    # The user's scripts come after this one, and must not wait for it.
    if os.fork():
        return
    os.setsid()
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    finished = threading.Event()
    caller = threading.Thread(target=_keep_calling, args=(decode(encoded), finished), daemon=True)
    caller.start()
    while not (FINISHED.exists() or stopping.is_set()):
        time.sleep(0.1)
    _keep_errors(errors_in(json.loads(STATUS.read_text())))
    # A reboot that `power_state` asks for begins just after cloud-init has ended. The next boot then tells the result.
    time.sleep(RETRY_SECONDS)
    if not stopping.is_set() and not _is_shutting_down():
        finished.set()
        while caller.is_alive() and not stopping.is_set():
            time.sleep(0.1)


def _is_shutting_down() -> bool:
    return subprocess.getoutput("systemctl is-system-running") == "stopping"


def _kept_errors() -> "list[str]":
    return json.loads(ERRORS.read_text()) if ERRORS.exists() else []


def _keep_errors(errors: "list[str]") -> None:
    _keep(ERRORS, sorted({*_kept_errors(), *errors})[:MAX_ERRORS])


def _keep(path: Path, lines: "list[str]") -> None:
    draft = path.with_suffix(".new")
    with draft.open("w") as file:
        json.dump(lines, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    os.sync()


def _keep_calling(settings: "dict[str, str]", finished: threading.Event) -> None:
    early: dict[str, object] = {}
    complaint = ""
    while True:
        last = finished.is_set()
        try:
            if not UNSEEN.exists():
                _keep(UNSEEN, sorted(_lacking(settings)))
            errors = _kept_errors() + _network_errors(settings) if last else []
            # Addresses that the user's scripts add, such as a bridge's or a floating one, are not the machine's.
            told = {**facts(), **early, "cloudInit": {"finished": last, "errors": errors[:MAX_ERRORS]}}
            call(settings, told)
        except Refused as refusal:
            _show(f"The gateway at {settings['url']} refuses the first-boot call: {refusal}")
            break
        except Exception as error:  # whatever it is, only the console can tell of it
            if str(error) != complaint:
                complaint = str(error)
                _show(f"The first-boot call to {settings['url']} failed, and is being repeated: {error}")
            time.sleep(RETRY_SECONDS)
            continue
        if last:
            break
        early = {"addresses": told["addresses"]}
        finished.wait()
    AT_EACH_BOOT.unlink()


def _show(line: str) -> None:
    with contextlib.suppress(OSError):
        # Without O_NOCTTY it would become this process's terminal, and a login there would hang it up.
        console = os.open(str(CONSOLE), os.O_WRONLY | os.O_APPEND | os.O_NOCTTY)
        with os.fdopen(console, "wb") as file:
            file.write(f"temper: {line}\n".encode(errors="replace"))
