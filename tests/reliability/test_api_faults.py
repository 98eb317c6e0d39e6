"""Every operation ends as if nothing had happened, while the API server is unreliable from start to end."""

import pytest

from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World
from tests.reliability.api_proxy import behind_a_proxy
from tests.reliability.life import SCENARIOS, Life


@pytest.mark.timeout(1800)
def test_a_machine_s_life_amid_429s_lost_replies_and_late_or_expired_watches(own_lab):
    with own_lab(1) as lab, behind_a_proxy(lab) as proxy:
        world = World(lab, "unreliable", ["lab-0"])
        observer = Observer(world)
        proxy.throttled, proxy.unanswered, proxy.watch_delay = 0.03, 0.2, 3
        life = Life(world)
        for scenario in SCENARIOS:
            life.prepare(scenario)
            proxy.expire_watches()
            getattr(life, scenario.lower())()
            life.check()
        print(dict(proxy.counts))
        assert proxy.counts.keys() == {"requests", "429s", "lost replies", "delayed watches", "expired watches"}
        assert check_invariants(observer.finish(calm=True)) == []
