"""Images from a real registry program, to which the ORAS CLI has pushed them; and from registries that misbehave."""

import asyncio
import contextlib
import hashlib
import json
import os
import ssl
import subprocess
import sys
import tracemalloc

import pytest

from temper.api.machine_class import Image
from temper.api.problems import Blocked
from temper.lab import credentials
from temper.lab.folder import Folder
from temper.rules.network.destinations import USUAL, Destinations
from tests.disk_images import MIB
from tests.registry import PASSWORD, basic, registry, token_service
from tests.support import PATIENCE
from tests.unit.images.test_image_cache import DISK, PACKERS, ok
from tests.unit.images.test_image_origins import recording, redirect
from workers.gateway.images import ImageCache
from workers.gateway.sources import Sources
from workers.gateway.sources.http import Origin
from workers.gateway.sources.repository import Repository

LOGIN = basic()


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    (folder := Folder(tmp_path_factory.mktemp("ca") / "lab")).start_afresh(1, 1)
    credentials.create(folder)
    return folder / "pki"


@pytest.fixture(scope="module")
def tls(pki):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pki / "server.crt", pki / "server.key")
    return context


@pytest.fixture(scope="module")
def real(tmp_path_factory, pki):
    with registry(tmp_path_factory.mktemp("registry"), pki) as running:
        running.push("os/plain:1", {"disk": b"the disk"})
        yield running


class Gateway:
    def __init__(self, folder, ca_file):
        self.folder, self.ca_file, self.destinations = folder, ca_file, USUAL

    def run(self, act):
        async def acted():
            async with Origin(self.ca_file, self.destinations) as web:
                return await act(Sources(web))

        return asyncio.run(acted())

    def save(self, url, checksum=None, login=LOGIN, architecture=None):
        async def saved(source):
            found = await source.checksum_of(Image(url=url, checksum=checksum), login, architecture)
            await source.download(url, found, login, self.folder / "pulled", lambda *_: None)

        self.run(saved)
        return self.folder / "pulled"

    def pull(self, *image, **options):
        return self.save(*image, **options).read_bytes()

    def refusal(self, *image, **options):
        with pytest.raises(Blocked) as raised:
            self.save(*image, **options)
        problem = raised.value.problem
        said = f"{problem.reason}: {problem.message} {problem.remedy}"
        assert problem.remedy
        assert "MARKER" not in said
        assert (options.get("login") or LOGIN).split()[1] not in said
        return said


@pytest.fixture
def gateway(tmp_path, pki):
    return Gateway(tmp_path, pki / "ca.crt")


def test_a_compressed_disk_is_cached_by_its_tag_and_a_pin_outlasts_a_new_push(real, gateway, monkeypatch):
    monkeypatch.setattr("workers.gateway.images.PATIENCE_SECONDS", PATIENCE)
    packed = PACKERS["zst"](DISK)
    real.push("os/debian:13", {"debian.raw.zst:application/zstd": packed})
    image = Image(url=real.url("os/debian:13"))

    async def cached(source):
        cache = ImageCache(gateway.folder / "cache", 2**30, source)
        first = await cache.cache(image, LOGIN)
        real.push("os/debian:13", {"debian.raw": b"newer"})
        return first, await cache.cache_pinned(image, first.digest, LOGIN, None)

    first, later = gateway.run(cached)
    assert (first.digest, first.size, first.boots_on) == (digest_of(packed), len(DISK), ["amd64/UEFI"])
    assert (later.image, later.published) == (first, digest_of(b"newer"))


def test_a_digest_in_the_url_holds_whatever_becomes_of_the_tag(real, gateway):
    first = real.push("os/moving:latest", {"disk": b"first"})["digest"]
    assert gateway.pull(real.url("os/moving:latest"), first) == b"first"  # the digest that `oras push` prints
    real.push("os/moving:latest", {"disk": b"second"})
    assert gateway.pull(real.url("os/moving")) == b"second"
    assert gateway.pull(real.url(f"os/moving@{first}")) == b"first"
    assert gateway.pull(real.url(f"os/moving:latest@{first}")) == b"first"
    said = gateway.refusal(real.url("os/moving:latest"), digest_of(b"first"))
    assert said.startswith("ChecksumMismatch")
    assert f"disk ({digest_of(b'second')})" in said


