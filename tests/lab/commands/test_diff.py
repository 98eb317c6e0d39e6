"""What `temper diff` prints. tests/steps/commands/test_diff.py shows that it then happens."""

import json

import yaml

from tests.lab.fleet import SSH, Fleet, named, noting
from tests.lab.pages import Page
from tests.lab.seeding import seed_members
from tests.lab.world import resource, secret
from tests.support import assert_one_line_error


def write(folder, objects):
    (folder / "fleet.yaml").write_text(yaml.safe_dump_all(objects))
    return folder


def test_a_preview_names_what_is_erased_and_each_value_masks_secrets_and_touches_nothing(world, tmp_path):
    fleet = Fleet(world, 2)
    ansible = SSH | {"vars": {"ntp": "192.0.2.1", "old": 1}, "varsFrom": [{"secretRef": {"name": "db"}}]}
    node_set = resource("NodeSet", fleet.name, machineClass="lab", replicas=2, ansible=ansible, services=named("base"))
    node_set["spec"]["deletionPolicy"] = "Delete"
    others = [noting("base"), secret("db", password="MARKER-1")]
    others += [obj for obj in world.applied.values() if obj["kind"] in ("Host", "MachineClass")]
    seed_members(world, node_set)
    for member in fleet.machines():  # seeding applies them, so --prune would take them for a person's
        world.patch("MetalMachine", member, {"metadata": {"managedFields": [{}]}})
    world.kubectl("apply", "-f", write(tmp_path, [node_set, *others]))
    fleet.until(running=2)
    fleet.cli("rollout", "start", fleet.name, "--watch")
    fleet.until(upToDate=2)
    assert (done := world.ask("diff", "-f", tmp_path, "--prune")).stdout == "Nothing would change.\n", done.stderr

    ansible["vars"], node_set["spec"]["replicas"], others[1] = (
        {"ntp": "192.0.2.2"},
        1,
        secret("db", password="MARKER-2"),
    )
    page = Page(world, "previewing", {"manifests/": write(tmp_path, [node_set, *others])})
    text, host = page.run("diff", exit_code=4), fleet.host_of(fleet[1])
    (erased,) = (line.split(maxsplit=4) for line in text.splitlines() if "ERASED" in line)
    assert (erased[:2], "deleted 1h later, with its root disk erased" in erased[4]) == ([fleet[1], host], True)
    assert f'ntp in vars of the set: "192.0.2.1" -> "192.0.2.2"  (on {fleet[0]})' in text
    assert all(line in text for line in ("old in vars of the set: 1 -> (not set)", "data.password: *** -> ***"))

    write(tmp_path, others)
    report = json.loads(data := page.run("diff", exit_code=4))
    page.assert_finished()
    assert [(effect["machine"], effect["effect"]) for effect in report["machines"]] == [
        (fleet[0], "Erased"),
        (fleet[1], "Erased"),
    ]
    assert not any(value in text + data for value in ("MARKER", secret("db", password="MARKER-2")["data"]["password"]))

    node_set["spec"]["replicas"] = -1
    assert_one_line_error(world.ask("diff", "-f", write(tmp_path, [node_set])), "fleet.yaml:1", "spec.replicas")
    node_set["spec"] |= {"replicas": 1, "replica": 0}
    assert_one_line_error(world.ask("diff", "-f", write(tmp_path, [node_set])), 'unknown field "spec.replica"')
    assert [world.account(host) for host in fleet.hosts] == [("On", 2, 1, 0)] * 2
    assert world.get("NodeSet", fleet.name)["spec"]["replicas"] == 2
