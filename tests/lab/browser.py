"""A browser, as the tests drive it."""

import contextlib
import os
import shutil

import pytest
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.common.by import By

from benchmarks.browsing import chromium
from tests.support import PATIENCE, eventually

needs_chromium = pytest.mark.skipif(
    not all(map(shutil.which, ("chromium", "chromedriver"))) and not os.environ.get("CI"),
    reason="needs Debian's chromium and chromium-driver",
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector, patience=PATIENCE):
        """The first matching element that is shown, once there is one."""

        def shown():
            with contextlib.suppress(StaleElementReferenceException):
                return [
                    element
                    for element in self.driver.find_elements(By.CSS_SELECTOR, selector)
                    if element.is_displayed()
                ]

        return eventually(shown, patience=patience)[0]

    def click(self, text):
        """The first link or button with this text, once there is one. A live page may replace it at any moment."""

        def clicked():
            with contextlib.suppress(NoSuchElementException, StaleElementReferenceException):
                path = f"(//a | //button)[normalize-space() = '{text}' or b = '{text}']"
                self.driver.find_element(By.XPATH, path).click()
                return True

        eventually(clicked)

    def paste(self, selector, text):
        """Inserts the text whole, since the page's editor would close each bracket and quote that is typed."""
        self.find(selector).click()
        self.driver.execute_cdp_cmd("Input.insertText", {"text": text})

    def until_it_reads(self, *words):
        def read():
            text = self.driver.execute_script("return document.body?.innerText ?? ''")
            assert [word for word in words if word not in " ".join(text.split())] == [], text
            return text

        return eventually(read, every=0.3)


@contextlib.contextmanager
def browser(profile):
    with chromium(profile) as driver:
        yield Browser(driver)