def test_of_several_files_the_disk_is_taken_and_a_checksum_chooses_between_two(real, gateway):
    beside = {"SHA256SUMS": b"sums", "initrd.img": b"initrd", "os.qcow2.sig": b"signature"}
    real.push("os/several:1", beside | {"os.qcow2": b"qcow2"})
    assert gateway.pull(real.url("os/several:1")) == b"qcow2"
    real.push("os/several:2", beside | {"os.qcow2": b"qcow2", "os.raw.xz": b"raw"})
    assert f"os.raw.xz ({digest_of(b'raw')}). Set spec.image.checksum" in gateway.refusal(real.url("os/several:2"))
    assert gateway.pull(real.url("os/several:2"), digest_of(b"raw")) == b"raw"


def test_an_artifact_pushed_as_ironic_s_manual_says_is_no_container(real, gateway):
    # This is the config that a later CLI writes for --artifact-platform.
    (real.folder / "files/config").write_text('{"architecture": "x86_64", "os": "linux"}')
    config = "--config=config:application/vnd.oci.image.config.v1+json"
    real.push("os/ironic:1", {"cirros": b"cirros"}, "--annotation=disktype=qcow2", config)
    assert gateway.pull(real.url("os/ironic:1")) == b"cirros"


def test_an_index_like_podman_machine_s_gives_the_architecture_s_disk(real, gateway):
    entries = [real.push_container("os/machine:container") | {"platform": {"architecture": "amd64", "os": "linux"}}]
    for architecture in ("aarch64", "x86_64"):
        for kind, suffix in (("hyperv", "vhdx"), ("qemu", "qcow2")):
            file = {f"machine.{suffix}.zst:application/zstd": f"{kind} {architecture}".encode()}
            about = {"platform": {"architecture": architecture, "os": "linux"}, "annotations": {"disktype": kind}}
            entries.append(real.push("os/machine:part", file) | about)
    index = real.push_manifest("os/machine:5", "index", manifests=entries)["digest"]
    url = real.url("os/machine:5")
    assert gateway.pull(url) == b"qemu x86_64"
    assert gateway.pull(real.url(f"os/machine@{index}"), architecture="arm64") == b"qemu aarch64"
    assert gateway.pull(url, digest_of(b"qemu aarch64")) == b"qemu aarch64"
    assert "several files" in gateway.refusal(url, index)

    real.push_manifest("os/machine:arm", "index", manifests=entries[1:3])
    assert gateway.pull(real.url("os/machine:arm")) == b"qemu aarch64"
    assert "nothing for amd64, only for arm64" in gateway.refusal(real.url("os/machine:arm"), architecture="amd64")


def test_a_container_image_and_a_folder_are_called_what_they_are(real, gateway):
    real.push_container("app:1")
    for checksum in (None, digest_of(b"/")):
        assert "is a container image" in gateway.refusal(real.url("app:1"), checksum)
    real.push("os/folder:1", {"out/disk.raw": b"disk"})
    assert "holds a folder" in gateway.refusal(real.url("os/folder:1"))


def test_each_failure_names_its_cause(real, gateway):
    url = real.url("os/plain:1")
    assert "wants a login (HTTP 401)" in gateway.refusal(url, login=None)
    assert "refuses the login (HTTP 401)" in gateway.refusal(url, login=basic("MARKER-guess"))
    assert "does not have it (HTTP 404)" in gateway.refusal(real.url("os/plain:2"))
    with recording(lambda *_: ok(b"")) as (plain, _):
        assert "must serve HTTPS" in gateway.refusal(f"oci{plain.removeprefix('http')}/os:1")
    gateway.destinations = Destinations()
    assert "it is loopback" in gateway.refusal(url)
    gateway.destinations, gateway.ca_file = USUAL, None
    assert "--image-ca-file" in gateway.refusal(url)


