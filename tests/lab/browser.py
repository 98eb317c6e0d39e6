"""Debian's Chromium, headless, and able to reach loopback only."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.by import By

from tests.support import eventually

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
INSTALLED = all(map(shutil.which, ("chromium", "chromedriver")))


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector):
        """The first matching element that is shown, once there is one."""

        def shown():
            with contextlib.suppress(StaleElementReferenceException):
                return [
                    element
                    for element in self.driver.find_elements(By.CSS_SELECTOR, selector)
                    if element.is_displayed()
                ]

        return eventually(shown)[0]

    def paste(self, selector, text):
        """Inserts the text whole, since the page's editor would close each bracket and quote that is typed."""
        self.find(selector).click()
        self.driver.execute_cdp_cmd("Input.insertText", {"text": text})

    def until_it_reads(self, *words):
        def read():
            text = self.driver.execute_script("return document.body.innerText")
            assert [word for word in words if word not in " ".join(text.split())] == [], text
            return text

        return eventually(read, every=0.3)


@contextlib.contextmanager
def browser(profile):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.ignore_local_proxy_environment_variables()
    for flag in (*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    # With the driver's path given, Selenium downloads nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.execute_cdp_cmd("Animation.setPlaybackRate", {"playbackRate": 0})  # animations would take a core
        yield Browser(driver)
