"""The real client against the lab's BMC: settings, Secure Boot and flashes."""

import pytest

from temper.api.problems import Blocked, Transient
from temper.drivers.bmc.protocol import ChangeRefused
from temper.lab.rack import board
from temper.state.bmc_readings import Allowed, UpdateState
from tests.support import eventually, serving_folder


@pytest.fixture(autouse=True)
def quick_board(monkeypatch):
    monkeypatch.setattr(board, "POST_SECONDS", 0)
    monkeypatch.setattr(board, "FLASH_SECONDS", 0)


@pytest.fixture
def publish(tmp_path):
    def published(text):
        (tmp_path / "file.bin").write_text(text)
        return f"{url}/file.bin"

    with serving_folder(tmp_path) as url:
        yield published


def post(bmc):
    bmc.power_on()
    eventually(lambda: bmc.read_power() and bmc.configurator.has_posted())


def until_update(bmc, task, state):
    eventually(lambda: bmc.configurator.update_progress(task).state == state)


def test_settings_take_effect_in_the_next_post(rack):
    server, wanted = rack.server(), {"ProcVirtualization": "Enabled", "AcPwrRcvryUserDelay": "90", "AssetTag": "7"}
    with rack.visit(server) as bmc:
        assert bmc.configurator.allowed(["AcPwrRcvryUserDelay"]) == {
            "AcPwrRcvryUserDelay": Allowed("Integer", (), 60, 600)
        }
        bmc.configurator.change_settings(wanted, True)
        assert bmc.configurator.settings().attributes["ProcVirtualization"] == "Disabled"
        assert not bmc.configurator.has_posted()
        post(bmc)
        found = bmc.configurator.settings()
    assert (found.attributes | wanted, found.secure_boot) == (found.attributes, True)
    assert (server.account()["bios"]["AcPwrRcvryUserDelay"], server.account()["bios"]["AssetTag"]) == (90, "7")


def test_a_value_that_the_bmc_does_not_take_is_a_refusal_with_its_words(rack):
    with rack.visit(rack.server()) as bmc, pytest.raises(ChangeRefused, match="LogicalProc cannot be Maybe"):
        bmc.configurator.change_settings({"LogicalProc": "Maybe"}, None)


@pytest.mark.parametrize(("faults", "state"), [((), UpdateState.AWAITS_POST), (("flash-at-once",), UpdateState.DONE)])
def test_a_new_bios_shows_after_the_next_post(rack, publish, faults, state):
    with rack.visit(rack.server(*faults)) as bmc:
        task = bmc.configurator.start_update(publish("BIOS 1.1.0"), at_post=True)
        until_update(bmc, task, state)
        assert bmc.hardware().firmware == {"BIOS": "1.0.0", "BMC": "1.0.0", "NIC": "1.0.0"}
        post(bmc)
        assert bmc.configurator.versions()["BIOS"] == "1.1.0"


def test_a_flash_whose_task_was_lost_in_a_crash_is_still_seen_and_a_power_cut_ruins_it(rack, publish):
    server = rack.server("flash-hangs")
    with rack.visit(server) as bmc:
        assert bmc.configurator.update_progress(None).state == UpdateState.UNKNOWN
        task = bmc.configurator.start_update(publish("BIOS 1.1.0"), at_post=True)
        until_update(bmc, None, UpdateState.AWAITS_POST)
        bmc.power_on()
        until_update(bmc, None, UpdateState.WORKING)
        bmc.power_off()
        assert "power was cut" in bmc.configurator.update_progress(task).said
    assert [line["what"] for line in server.log] == ["fetched", "boot", "flash", "off", "flash-failed"]


def test_a_bmc_is_gone_for_a_while_after_its_own_flash(rack, publish, monkeypatch):
    monkeypatch.setattr(board, "BMC_AWAY_SECONDS", 3600)
    server = rack.server("flash-hangs")
    with rack.visit(server) as bmc:
        task = bmc.configurator.start_update(publish("BMC 2.0"), at_post=False)
        rack.fault(server, "flash-hangs", present=False)
        eventually(lambda: server.board.bmc_is_away)
        with pytest.raises(Transient, match="unreachable"):
            bmc.configurator.update_progress(task)
        server.board._bmc_back_at = 0
    with rack.visit(server) as bmc:
        assert bmc.configurator.update_progress(task).state == UpdateState.UNKNOWN
        assert bmc.configurator.versions()["BMC"] == "2.0"


def test_ipmi_says_that_it_cannot(rack):
    with rack.visit(rack.server(ipmi=True)) as bmc, pytest.raises(Blocked, match="IPMI can neither read nor change"):
        bmc.configurator.settings()


@pytest.mark.parametrize(
    ("content", "name", "found"),
    [
        (b"component: bmc\nversion: 7.10\n", "bios-1.2.bin", ("BMC", "7.10")),
        (b'{"component": "NIC", "version": "v22", "model": "Temper lab server"}', "x", ("NIC", "v22")),
        (b"version=2.0.0 component=BMC", "x", ("BMC", "2.0.0")),
        (b"1.14.1", "x", ("BIOS", "1.14.1")),
        (b"\xff\xfe nic 9.9", "r650-bios-1.14.1.bin", ("BIOS", "1.14.1")),
        (b"", "bmc_2.0.bin", ("BMC", "2.0")),
        (b"model: R650\nversion: 2.0", "x", "for the model R650"),
        (b"component: PSU\nversion: 2.0", "x", "no component PSU"),
        (b"anything", "x.bin", "no version"),
    ],
)
def test_what_the_lab_takes_as_a_firmware_file(content, name, found):
    if isinstance(found, str):
        with pytest.raises(board.BadFile, match=found):
            board.read_firmware(content, name)
    else:
        assert board.read_firmware(content, name) == found
