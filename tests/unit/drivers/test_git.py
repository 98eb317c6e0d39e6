"""What is fetched from a repository runs as in a checkout, and reaches nothing that it should not."""

import asyncio
import base64
import hashlib
import io
import json
import os
import socket
import tarfile

import asyncssh
import pytest
from pydantic import ValidationError

from temper.api.core import Secret
from temper.api.node_service import GitSource, NodeService, NodeServiceSpec
from temper.api.problems import Blocked, Reason
from temper.commands.backup.contents import references
from temper.drivers.ansible.local import LocalExecutor
from temper.drivers.git import Login, archive, login_in, open_repository
from temper.drivers.git.login import address_of
from temper.drivers.git.proxy import Proxy
from temper.rules.network.destinations import Destinations
from tests.git_servers import PASSWORD, USER, Origin, http_server, ssh_server
from tests.plays import Waits, play_of, playbook, running_fleet, states

LOOPBACK = Destinations(loopback=True)
BUT_SECOND = Destinations.parse(denied="127.0.0.2", loopback=True)


@pytest.fixture(autouse=True)
def no_outer_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def origin(tmp_path):
    (origin := Origin(tmp_path, "site")).commit({"site.yml": playbook()})
    return origin


@pytest.fixture
def server(tmp_path, certificate):
    with http_server(tmp_path, certificate[1]) as server:
        server.site = f"{server.url}/site.git"
        server.login = {"username": USER, "password": PASSWORD + "\n", "ca.crt": certificate[0].read_text()}
        yield server


@pytest.fixture
def other(tmp_path):
    with http_server(tmp_path, private=False, address="127.0.0.2") as server:
        yield server


async def fetching(url, keys=None, ref="main", path="site.yml", destinations=LOOPBACK):
    git, data = GitSource(url=url, ref=ref), {k: base64.b64encode(v.encode()).decode() for k, v in (keys or {}).items()}
    login = login_in(Secret(metadata={"name": "login"}, data=data) if keys else None, git)
    async with open_repository(git, login, destinations) as repository:
        resolved = await repository.resolve()
        commit, packed = await repository.fetch(path)
    assert commit == resolved
    return commit, packed


def fetch(*arguments, **options):
    return asyncio.run(fetching(*arguments, **options))


def fault(*arguments, **options):
    with pytest.raises(Blocked) as raised:
        fetch(*arguments, **options)
    assert PASSWORD not in str(raised.value)
    assert raised.value.problem.remedy
    return raised.value.problem


def saying(text):
    return [{"raw": f"echo {text} >> runs"}]


