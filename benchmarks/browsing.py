"""`temper ui` as a person starts it, and Debian's Chromium: headless, and able to reach loopback only."""

import contextlib
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from selenium import webdriver

FLAGS = (
    "--headless",
    "--window-size=1400,900",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--force-prefers-reduced-motion",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextlib.contextmanager
def chromium(profile: Path) -> Iterator[webdriver.Chrome]:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    options.ignore_local_proxy_environment_variables()
    for flag in (*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    # With the driver's path given, Selenium downloads nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver") or "chromedriver")) as driver:
        driver.execute_cdp_cmd("Animation.setPlaybackRate", {"playbackRate": 0})  # animations would take a core
        yield driver


@contextlib.contextmanager
def temper_ui(environment: dict[str, str], *flags: str) -> Iterator[str]:
    """Yields the address that it prints. It must print no error."""
    command = [f"{sysconfig.get_path('scripts')}/temper", "ui", *flags]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=os.environ | environment, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().removeprefix("Open ").strip()
        finally:
            process.terminate()
            _, errors = process.communicate()
            assert not errors, errors
