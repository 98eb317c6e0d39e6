"""Which of the lab's simulated systems answers at an address."""

import asyncio

import pytest

from temper.lab.rack.network import on_loopback
from temper.lab.rack.switch import Switch, System, holders

A, B, POOLED = "127.1.0.1", "127.1.0.2", "127.2.0.1"


@pytest.mark.parametrize(
    ("of_a", "of_b", "expected"),
    [
        ([POOLED], [], {A: A, B: B, POOLED: A}),
        ([B], [A], {A: B, B: A}),
        ([B], [], {A: A, B: B}),
        ([B], [B], {A: A, B: B}),
        ([POOLED], [POOLED], {A: A, B: B, POOLED: A}),
    ],
)
def test_a_lease_is_answered_unless_it_would_cut_off_another_system(of_a, of_b, expected):
    found = holders([System(A, of_a, None), System(B, of_b, None)])
    assert {address: system.own for address, system in found.items()} == expected


def test_only_loopback_is_listened_on():
    assert on_loopback(["198.51.100.7", POOLED, "2001:db8::7", "0.0.0.0"]) == [POOLED]


def test_an_address_is_handed_over_as_systems_come_and_go():
    answering = {}

    def system(own, leased):
        class Listener:
            def __init__(self, address):
                self.close = lambda: answering.pop(address)

        async def listen(address):
            assert address not in answering
            answering[address] = own
            return Listener(address)

        return System(own, leased, listen)

    async def life():
        switch, first, second = Switch(), system(A, [B]), system(B, [])
        await switch.plug(first)
        assert answering == {A: A, B: A}
        await switch.plug(second)
        assert answering == {A: A, B: B}
        await switch.unplug(second)
        assert answering == {A: A, B: A}
        await switch.unplug(first)
        assert answering == {}

    asyncio.run(life())
