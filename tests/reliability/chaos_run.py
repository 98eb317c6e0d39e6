"""A seeded mix of what users do and what goes wrong. Once the faults stop, all must come to rest with no breach."""

import pickle
import random
import time
from collections import Counter

from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World, condition
from tests.reliability.api_proxy import behind_a_proxy
from tests.reliability.chaos import FAULTS, LONE, MEMBERS, OPERATIONS, Chaos
from tests.support import eventually

FAULT_SHARE = 0.15


def schedule(seed, steps, operations=OPERATIONS):
    """Each step's act, its number, the steps for which it lasts, and the seconds after it."""
    rng = random.Random(seed)
    for _ in range(steps):
        acts = FAULTS if rng.random() < FAULT_SHARE else operations
        (act,) = rng.choices(list(acts), list(acts.values()))
        longest = 24 if act == "restore_etcd" else 8  # so that whole installs are lost
        yield act, rng.randrange(1000), rng.randint(1, longest), round(rng.uniform(0, 2), 1)


def is_at_rest(chaos):
    chaos.approve(0)
    chaos.attend(0)
    chaos.start(random.randrange(LONE + MEMBERS))  # one may be refused for as long as a rollout has it
    world, power = chaos.world, {server["name"]: server["power"] for server in chaos.lab.servers()}
    for obj in (*world.all("MetalMachine"), *world.all("Host"), *world.all("NodeSet")):
        assert condition(obj)["status"] == "True", (obj["metadata"]["name"], condition(obj))
        assert obj["kind"] != "MetalMachine" or power[obj["status"]["host"]] == "On"
    assert [rollout["status"] for rollout in world.all("NodeRollout") if "finished" not in rollout["status"]] == []
    assert world.workflows(running=True) == []
    return True


def act_out(chaos, steps):
    """Yields each act, and whether it had an effect. At the end it ends those that last."""
    endings = []
    for step, (act, number, lasts, seconds) in enumerate(steps):
        for ending in [pending for pending in endings if pending[0] <= step]:
            endings.remove(ending)
            ending[1]()
        outcome = getattr(chaos, act)(number)
        note = " (no effect)" if outcome is False else f" for {lasts} steps" if outcome else ""
        print(f"{time.time():.1f} {step:4} {act} {number}{note}", flush=True)
        yield act, outcome is not False
        endings += [(step + lasts, outcome)] if outcome else []
        time.sleep(seconds)
    for _, ending in endings:
        ending()


def judge(chaos, observer, patience):
    """Waits for all to come to rest, and returns the breaches."""
    try:
        eventually(lambda: is_at_rest(chaos), every=2, patience=patience)
    finally:
        observations = observer.finish(calm=True)
        (chaos.lab.folder / "observations.pickle").write_bytes(pickle.dumps(observations))  # to trace a breach
        breaches = check_invariants(observations)
        print(f"The rack saw {dict(Counter(deed['what'] for deed in chaos.lab.rack_log()))}", *breaches, sep="\n")
    return breaches


def whole_world(lab):
    return World(lab, "chaos", [server["name"] for server in lab.servers()], seeds=lab.folder.plan.bmc != "ipmi")


def play(own_lab, seed, steps, patience):
    """Returns the breaches."""
    print(f"\nTo run this schedule again: make chaos SEED={seed} STEPS={steps}")
    with own_lab(LONE + MEMBERS, workers=2) as lab, behind_a_proxy(lab, seed) as proxy:
        observer = Observer(world := whole_world(lab))
        chaos, done = Chaos(world, proxy, observer), Counter()
        for act, had_effect in act_out(chaos, schedule(seed, steps)):
            done["faults" if act in FAULTS else "operations"] += had_effect
        print(f"Seed {seed}: {dict(done)}, {chaos.restores} restores; the proxy {dict(proxy.counts)}")
        return judge(chaos, observer, patience)