def test_roles_variables_templates_submodules_and_requirements_work_as_in_a_checkout(tmp_path, origin, server, other):
    Origin(tmp_path, "role").commit({"tasks/main.yml": saying("required"), "meta/main.yml": {"dependencies": []}})
    about = {"namespace": "my", "name": "tools", "version": "1.0.0", "readme": "README.md", "authors": ["ops"]}
    Origin(tmp_path, "tools").commit({"galaxy.yml": about, "roles/tool/tasks/main.yml": saying("collected")})
    with tarfile.open(tmp_path / "packed.tar.gz", "w:gz") as packed:
        packed.add(tmp_path / "clones/role", "packed", filter=lambda entry: None if ".git" in entry.name else entry)
    module = Origin(tmp_path, "module").commit({"tasks/main.yml": saying("submodule")})
    origin.git("update-index", "--add", "--cacheinfo", f"160000,{module},vendor/module")
    (origin.clone / "linked.j2").symlink_to("roles/own/templates/word.j2")
    (origin.clone / "run.sh").touch(mode=0o755)
    files = {
        ".gitmodules": '[submodule "module"]\npath = vendor/module\nurl = ../module.git\n',
        "ansible.cfg": "[defaults]\nroles_path = vendor\nvault_password_file = absent\n",
        "requirements.yml": {
            "roles": [{"src": f"git+{server.url}/role.git", "name": "required"}, {"src": f"{other.url}/packed.tar.gz"}],
            "collections": [{"name": f"{other.url}/tools.git", "type": "git"}],
        },
        "group_vars/web.yml": {"top": "top", "given": "lost"},
        "plays/group_vars/all.yml": {"near": "near", "given": "lost"},
        "host_vars/web-0.yml": {"extra": "lost"},
        "plays/site.yml": playbook(roles=["own", "module", "required", "packed", "my.tools.tool"]),
        "roles/own/templates/word.j2": "{{ top }}-{{ near }}-{{ given }}-{{ extra }}",
        "roles/own/tasks/main.yml": [
            *saying("{{ lookup('template', 'word.j2') }} {{ lookup('template', '../linked.j2') }}"),
            {"assert": {"that": "lookup('pipe', 'stat -c %a ../run.sh') == '755'"}},
        ],
    }
    head = origin.commit(files)
    commit, checkout = fetch(server.site, server.login, path="plays/site.yml")
    assert (commit, set(other.logins)) == (head, {None})
    with tarfile.open(fileobj=io.BytesIO(checkout)) as packed:
        assert not [name for name in packed.getnames() if ".git" in name.split("/")]

    server.is_down = other.is_down = True
    service = NodeServiceSpec(git={"url": server.site}, playbook="plays/site.yml")
    with running_fleet(tmp_path, 1) as fleet:
        extra = {"extra": "{{1+1}}", "ansible_host": "127.0.0.9"}
        play = play_of([fleet.host(0, variables={"given": "set"})], service, checkout=checkout, extra_vars=extra)
        result = asyncio.run(LocalExecutor("git", 5).run(play, Waits()))
    assert states(result) == {"web-0": "Ok"}, result
    runs = (fleet.homes[0] / "runs").read_text().split()
    assert runs == [*["top-near-set-{{1+1}}"] * 2, "submodule", "required", "required", "collected"]


def test_a_collection_comes_from_a_galaxy_server_or_a_folder_of_the_repository(tmp_path, origin, server, other):
    about = {"namespace": "my", "name": "served", "version": "1.0.0", "dependencies": {}}
    listing = json.dumps({"files": [], "format": 1})
    files = {"name": "FILES.json", "chksum_sha256": hashlib.sha256(listing.encode()).hexdigest()}
    (tmp_path / "FILES.json").write_text(listing)
    (tmp_path / "MANIFEST.json").write_text(json.dumps({"collection_info": about, "file_manifest_file": files}))
    with tarfile.open(tmp_path / "served.tar.gz", "w:gz") as packed:
        for name in ("MANIFEST.json", "FILES.json"):
            packed.add(tmp_path / name, name)
    version = {"version": "1.0.0", "href": "", "download_url": f"{other.url}/served.tar.gz", "metadata": about}
    version |= {"namespace": {"name": "my"}, "collection": {"name": "served"}, "artifact": {"sha256": None}}
    pages = {"api": {"available_versions": {"v3": "v3/"}}, "api/v3/collections/my/served": {}}
    pages |= {"api/v3/collections/my/served/versions": {"data": [version], "links": {}}}
    for path, page in (pages | {"api/v3/collections/my/served/versions/1.0.0": version}).items():
        (tmp_path / path).mkdir(parents=True, exist_ok=True)
        (tmp_path / path / "index.json").write_text(json.dumps(page))
    wanted = [{"name": "my.served", "source": f"{other.url}/api/"}, {"source": "./own", "type": "dir"}]
    own = about | {"name": "own", "readme": "README.md", "authors": ["ops"]}
    origin.commit({"collections/requirements.yml": {"collections": wanted}, "own/galaxy.yml": own})
    with tarfile.open(fileobj=io.BytesIO(fetch(server.site, server.login)[1])) as packed:
        installed = {name.split("/")[-2] for name in packed.getnames() if name.endswith("MANIFEST.json")}
    assert installed == {"served", "own"}


