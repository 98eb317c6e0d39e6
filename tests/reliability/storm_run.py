"""Chaos amid a steady rain of small faults, until so many have struck and every operation has met one and succeeded."""

import random
import time
from collections import Counter

from temper.state.traits import TRAITS
from tests.invariants.observer import Observer
from tests.reliability.api_proxy import behind_a_proxy
from tests.reliability.chaos import FAULTS
from tests.reliability.chaos_run import act_out, judge, schedule, whole_world
from tests.reliability.crash_run import start_striking_worker
from tests.reliability.storm import ASKED_BY, MORE_OPERATIONS, Storm
from tests.reliability.striking_proxy import CuttingProxy, move_gateway

SERVERS, FLAKY_SERVERS = 12, 3
THROTTLED, UNANSWERED, CUT = 0.02, 0.08, 0.1
DEAR, LEAST_DEAR_SHARE = ("attempt", "BMC", "coarse"), 0.4
NOT_COUNTED = ("throttle", "lose_replies", "delay_watches", "upset_bmc", "restore_etcd")
"""These acts only arm a fault, which may strike nothing."""
OVERTIME = 40
"""Rounds after the count is reached, for the operations that are still missing."""


class Tally:
    def __init__(self, lab, api, gateway, log):
        self._lab, self._api, self._gateway, self._log = lab, api, gateway, log
        self.coarse, self.rotations = Counter(), set()
        self.operations = {*TRAITS, "Rollout", "Retire", "Rotate"}
        self.operations -= {"Configure"} if lab.folder.plan.bmc == "ipmi" else set()

    def update(self, storm):
        lines = [line.split() for line in self._log.read_text().split("\n")[:-1]]
        rotations = (record["spec"].get("rotation", {}) for record in storm.world.all("Record"))
        self.rotations |= {rotation["id"] for rotation in rotations if rotation.get("stage") == "Successful"}
        self.ends = Counter(name for word, name in lines if word == "ended") + Counter(Rotate=len(self.rotations))
        self.deaths = Counter(name for word, name in lines if word != "ended")
        servers = self._lab.servers()
        self.faults = {
            "attempt": Counter(word for word, _ in lines if word != "ended"),
            "BMC": Counter({key: sum(server[key] for server in servers) for key in ("flakyBefore", "flakyAfter")}),
            "coarse": self.coarse + Counter(restore_etcd=storm.restores),
            "gateway": self._gateway.counts.copy(),
            "API": Counter({key: self._api.counts[key] for key in ("429s", "lost replies")}),
        }
        self.total = sum(counts.total() for counts in self.faults.values())
        self.dear_share = sum(self.faults[kind].total() for kind in DEAR) / max(self.total, 1)
        self.missing = sorted(name for name in self.operations if not (self.deaths[name] and self.ends[name]))

    def show(self):
        for kind, counts in self.faults.items():
            print(f"{counts.total():6} {kind}: {dict(sorted(counts.items()))}")
        print(f"{self.total:6} faults, {self.dear_share:.0%} of them of these kinds: {', '.join(DEAR)}")
        print(f"{'':16}Deaths Successes")
        for name in sorted(self.operations) + sorted(self.deaths.keys() - self.operations):
            print(f"{name:16}{self.deaths[name]:6}{self.ends[name] if name in self.operations else '':10}")


def _steps(seed, faults, tally):
    busy_until = 0
    for step, (act, number, lasts, seconds) in enumerate(schedule(seed, 10**9, MORE_OPERATIONS)):
        if tally.total >= faults:
            break
        if act in ("kill", "freeze"):  # a second one might find its process dead or frozen, and still be counted
            act, busy_until = (act, step + lasts) if busy_until <= step else ("attend", busy_until)
        yield act, number, lasts, seconds
    # Long operations are mostly displaced or cancelled, so the missing ones now get time, amid the small faults alone.
    luck = random.Random(seed)
    for _ in range(OVERTIME):
        for act in ("attend", "start", "create", *(ASKED_BY[name] for name in tally.missing), "approve"):
            if not tally.missing:
                return
            yield act, luck.randrange(1000), 1, 8 * (act == "approve")


def rage(own_lab, folder, seed, faults, patience):
    """Returns the tally and the breaches."""
    print(f"\nTo run this schedule again: make storm SEED={seed} FAULTS={faults}")
    (folder / "seed").write_text(str(seed))
    (folder / "log").touch()
    with own_lab(SERVERS, workers=2) as lab, behind_a_proxy(lab, seed) as api:
        gateway_part, port = move_gateway(lab)
        with CuttingProxy(lab, port, seed) as gateway:
            parts = {"gateway": gateway_part, "worker": start_striking_worker(lab, folder, "storm_worker")}
            observer = Observer(world := whole_world(lab))
            storm, tally = Storm(world, api, observer), Tally(lab, api, gateway, folder / "log")
            storm.parts |= parts
            tally.update(storm)
            began, luck, flaky = time.monotonic(), random.Random(seed), []
            (folder / "raging").touch()
            gateway.share = CUT
            for act, had_effect in act_out(storm, _steps(seed, faults, tally)):
                tally.coarse[act] += had_effect and act in FAULTS and act not in NOT_COUNTED
                tally.update(storm)
                # The API's small faults pause while they would become the bulk. Chaos's own larger shares stay.
                is_due = tally.dear_share > LEAST_DEAR_SHARE + 0.15
                api.throttled = api.throttled if api.throttled > THROTTLED else THROTTLED * is_due
                api.unanswered = api.unanswered if api.unanswered > UNANSWERED else UNANSWERED * is_due
                flaky.append(luck.choice(storm.fleet.hosts))
                if len(flaky) > FLAKY_SERVERS:
                    lab.fault(flaky.pop(0), "bmc-flaky", clear=True)
                lab.fault(flaky[-1], "bmc-flaky")
            (folder / "raging").unlink()
            gateway.share = api.throttled = api.unanswered = 0
            for host in flaky:
                lab.fault(host, "bmc-flaky", clear=True)
            tally.update(storm)
            print(
                f"Seed {seed}, {lab.folder.plan.bmc}: the faults have stopped after {time.monotonic() - began:.0f} s."
            )
            tally.show()
            return tally, judge(storm, observer, patience)
