"""The digest of a role or a playbook moves with all that Ansible would run, and with nothing else."""

import asyncio
import json

import pytest

from temper.api.node_service import NodeServiceSpec
from temper.api.plays import AnsibleSettings
from temper.drivers.ansible import installed
from temper.drivers.ansible.job import JobExecutor
from temper.drivers.ansible.local import LocalExecutor
from temper.rules.fleet.installed import may_use_installed, with_image
from tests.plays import Waits, play_of, playbook, running_fleet

SITE = "collections/ansible_collections/my/site"
NOTHING = [{"debug": {}}]
TREE = {
    "roles/motd/tasks/main.yml": [{"block": [{"ansible.builtin.include_role": {"name": "my.site.banner"}}]}],
    "roles/motd/templates/motd.j2": "text",
    "roles/motd/meta/main.yml": {"dependencies": [{"role": "base"}]},
    "roles/base/tasks/main.yml": NOTHING,
    "roles/unused/tasks/main.yml": NOTHING,
    "roles/broken/meta/main.yml": {"dependencies": ["absent"]},
    f"{SITE}/roles/banner/tasks/main.yml": [{"import_role": "name=sibling"}],
    f"{SITE}/roles/sibling/tasks/main.yml": NOTHING,
    f"{SITE}/roles/unused/tasks/main.yml": NOTHING,
    f"{SITE}/plugins/modules/own.py": "",
    f"{SITE}/playbooks/main.yml": [{"hosts": "all", "gather_facts": False, "roles": ["banner"]}],
    "site/site.yml": [{"import_playbook": "more/web.yml"}],
    "site/unused.yml": [{"hosts": "all"}],
    "site/group_vars/all.yml": {"a": 1},
    "site/more/web.yml": [
        {
            "hosts": "all",
            "gather_facts": False,
            "vars": {"roles": ["admin"]},
            "vars_files": ["../settings.yml"],
            "roles": [{"role": "near"}],
            "tasks": [{"include_tasks": "{{ playbook_dir }}/steps.yml"}],
        }
    ],
    "site/settings.yml": {"b": 1},
    "site/more/steps.yml": [{"template": "src=conf.j2 dest=~/conf"}],
    "site/more/conf.j2": "text",
    "site/more/roles/near/tasks/main.yml": NOTHING,
}
OF_BANNER = {f"{SITE}/{name}" for name in ("roles/banner/tasks/main.yml", "roles/sibling/tasks/main.yml")}
OF_BANNER |= {f"{SITE}/plugins/modules/own.py"}
OF_MOTD = OF_BANNER | {name for name in TREE if name.startswith(("roles/motd", "roles/base"))}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("installed")
    for name, content in TREE.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(json.dumps(content))
    (root / "roles/motd/tests").mkdir()
    (root / "roles/motd/tests/roles").symlink_to(root / "roles")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANSIBLE_ROLES_PATH", str(root / "roles"))
        patch.setenv("ANSIBLE_COLLECTIONS_PATH", str(root / "collections"))
        yield root


def service_of(root, spec):
    return NodeServiceSpec(**{key: value.replace("ROOT", str(root)) for key, value in spec.items()})


def read(service):
    assert may_use_installed(service)
    return asyncio.run(LocalExecutor("installed", 5).read_installed(service))