def test_the_workers_own_proxy_is_used(origin, server, monkeypatch):
    async def scenario():
        outer = Proxy(Destinations())
        async with outer.listening() as url:
            monkeypatch.setattr("urllib.request.getproxies", lambda: next(answers, {}))
            answers = iter([{"https": url}])  # the outer one runs in this process too
            monkeypatch.setenv("no_proxy", "")
            with pytest.raises(Blocked, match="403"):
                await fetching(server.site, server.login)
        return outer.refusal

    assert asyncio.run(scenario()).problem.reason == Reason.ADDRESS_DENIED
    assert server.logins == []


def test_a_ref_is_a_branch_a_tag_or_a_commit(origin, server):
    first = origin.git("rev-parse", "HEAD")
    origin.git("tag", "-am", "First", "v1")
    origin.git("push", "--quiet", "origin", "v1", "main:old/main")
    second = origin.commit({})
    wanted = {"main": second, "HEAD": second, "v1": first, "old/main": first, first: first}
    assert {ref: fetch(server.site, server.login, ref)[0] for ref in wanted} == wanted


def test_each_fault_names_its_cause(origin, server):
    site, login = server.site, server.login
    for problem, reason, says in [
        (fault(f"{server.url}/absent.git", login), Reason.INPUT_INVALID, "not found"),
        (fault("https://127.0.0.1:99999/site.git"), Reason.ADDRESS_INVALID, "host and port"),
        (fault(site, login, ref="mian"), Reason.INPUT_MISSING, "no branch or tag mian"),
        (fault(site, login, path="stie.yml"), Reason.INPUT_MISSING, "no file stie.yml"),
        (fault(site, login, path=str(origin.clone / "site.yml")), Reason.INPUT_MISSING, "has no file"),
        (fault(site, login | {"password": "wrong"}), Reason.LOGIN_REFUSED, "refuses the login"),
        (fault(site, {"ca.crt": login["ca.crt"]}), Reason.LOGIN_REFUSED, "wants one"),
        (fault(site, {"username": USER, "password": PASSWORD}), Reason.INPUT_INVALID, "certificate is not trusted"),
        (fault(site, {"token": PASSWORD}), Reason.SECRET_INVALID, "the key username"),
        (fault(site, login | {"ca.crt": "text"}), Reason.SECRET_INVALID, "ca.crt is no certificate"),
        (fault(site, login, destinations=Destinations()), Reason.ADDRESS_DENIED, "is loopback"),
    ]:
        assert (problem.reason, says in problem.message) == (reason, True), problem


def test_a_redirect_gets_no_login_and_obeys_the_lists(origin, server, other):
    server.moved_to = other.url
    assert fault(server.site, server.login, destinations=BUT_SECOND).reason == Reason.ADDRESS_DENIED
    assert other.logins == []
    assert fetch(server.site, server.login)
    other.private = True
    assert fault(server.site, server.login).reason == Reason.LOGIN_REFUSED
    assert set(other.logins) == {None}


