"""Finds each recorded account, and a length of password that its BMC allows."""

import pytest

from temper.rules.hosts.passwords import length_within
from tests.hardware.replay import ROOT, Replay, recordings_in
from tests.hardware.test_recordings import FOLDER


def accounts():
    """The last of each recording that has any."""
    for root in recordings_in(FOLDER):
        replay = Replay(root)

        def follow(link, replay=replay):
            return replay.page(link["@odata.id"]) if link else {}

        service = follow(replay.page(ROOT).get("AccountService"))
        members = [follow(member) for member in follow(service.get("Accounts")).get("Members", [])]
        for account in [member for member in members if member.get("UserName")][-1:]:
            yield pytest.param(root, service, account, id=str(root.relative_to(FOLDER)))


@pytest.mark.parametrize(("root", "service", "account"), list(accounts()))
def test_the_password_goes_to_the_own_account_and_is_within_the_limits(root, service, account):
    replay, sent = Replay(root), []
    replay.patch = lambda path, body: sent.append((replay.page(path)["UserName"], body)) or (204, None)
    with replay.client(username=account["UserName"]) as bmc:
        length = length_within(*bmc.password_lengths())
        bmc.set_password(b"new")
    assert (service.get("MinPasswordLength") or 8) <= length <= (service.get("MaxPasswordLength") or 16)
    assert sent == [(account["UserName"], {"Password": "new"})]
