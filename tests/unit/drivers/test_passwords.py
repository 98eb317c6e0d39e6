"""Both drivers change a password, on the lab's BMCs and on ipmi_sim; and ipmitool does on the lab's."""

import subprocess
from dataclasses import replace

import pytest

from temper.api.problems import Transient
from temper.drivers.bmc import LoginRefused
from temper.drivers.bmc.ipmi import line
from temper.drivers.bmc.protocol import PasswordRefused
from tests.ipmi_sim import ipmi_sim, needs_ipmi_sim
from tests.support import eventually
from tests.unit.drivers.test_ipmi_peers import UUID, ipmitool, needs_ipmitool, visit

NEW = "kT7-mQ2_xB9vLz4R"
OVER_REDFISH = ("password-needs-etag", "no-sessions", "short-sessions")
OVER_IPMI = ("ipmi-only-20-bytes", "ipmi-no-session-info")
both_protocols = pytest.mark.parametrize("ipmi", [False, True])


@pytest.mark.parametrize(
    ("ipmi", "fault"),
    [(False, fault) for fault in (*OVER_REDFISH, "password-ends-sessions")]
    + [(True, fault) for fault in (*OVER_IPMI, "password-ends-sessions")],
)
def test_a_password_is_changed_with_no_failed_login(rack, ipmi, fault):
    server = rack.server(fault, ipmi=ipmi)
    with rack.visit(server) as bmc:
        assert bmc.password_lengths() == ((None, 16) if ipmi else (8, 20))
        bmc.set_password(NEW.encode())
    with rack.visit(server, password=NEW.encode()):
        assert [server.counts[name] for name in ("passwordChanges", "failedLogins", "powerCommands")] == [1, 0, 0]


@pytest.mark.parametrize(
    ("ipmi", "fault", "says"),
    [
        (False, "password-turned-down", "PropertyValueFormatError"),
        (False, "password-at-most-12", "password policy"),
        (False, "password-forbidden", "Let the account change"),
        (False, "no-account-service", "has no AccountService"),
        (True, "password-turned-down", "code 0xcc"),
        (True, "ipmi-operator-account", "privilege Administrator"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(rack, ipmi, fault, says):
    server = rack.server(fault, ipmi=ipmi)
    with rack.visit(server) as bmc, pytest.raises(PasswordRefused, match=says):
        bmc.set_password(NEW.encode())
    assert (server.counts["passwordChanges"], server.counts["failedLogins"]) == (0, 0)


@both_protocols
def test_a_lost_answer_is_not_taken_for_a_refusal(rack, ipmi, monkeypatch):
    monkeypatch.setattr(line, "COMMAND_SECONDS", 1)
    server = rack.server("password-answer-lost", ipmi=ipmi)
    with rack.visit(server) as bmc, pytest.raises(Transient):
        bmc.set_password(NEW.encode())
    eventually(lambda: server.password == NEW)
    assert server.counts["failedLogins"] == 0


@needs_ipmi_sim
def test_ipmi_sim_takes_the_new_password_and_no_longer_the_old(tmp_path):
    with ipmi_sim(tmp_path, UUID) as sim:
        with visit(sim.access) as bmc:
            bmc.set_password(NEW.encode())
        with visit(replace(sim.access, password=NEW.encode())) as bmc:
            assert bmc.uuid == UUID
        with pytest.raises(LoginRefused), visit(sim.access):
            pass
        assert sim.commands == []


@needs_ipmitool
@pytest.mark.parametrize(("password", "size"), [(NEW, "16"), (f"{NEW}w5Yh", "20")])
def test_ipmitool_changes_a_password_in_the_lab(rack, password, size):
    server = rack.server(ipmi=True)
    ipmitool(server, "-C", "17", "user", "set", "password", "3", password, size)
    assert server.password == password
    assert "Success" in ipmitool(server, "-C", "17", "user", "test", "3", size, password)
    with pytest.raises(subprocess.CalledProcessError):
        ipmitool(server, "-C", "17", "user", "set", "password", "3", "weak", size)
