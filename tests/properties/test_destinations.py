"""What the operator has denied stays denied. These only decide: nothing is connected to."""

from ipaddress import ip_address, ip_network

from hypothesis import given
from hypothesis import strategies as st

from temper.rules.network.destinations import Denied, Destinations
from tests.properties.strategies import one

NETWORKS = ("192.0.2.0/24", "192.0.2.0/30", "192.0.2.7", "198.51.100.0/24", "2001:db8::/64")
NAMES = {"bmc.example.com": {"bmc.example.com"}, "*.example.com": {"bmc.example.com", "a.bmc.example.com"}}

entries = st.lists(one(*NETWORKS, *NAMES), max_size=3)
names = one("bmc.example.com", "a.bmc.example.com", "example.com", "badexample.com")
addresses = one("192.0.2.1", "192.0.2.7", "198.51.100.1", "203.0.113.1", "2001:db8::1")


def passes(allowed, denied, name, address):
    try:
        Destinations.parse(", ".join(allowed), ", ".join(denied)).check(name, address)
    except Denied:
        return False
    return True


def covers(listed, name, address):
    return any(name in NAMES[entry] if entry in NAMES else ip_address(address) in ip_network(entry) for entry in listed)


@given(entries, entries, names, addresses)
def test_a_denial_beats_every_allowance_and_an_allow_list_opens_nothing_else(allowed, denied, name, address):
    wanted = not covers(denied, name, address) and (not allowed or covers(allowed, name, address))
    assert passes(allowed, denied, name, address) == wanted


@given(entries, entries, names, addresses)
def test_another_spelling_of_a_place_gets_the_same_answer(allowed, denied, name, address):
    respelled = f"::ffff:{address}" if "." in address else ip_address(address).exploded
    answer = passes(allowed, denied, name, address)
    assert passes(allowed[::-1], [entry.upper() for entry in denied], f"{name.upper()}.", respelled) == answer
