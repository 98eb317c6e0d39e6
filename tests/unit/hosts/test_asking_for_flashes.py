"""A person's commands around a flash: `host configure` and `host power`."""

import asyncio
import contextlib
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from activities.hosts import flashes as looking
from activities.hosts import hands_on
from activities.hosts import setup as steps
from temper.api.base import now
from temper.api.host import Power, Request
from temper.api.problems import Failed
from temper.commands import configure, hosts
from temper.rules.hosts import flashes, setup
from temper.state.bmc_readings import BiosSettings, Update, UpdateState
from temper.state.setup import Flash, Survey
from tests.unit.builders import facts, host, profile

DIGEST = "sha256:" + "0" * 64
PROFILE = profile(firmware=[{"component": "BMC", "version": "2", "url": "https://example.com/a", "checksum": DIGEST}])


def bmc_with(version):
    bmc = Mock(power=Power.OFF, **{"read_power.return_value": Power.OFF})
    bmc.configurator.settings.return_value = BiosSettings()
    bmc.configurator.versions.return_value = {"BMC": version}
    bmc.configurator.update_progress.return_value = Update(UpdateState.UNKNOWN)
    bmc.configurator.running_update.return_value = None
    return bmc


@pytest.mark.parametrize(
    ("shown", "found", "flashed"), [("1", "1", ["2"]), ("1", "2", []), ("2", "2", []), ("2", "3", None)]
)
def test_configure_flashes_only_if_the_person_was_asked_about_a_flash(monkeypatch, shown, found, flashed):
    free, known = host(), facts()
    known.hardware.firmware, known.survey = {"BMC": shown}, Survey(subject=setup.subject_of(free, known, PROFILE))
    monkeypatch.setattr(hosts, "find_free", AsyncMock(return_value=SimpleNamespace(host=free, facts=known)))
    monkeypatch.setattr(hosts, "require_no_request", Mock())
    monkeypatch.setattr(configure, "read_profiles", AsyncMock(return_value=[PROFILE]))
    seen = asyncio.run(configure.preview(Mock(), "default", "h"))

    monkeypatch.setattr(steps, "read_profile", AsyncMock(return_value=PROFILE))
    monkeypatch.setattr(steps, "verified_digest", AsyncMock(return_value=DIGEST))
    monkeypatch.setattr(steps, "control", lambda _: contextlib.nullcontext(Mock(driver=bmc_with(found))))
    server = Mock(host=free, facts=known, update=AsyncMock(side_effect=lambda change: change(known, None)))
    if flashed is None:
        with pytest.raises(Failed, match="BMC firmware is 3, and not 2"):
            asyncio.run(steps._from_profile(server, seen.profile))
        assert asyncio.run(configure.preview(Mock(), "default", "h")).flashes
    else:
        changes = asyncio.run(steps._from_profile(server, seen.profile))
        assert [file.version for file in changes.firmware] == flashed


def test_a_flash_that_outlives_its_operation_and_does_not_take_bars_the_power_only_for_a_while(monkeypatch):
    (file,), began = setup.wanted_by(PROFILE).firmware, now()
    known = facts(flashes=[Flash(id="f", operation="gone", file=file, since=began, fetched=True)])
    request = Request(id="r", uid="u", action="power-off", epoch=known.epoch)
    monkeypatch.setattr(hands_on, "take", AsyncMock())

    def refusal(after):
        for module in (hands_on, looking):
            monkeypatch.setattr(module, "now", lambda: began + after)
        return asyncio.run(hands_on.obey(Mock(), host(), known, request, bmc_with("1")))

    assert "is being written" in refusal(timedelta(0)).problem.message
    assert refusal(flashes.TO_WRITE_UNSEEN / 2)
    assert (refusal(flashes.TO_WRITE_UNSEEN), known.flashes) == (None, [])