def test_ssh_checks_the_host_key_the_login_and_the_lists(tmp_path, origin):
    stranger = asyncssh.generate_private_key("ssh-ed25519")

    async def scenario():
        async with ssh_server(tmp_path) as (port, keys):
            url = f"ssh://git@127.0.0.1:{port}/site.git"
            assert (await fetching(url, keys))[0] == origin.git("rev-parse", "HEAD")
            unknown = f"[127.0.0.1]:{port} {stranger.export_public_key().decode()}"
            for changes, destinations, says in [
                ({"known_hosts": unknown}, LOOPBACK, "host key is not in known_hosts"),
                ({"ssh-privatekey": stranger.export_private_key().decode()}, LOOPBACK, "refuses the login"),
                ({"known_hosts": ""}, LOOPBACK, "no value for the key known_hosts"),
                ({}, Destinations(), "is loopback"),
            ]:
                with pytest.raises(Blocked, match=says):
                    await fetching(url, keys | changes, destinations=destinations)
            origin.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
            origin.commit({".gitmodules": f'[submodule "m"]\npath = module\nurl = ssh://localhost:{port}/site.git\n'})
            with pytest.raises(Blocked, match="SSH reaches only the host of"):
                await fetching(url, keys)

    asyncio.run(scenario())
    short = address_of(GitSource(url="git@git.example.com:ops/site.git"))
    assert (short.scheme, short.host, short.explicit_port) == ("ssh", "git.example.com", None)


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("{other}/role.git", "is in --deny-hosts"),
        ("file://{root}/role.git", "transport 'file' not allowed"),
        ("{root}/role.tar.gz", "outside the repository"),
    ],
)
def test_a_requirement_of_a_requirement_keeps_to_the_rules(tmp_path, origin, server, other, source, says):
    (role := Origin(tmp_path, "role")).commit({"meta/main.yml": {"dependencies": []}})
    role.git("archive", "--prefix=role/", f"--output={tmp_path}/role.tar.gz", "HEAD")
    source = "git+" * source.endswith(".git") + source.format(other=other.url, root=tmp_path)
    Origin(tmp_path, "first").commit({"meta/main.yml": {"dependencies": [{"src": source, "name": "second"}]}})
    origin.commit({"roles/requirements.yml": [{"src": f"git+{server.url}/first.git"}]})
    assert says in fault(server.site, server.login, destinations=BUT_SECOND).message
    assert other.logins == []


def test_a_link_that_leads_out_and_a_repository_that_is_too_large_are_refused(origin, server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "MAX_PACKED", 10)
        assert "even compressed" in fault(server.site, server.login).message
    (origin.clone / "login").symlink_to("../../../credentials")
    origin.commit({})
    assert "link login leads out" in fault(server.site, server.login).message


@pytest.mark.parametrize(
    "spec",
    [
        *({"git": {"url": url}} for url in ("https://u:p@h/r", "ssh://u:p@h/r", "file:///r", "ext::sh", "-u@h:r")),
        {"git": {"url": "https://h/r", "ref": "--all"}},
        {"git": {"url": "https://h/r"}, "playbook": None, "role": "web"},
    ],
)
def test_what_git_could_misread_is_refused(spec):
    with pytest.raises(ValidationError):
        NodeServiceSpec(**{"playbook": "site.yml"} | spec)


def test_a_fetch_that_outlasts_its_deadline_is_a_fault(origin, server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        origin.commit({"requirements.yml": [{"src": f"git+http://127.0.0.1:{silent.getsockname()[1]}/role.git"}]})
        monkeypatch.setattr("temper.drivers.git.repository.FETCH_SECONDS", 1)
        assert "took more than 1 s" in fault(server.site, server.login).message


def test_a_login_is_kept_in_memory_and_that_of_a_killed_worker_is_cleared_away(tmp_path, monkeypatch):
    memory = tmp_path / "memory"
    (memory / "temper-git-killed").mkdir(parents=True)
    os.utime(memory / "temper-git-killed", (0, 0))
    monkeypatch.setattr("temper.drivers.git.repository.MEMORY", memory)

    async def kept():
        async with open_repository(GitSource(url="https://127.0.0.1/site.git"), Login(USER, "MARKER"), LOOPBACK):
            return [file.read_text() for file in memory.glob("*/credentials")]

    assert asyncio.run(kept()) == [f"https://{USER}:MARKER@127.0.0.1\n"]
    assert list(memory.iterdir()) == []


def test_a_backup_has_the_login():
    git = {"url": "https://git.example.com/site.git", "credentialsSecret": {"name": "login"}}
    service = NodeService(metadata={"name": "site"}, spec={"git": git, "playbook": "site.yml"})
    assert [str(source) for _, source in references([service])] == ["Secret login"]
