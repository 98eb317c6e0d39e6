"""New BMC passwords, and whose may be changed."""

import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from temper.api.core import Secret
from temper.api.host import Request
from temper.rules.hosts import passwords, restores
from temper.state.record import HostRecord
from temper.state.rotation import Rotation
from tests.properties.strategies import T0, hosts, servers
from tests.unit.builders import host

limits = st.none() | st.integers(0, 130)


@given(limits, limits, st.integers())
def test_a_password_is_within_the_limits_and_has_every_class(least, most, seed):
    allowed = [length for length in range(8, 41) if (least or 0) <= length <= (most or 40)]
    length = passwords.length_within(least, most)
    assert length == min(allowed, key=lambda one: abs(one - 16), default=None)
    if length:
        password = passwords.new_password(length, random.Random(seed))
        assert len(password) == length
        assert all(re.search(kind, password) for kind in ("^[a-zA-Z]", "[a-z]", "[A-Z]", "[0-9]", "[-_]"))
        assert not re.search(r"(.)\1|abc|321|qwe", password.lower())


@given(hosts(), servers(), st.integers(0, 1), st.sampled_from([None, "It is shared."]))
def test_a_rotation_keeps_others_from_the_bmc_and_changes_nothing_else(resource, server, lag, obstacle):
    after = server.model_copy(deep=True)
    request = Request(id="r", action="rotate-password", uid="u", epoch=server.epoch - lag)
    passwords.begin(request, resource, after, obstacle, T0)
    if after.is_rotating:
        assert after.access is None
        assert not any((lag, obstacle, server.under_way, resource.paused))
    else:
        assert after.access == server.access
        assert after.rotation.message in after.trail[-1].what
    own = {"rotation", "access", "note", "trail"}
    assert after.model_dump(exclude=own) == server.model_dump(exclude=own)


@given(servers(), st.sampled_from(["Asked", "Saved", "Accepted", "TurnedDown", "Proven"]))
def test_a_restored_record_sends_no_password_and_has_the_login_checked(server, stage):
    saved = server.model_copy(deep=True, update={"uid": "before", "rotation": Rotation(id="r", since=T0, stage=stage)})
    record = HostRecord(metadata={"name": "host.h", "uid": "after"}, spec=saved)
    restores.take_in(record)
    assert (record.spec.rotation.stage, record.spec.access) == ("Failed", None)


@pytest.mark.parametrize(
    ("metadata", "owner"),
    [
        ({"ownerReferences": [{"kind": "SealedSecret", "name": "rack"}]}, "the SealedSecret rack"),
        ({"annotations": {"meta.helm.sh/release-name": "rack"}}, "Helm"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "rack"}}, "Flux"),
        ({"annotations": {"argocd.argoproj.io/tracking-id": "rack"}}, "Argo CD"),
        ({"labels": {"app.kubernetes.io/instance": "rack"}}, "Argo CD"),
        ({"annotations": {"reconcile.external-secrets.io/data-hash": "0"}}, "External Secrets"),
        ({"annotations": {"sealedsecrets.bitnami.com/managed": "true"}}, "Sealed Secrets"),
    ],
)
def test_a_secret_of_another_tool_is_refused(metadata, owner):
    assert f"belongs to {owner}" in passwords.secret_refusal(Secret(metadata={"name": "s"} | metadata))


def test_an_immutable_secret_is_refused_and_one_from_kubectl_is_not():
    metadata = {"name": "s", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}
    assert passwords.secret_refusal(Secret(metadata=metadata)) is None
    assert "is immutable" in passwords.secret_refusal(Secret(metadata=metadata, immutable=True))


@pytest.mark.parametrize(
    ("address", "is_same"),
    [
        ("https://BMC.example.com:443/redfish/v1/Systems/2", True),
        ("ipmi://bmc.example.com", True),
        ("https://bmc.example.com:8443", False),
        ("https://other.example.com", False),
    ],
)
def test_a_bmc_is_one_whatever_its_system_or_protocol(address, is_same):
    ours, theirs = host("a"), host("b")
    ours.spec.bmc.address, theirs.spec.bmc.address = "https://bmc.example.com/redfish/v1/Systems/1", address
    assert passwords.on_same_bmc(ours, theirs) == is_same