@pytest.mark.parametrize(
    ("spec", "used"),
    [
        ({"role": "motd"}, OF_MOTD),
        ({"role": "ROOT/roles/base"}, {"roles/base/tasks/main.yml"}),
        ({"role": "my.site.banner"}, OF_BANNER),
        ({"playbook": "my.site.main"}, OF_BANNER | {f"{SITE}/playbooks/main.yml"}),
        ({"playbook": "ROOT/site/site.yml"}, {name for name in TREE if name.startswith("site/")} - {"site/unused.yml"}),
        ({"playbookContents": playbook(roles=["banner"], collections=["my.site"])}, OF_BANNER),
        (
            {"playbookContents": playbook({"copy": {"src": "ROOT/site/settings.yml", "dest": "~/s"}})},
            {"site/settings.yml"},
        ),
    ],
    ids=["role", "role-path", "role-in-collection", "playbook-in-collection", "playbook-path", "text", "text-file"],
)
def test_the_digest_covers_just_what_the_service_uses(root, tmp_path, spec, used):
    service, counted = service_of(root, spec), set()
    before = read(service)
    assert (before.missing, before.doubt) == (None, None)
    for name, content in TREE.items():
        (root / name).write_text(json.dumps(content) + "\n")
        counted |= {name} if read(service).content != before.content else set()
        (root / name).write_text(json.dumps(content))
    assert counted == used
    with running_fleet(tmp_path, 1) as fleet:  # Ansible finds them too
        result = asyncio.run(LocalExecutor("installed", 5).run(play_of([fleet.host(0)], service), Waits()))
    assert result.hosts["web-0"].state == "Ok", result.output
    (root / "roles/base/tasks/.main.yml.swp").write_text(str(tmp_path))
    assert read(service) == before


@pytest.mark.parametrize(
    ("spec", "missing"),
    [
        ({"role": "absent"}, "the role absent"),
        ({"role": "my.site.absent"}, "the role my.site.absent"),
        ({"role": "ROOT/roles"}, "/roles"),
        ({"role": "broken"}, "the role absent"),
        ({"playbook": "site.yml"}, "the playbook site.yml"),
        ({"playbook": "ROOT/site"}, "/site"),
        ({"playbook": "no.such.playbook"}, "the playbook no.such.playbook"),
        ({"playbookContents": playbook(roles=["absent"])}, "the role absent"),
        ({"playbookContents": playbook({"import_role": {"name": "absent"}})}, "the role absent"),
    ],
)
def test_what_is_not_installed_is_named(root, spec, missing):
    assert read(service_of(root, spec)).missing.endswith(missing)


@pytest.mark.parametrize("name", ["{{ which }}", "absent"])
def test_a_role_that_only_the_run_can_find_is_a_doubt(root, name):
    reading = read(NodeServiceSpec(playbook_contents=playbook({"include_role": {"name": name}})))
    assert name in reading.doubt
    assert reading.missing is None


def test_what_is_too_large_is_a_doubt(root, monkeypatch):
    monkeypatch.setattr(installed, "MAX_FILES", 2)
    assert "more than 2 files" in read(NodeServiceSpec(role="motd")).doubt


ALIASES = "".join(f"- &b{n + 1} {{block: [*b{n}, *b{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    "text",
    [
        playbook({"include_tasks": "{{ temper_files }}/site/steps.yml"}, vars={"roles": ["admin"]}),
        playbook({"copy": {"src": "/etc/motd", "dest": "/tmp/motd", "remote_src": True}}),
        "roles: " + "[" * 100_000,
        "- &b0 {roles: [[], {}], include_role: [], script: ''}\n" + ALIASES,
        "roles: \0",
    ],
    ids=["own-files", "remote", "deep", "aliases", "no-yaml"],
)
def test_a_playbooks_text_that_names_nothing_installed_has_no_digest(root, text):
    reading = read(NodeServiceSpec(playbook_contents=text))
    assert (reading.content, reading.missing, reading.doubt) == (None, None, None)


def test_in_a_job_the_image_stands_for_what_it_holds():
    executor = JobExecutor(None, AnsibleSettings(ansible_image="example.com/ee:1"))
    default = asyncio.run(executor.read_installed(NodeServiceSpec(role="motd")))
    pinned = [with_image(default, f"example.com/ee@sha256:{digit * 64}") for digit in "01"]
    assert "example.com/ee:1" in default.doubt
    assert [reading.doubt for reading in pinned] == [None, None]
    assert len({reading.content for reading in (default, *pinned)}) == 3
    assert asyncio.run(executor.read_installed(NodeServiceSpec(playbook_contents=playbook()))).content is None
