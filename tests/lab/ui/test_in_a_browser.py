"""An operator's jobs, done on the page alone."""

import contextlib

import pytest
from selenium.webdriver import ActionChains, Keys

from benchmarks.browsing import temper_ui
from tests.lab.browser import browser, needs_chromium
from tests.lab.fleet import Fleet, named, noting
from tests.support import eventually

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("browser")) as opened:
        yield opened


@pytest.fixture
def page(world, ui):
    with contextlib.ExitStack() as running:
        ui.driver.get(running.enter_context(temper_ui(world.lab.environment(), "-n", world.namespace)))
        yield running
        ui.driver.get("about:blank")


def press(ui, *keys):
    ActionChains(ui.driver).send_keys(*keys).perform()


def tab_to(ui, text):
    """Presses Enter on the link or the button with this text, which the keyboard alone must reach."""
    ui.until_it_reads(text)
    for _ in range(60):
        press(ui, Keys.TAB)
        if ui.driver.execute_script("return document.activeElement.innerText").startswith(text):
            return press(ui, Keys.ENTER)
    pytest.fail(f"The keyboard does not reach {text}.")


@pytest.mark.core
def test_a_stuck_machine_is_explained_and_mended_by_keyboard(world, ui, page):
    ui.until_it_reads("Nothing does.", "There are no Hosts")
    world.add_class()
    host = world.add_host()
    world.scribble(host)
    machine = world.add_machine()
    ui.until_it_reads("UnknownDiskContent", "holds data that Temper did not put there", "holds up 1 more")

    tab_to(ui, f"host/{host}")
    assert "NeedsPerson" not in ui.until_it_reads(f"metalmachine/{machine}", "HostHeld", "Awaiting the agent", "After ")
    ui.find(f"#workflow[href*='%2F{world.namespace}%2F']")
    tab_to(ui, "Take over…")
    ui.until_it_reads("its root disk overwritten", f"To go on, type {host}")
    ui.find("[name=name]").send_keys("yes", Keys.ENTER)
    ui.until_it_reads(f"To confirm this, type {host}.")
    assert world.get("Record", f"host.{host}")["spec"]["requests"] == []

    ui.find("[name=name]").send_keys(host, Keys.ENTER)
    ui.until_it_reads(f"Host {host} is taken over", f"Running on Host {host}", "Asked for take-over. By admin.")
    assert world.account(host)[2] == 1


def test_a_rollout_is_approved_only_as_it_was_shown_and_followed_to_its_end(world, ui, page):
    fleet = Fleet(world, 2)
    world.apply(noting("ntp"))
    fleet.apply(replicas=2, services=named("ntp"))
    fleet.until(running=2)
    rollout = fleet.start(disruption="Reboot", limit=[fleet[0]], batches=[1], pauseAfterBatch="Manual")
    ui.click(f"noderollout/{rollout}")
    ui.until_it_reads("It would configure and reboot 1 machine. No disk is erased.")
    ui.click("Approve…")
    ui.until_it_reads("This is what it will do.", "reboot 1 machine.")

    world.patch("NodeRollout", rollout, {"spec": {"limit": []}})
    ui.click("Approve")
    ui.until_it_reads("The plan has changed since you were asked", "reboot 2 machines.")
    assert "approved" not in world.get("Record", f"rollout.{rollout}")["spec"]

    ui.click("Approve")
    ui.until_it_reads("Approved by admin", "1 of 2 done", "Paused")
    ui.click("Resume…")
    ui.click("Resume")
    ui.until_it_reads("2 of 2 done", "2 succeeded, 0 failed", f"ntp on {fleet[0]}", f"ntp on {fleet[1]}")
    ui.click("Show")
    eventually(lambda: ui.until_it_reads("Ansible’s output on", "TASK [Do ntp]").count("PLAY RECAP") == 1)  # noqa: RUF001
    assert [world.account(host) for host in fleet.hosts] == [("On", 3, 1, 0)] * 2


def test_a_server_is_found_and_taken_out_for_maintenance_and_back_at_a_phone_s_width(world, ui, page, request):
    host, machine = world.running_machine()
    other = world.add_host()
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    ui.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    request.addfinalizer(lambda: ui.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {}))
    ui.click("Racks")
    ui.until_it_reads("2 servers", f"{host} ● Running", f"{other} ○ Available")
    press(ui, "/", machine)
    assert other not in ui.until_it_reads("1 of 2 servers").split()
    assert ui.driver.current_url.endswith(f"racks?q={machine}")

    ui.click(host)
    ui.click("Begin maintenance…")
    ui.until_it_reads(f"Machine {machine} will be drained and powered off.")
    reason = "<img src=x onerror=alert(1)> DIMM"
    ui.find("[name=reason]").send_keys(reason, Keys.ENTER)
    ui.until_it_reads(f"Maintenance {reason}", "Power Off")
    assert (world.server(host)["power"], ui.driver.execute_script("return document.images.length")) == ("Off", 0)
    assert ui.driver.execute_script("return document.documentElement.scrollWidth") <= phone["width"]

    ui.click("End maintenance…")
    ui.click("End maintenance")
    ui.until_it_reads(f"The maintenance of Host {host} is over", f"Running on Host {host}", "Power On")
    assert world.account(host) == ("On", 3, 1, 0)

    page.close()
    ui.until_it_reads("This page has lost temper ui.")
