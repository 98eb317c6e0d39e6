"""Discovery keeps to its range, and its Hosts have names of their own whatever the BMCs say."""

import re
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from temper.api.host import Hardware
from temper.rules.hosts.discovery import MAX_ADDRESSES, Server, addresses_in, host_with_bmc, names_for, url_of
from tests.unit.builders import UUID, host

texts = st.none() | st.text(max_size=200) | st.sampled_from(["7XK2M93", "7xk2m93-2", "0123456789", "A1-" * 40])
urls = st.builds(url_of, st.sampled_from(["https", "ipmi"]), st.ip_addresses(), st.sampled_from([443, 623, 8443]))
servers = st.builds(
    Server,
    st.tuples(urls, st.sampled_from(["", "/redfish/v1/Systems/1", "/" + "_" * 99])).map("".join),
    st.builds(Hardware, uuid=st.just(UUID), serial=texts, sku=texts, manufacturer=st.sampled_from([None, "Dell"])),
)


@given(st.lists(servers, max_size=6))
def test_names_are_valid_and_never_one_that_is_in_use(found):
    taken = names_for(found, [])
    names = names_for(found * 2, taken) + taken
    assert len(set(names)) == 3 * len(found)
    assert all(re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name) for name in names)


@given(st.ip_addresses(), st.integers(0, 14))
def test_a_range_gives_only_addresses_of_its_own_and_not_too_many(address, bits):
    network = ip_network((address, address.max_prefixlen - bits), strict=False)
    try:
        found = addresses_in(str(network))
    except ValueError:
        assert bits > 12 or not network.is_global or network.is_multicast or network[0].is_unspecified
    else:
        assert max(network.num_addresses - 2, 1) <= len(set(found)) <= MAX_ADDRESSES
        assert all(one in network and not one.is_link_local for one in found)


@given(st.ip_addresses(), st.sampled_from(["https", "ipmi"]), st.sampled_from(["https", "ipmi"]), st.booleans())
def test_a_hosts_bmc_is_known_by_either_protocol(address, its_scheme, scheme, same_port):
    known = host(bmc={"address": url_of(its_scheme, address, 443), "credentialsSecret": {"name": "s"}})
    found = host_with_bmc(url_of(scheme, address, 443 if same_port else 623), [known])
    assert (found is known) == (same_port or scheme != its_scheme)


@pytest.mark.parametrize(("url", "is_its"), [("https://192.0.2.7", True), ("https://192.0.2.7:8443", False)])
def test_a_bmc_that_its_host_reaches_by_plain_http_is_known_on_the_usual_port_of_https(url, is_its):
    known = host(bmc={"address": "http://192.0.2.7", "credentialsSecret": {"name": "s"}})
    assert (host_with_bmc(url, [known]) is known) == is_its


@pytest.mark.parametrize("text", ["169.254.7.0/24", "fe80::/120", "224.0.0.0/24", "0.0.0.0", "2001:db8::1%eth0", ""])
def test_a_range_that_has_no_bmcs_is_refused(text):
    with pytest.raises(ValueError, match=r"link-local|must be"):
        addresses_in(text)