def test_a_file_or_a_manifest_that_was_changed_in_the_registry_is_refused(real, gateway):
    manifest = real.push("os/changed:1", {"disk": b"genuine"})["digest"]
    real.stored(digest_of(b"genuine")).write_bytes(b"changed")
    assert f"has the checksum {digest_of(b'changed')}" in gateway.refusal(real.url("os/changed:1"))
    real.stored(manifest).write_text(real.stored(manifest).read_text().replace('"disk"', '"dusk"'))
    assert f"For the manifest {manifest}" in gateway.refusal(real.url(f"os/changed@{manifest}"))


def test_an_image_is_not_held_in_memory(real, gateway):
    real.push("os/large:1", {"disk": bytes(48 * MIB)})
    tracemalloc.start()
    try:
        pulled = gateway.save(real.url("os/large:1"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert pulled.stat().st_size == 48 * MIB
    assert peak < 16 * MIB


def test_tokens_and_a_redirect_to_storage_with_nothing_of_the_gateway_s_own_account(gateway, pki, tls, monkeypatch):
    home = gateway.folder
    (home / ".docker").mkdir()
    (home / ".docker/config.json").write_text(json.dumps({"credsStore": "own"}))
    (home / ".netrc").write_text(f'default login blue password "{PASSWORD}"')
    (home / "docker-credential-own").write_text(f"#!/bin/sh\ntouch {home}/helper-ran")
    (home / "docker-credential-own").chmod(0o755)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(home), prepend=os.pathsep)

    with recording(token_service(pki), tls) as (realm, logins), recording(lambda *_: ok(b"disk")) as (storage, asked):
        middleware = {"storage": [{"name": "redirect", "options": {"baseurl": storage}}]}
        with registry(home / "registry", pki, f"{realm}/token", middleware=middleware) as running:
            for name in ("private/os:1", "public/os:1"):
                running.push(name, {"disk": b"disk"})
            logins.clear()
            assert gateway.pull(running.url("private/os:1")) == b"disk"
            assert [headers["Authorization"] for _, headers in logins] == [LOGIN] * 2  # to look, and to download
            assert [headers["Authorization"] for _, headers in asked] == [None]
            assert gateway.pull(running.url("public/os:1"), login=None) == b"disk"
            assert "wants a login" in gateway.refusal(running.url("private/os:1"), login=None)
            wrong = basic("MARKER-guess")
            assert "token service refuses the login" in gateway.refusal(running.url("private/os:1"), login=wrong)
    assert not (home / "helper-ran").exists()


MANIFEST = json.dumps({"schemaVersion": 2, "layers": [{"digest": digest_of(b"disk"), "size": 4}]}).encode()


@contextlib.contextmanager
def imitated(tls, manifest=None, blob=None, realm=None, token=b'{"access_token": "t"}'):
    """A registry that gives these answers once it has its token, which by default it hands out itself."""

    def answer(path, headers):
        if path.startswith("/token"):
            return ok(token)
        if headers["Authorization"] != "Bearer t":
            return 401, b"", {"WWW-Authenticate": f'Bearer realm="{realm or f"{url}/token"}"', "Content-Length": 0}
        return (manifest or ok(MANIFEST)) if "/manifests/" in path else (blob or ok(b"disk"))

    with recording(answer, tls) as (url, _):
        yield f"oci{url.removeprefix('https')}/os:1"


def test_a_signed_url_goes_as_it_came_and_its_host_s_challenge_is_not_answered(gateway, tls):
    signed = "/a%2Fb/%7Ec?sig=MARKER%2b%3D&d=~%41"

    def answer(path, _):
        challenge = {"WWW-Authenticate": f'Bearer realm="{storage}/token"', "Content-Length": 0}
        return ok(b"disk") if path == signed else (401, b"", challenge)

    with recording(answer, tls) as (storage, asked):
        with imitated(tls, blob=redirect(storage + signed)) as url:
            assert gateway.pull(url) == b"disk"
        with imitated(tls, blob=redirect(f"{storage}/expired?MARKER")) as url:
            assert "redirects to 127.0.0.1, which answers HTTP 401" in gateway.refusal(url)
    assert [(path, headers["Authorization"]) for path, headers in asked] == [(signed, None), ("/expired?MARKER", None)]


@pytest.mark.parametrize("way", ["realm", "manifest", "blob", "redirect of the realm"])
def test_the_guard_holds_wherever_the_registry_points(gateway, tls, way):
    gateway.destinations = Destinations.parse(denied="localhost", loopback=True)
    with recording(lambda *_: ok(b""), tls) as (other, asked):
        denied = other.replace("127.0.0.1", "localhost")
        with recording(lambda *_: redirect(denied), tls) as (forwarder, _):
            ways = {"realm": {"realm": denied}, "redirect of the realm": {"realm": forwarder}}
            with imitated(tls, **ways.get(way, {way: redirect(denied)})) as url:
                assert gateway.refusal(url).startswith("AddressDenied")
    assert asked == []


def test_neither_a_login_nor_a_tag_is_trusted_to_plain_http(gateway, tls):
    with recording(lambda *_: ok(MANIFEST)) as (plain, asked):
        with imitated(tls, realm=plain) as url:
            assert "has no https:// URL" in gateway.refusal(url)
        with imitated(tls, manifest=redirect(plain)) as url:
            assert "from https:// to http://" in gateway.refusal(url)
    assert asked == []


def index_of(*digests):
    return ok(json.dumps({"schemaVersion": 2, "manifests": [{"digest": digest} for digest in digests]}).encode())


@pytest.mark.parametrize(
    ("answers", "says"),
    [
        ({"token": b"<html>"}, "gives no token"),
        ({"token": b"[]"}, "gives no token"),
        ({"token": b'{"token": "t\\r\\nX: y"}'}, "gives no token"),
        ({"realm": "https://"}, "gives no token"),
        ({"manifest": ok(b"<html>")}, "no OCI manifest"),
        ({"manifest": index_of("sha256:../../other")}, "no OCI manifest"),
        ({"manifest": index_of(*[digest_of(b"")] * 100)}, "more than 64 manifests"),
        ({"manifest": index_of()}, "holds no file"),
        ({"manifest": ok(b" " * 5 * MIB)}, "larger than 4 MiB"),
        ({"manifest": (429, b"", {})}, "limits the rate"),
        ({"blob": (503, PASSWORD.encode(), {})}, "answers HTTP 503"),
        ({"blob": (200, b"di", {"Content-Length": 4})}, "cut short"),
    ],
)
def test_a_registry_that_misbehaves(gateway, tls, answers, says):
    with imitated(tls, **answers) as url:
        assert says in gateway.refusal(url)


@pytest.mark.parametrize(
    ("reference", "path"),
    [
        ("registry/os:1", "registry:443/v2/os/manifests/1"),
        ("registry/a.b/os", "registry:443/v2/a.b/os/manifests/latest"),
        ("[2001:db8::1]:5000/a/b/c:v1.2", "[2001:db8::1]:5000/v2/a/b/c/manifests/v1.2"),
    ],
)
def test_a_reference_is_asked_of_the_host_that_it_names(reference, path):
    class Web:
        def request(self, url, *_, **__):
            raise LookupError(url)

    with pytest.raises(LookupError) as asked:
        asyncio.run(Repository(Web(), Image(url=f"oci://{reference}").url, None).manifest(None))
    assert asked.value.args == (f"https://{path}",)


@pytest.mark.parametrize(
    ("image", "says"),
    [
        ({"url": "https://example.com/a"}, "checksum is required"),
        ({"url": "oci://example.com/a", "checksum": "https://example.com/SUMS"}, "or be left out"),
        *(({"url": f"oci://{rest}"}, "oci://REGISTRY/NAME:TAG") for rest in ("a", "u:p@a/b", "a/B", "a/../b", "a/b@c")),
    ],
)
def test_a_spec_that_cannot_work_is_refused(image, says):
    with pytest.raises(ValueError, match=says):
        Image(**image)


def test_the_library_is_not_imported_before_it_is_needed():
    check = "import sys, workers.gateway.sources; sys.exit('oras' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
