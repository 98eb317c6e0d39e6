"""Checksum files, keys, logins, user data and kubeconfigs, as people really save them."""

import asyncio
import base64
import gzip
from unittest.mock import AsyncMock

import pytest
import yaml

from temper.api.core import Secret
from temper.api.machine_class import Image
from temper.api.problems import Reason, Waiting
from temper.clients.image_login import read_login
from temper.clients.kubeconfig import connect_with
from temper.drivers.bmc.credentials import read_credentials
from temper.rules.images.checksums import digest_for
from temper.rules.machines.classes import as_text, public_keys, system_of, user_data
from tests.unit import builders

URL = "https://example.com/amd64/my%20disk.raw?signature=1"
A, B = "a" * 64, "b" * 64
KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(32)).decode()
SAVERS = [
    str.encode,
    lambda text: text.rstrip("\n").encode(),
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", " \r\n\r\n").encode("utf-16"),
]


@pytest.mark.parametrize("save", SAVERS)
@pytest.mark.parametrize(
    "sums",
    [
        f"{B}  other.raw\n{A}  my disk.raw\n{B}  my disk.raw.xz\n",
        f"{A.upper()} *./my disk.raw\n",
        f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n# 1 GiB\nSHA256 (my disk.raw) = {A}\n",
        f"{B}  arm64/my disk.raw\n{A}  amd64/my disk.raw\n",
        f"{A}\n",
    ],
)
def test_the_image_is_found_in_a_checksum_file(sums, save):
    assert digest_for(URL, save(sums)) == f"sha256:{A}"


@pytest.mark.parametrize(
    ("sums", "says"),
    [
        ("<html>Sign in</html>", "holds no SHA-256"),
        (f"{'c' * 32}  my disk.raw", "holds no SHA-256"),
        (f"{A}  other.raw", "does not list my disk.raw"),
        (f"{A}  my disk.raw\n{B}  my disk.raw", "different checksums"),
    ],
)
def test_a_checksum_is_never_guessed(sums, says):
    with pytest.raises(ValueError, match=says):
        digest_for(URL, sums.encode())


@pytest.mark.parametrize("save", SAVERS)
def test_keys_are_read_with_their_options_and_comments(save):
    assert public_keys(save(f'# team\n{KEY} me@home\nfrom="192.0.2.1" {KEY}\n')) == [
        f"{KEY} me@home",
        f'from="192.0.2.1" {KEY}',
    ]


@pytest.mark.parametrize(
    ("saved", "says"),
    [
        ("-----BEGIN OPENSSH PRIVATE KEY-----", "private key"),
        ("# none", "no public key"),
        (f"{KEY}\nssh-rsa AAAA", "line 2"),
    ],
)
def test_what_is_not_a_public_key_is_refused(saved, says):
    with pytest.raises(ValueError, match=says):
        public_keys(saved.encode())


def test_user_data_is_untouched_but_for_a_byte_order_mark():
    for saved in (b"#!/bin/sh\r\n", b"#!/bin/sh\n\xff", b"## template: jinja\n#cloud-config\n{{ a }}"):
        assert user_data(saved) == saved
    assert user_data("#cloud-config\n".encode("utf-16")) == b"#cloud-config\n"
    with pytest.raises(ValueError, match=r"^is not valid YAML at line 3$"):
        user_data(b"#cloud-config\na: 1\n\tsecret: 2\n")


@pytest.mark.parametrize("save", [*SAVERS, lambda text: gzip.compress(text.encode())])
@pytest.mark.parametrize(
    "text", ['{"ignition":{"version":"3.4.0"}}', '\n{\n  "passwd": {},\n  "ignition" : {"version": "2.3.0"}\n}\n']
)
def test_user_data_for_ignition_is_known(text, save):
    assert system_of(user_data(save(text))) == "Ignition"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("# Butane\n---\nversion: 1.5.0\nvariant: fcos\n", "is Butane.*`butane --strict"),
        ('// a comment\n{"ignition": {"version": "3.3.0"}}', "is not valid JSON at line 1"),
        ('```json\n{\n  "ignition": {"version": "3.3.0"}\n}\n```\n', "is not valid JSON at line 1"),
        ("version:\N{NO-BREAK SPACE}v1alpha1\nmachine:\n  type: worker\n", "not valid YAML at line 2.*talosctl"),
        ("version: v1alpha1\rmachine:\r\thush: 1\r", "not valid YAML at line 3.*talosctl"),
        ('{"variant": "fcos", "version": "1.5.0"}', "is Butane.*`butane --strict"),
        ("systemd:\n  units: []\n", "only JSON; give it a `variant`.*`butane --strict"),
        ('{"ignition": {"version": "3.3.0"},\n "hush": 1,}', "not valid JSON at line 2, column .*`ignition-validate`"),
        ('{"ignition": {"version": "3.3.0"}, "hush": NaN}', "not valid JSON"),
        ('{"a":' * 5000, "not valid JSON"),
        ('{"ignitionVersion": 1}', "no Ignition version"),
        ('{"ignition": {"version": 3.3}}', "no Ignition version"),
        ('{"packages": ["hush"]}', "no Ignition version.*#cloud-config"),
        ("eyJpZ25pdGlvbiI6e319", "encoded once too often"),
        ("version: v1alpha1\nmachine:\n\thush: 1\n", "not valid YAML at line 3.*`talosctl validate"),
    ],
    ids=lambda text: text[:24],
)
def test_what_ignition_or_talos_could_not_read_is_refused_with_its_cure(text, says):
    with pytest.raises(ValueError, match=says) as refusal:
        user_data(text.encode())
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "header",
    [
        "#cloud-config",
        "#!/bin/sh",
        "## template: jinja\n#cloud-config",
        "Content-Type: text/cloud-config\nMIME-Version: 1.0\n",
    ],
)
def test_user_data_that_only_mentions_ignition_is_taken(header, pack):
    saved = pack(f'{header}\nstorage: {{"ignition": 1}}\nvariant: fcos\n'.encode())
    assert (user_data(saved), system_of(saved)) == (saved, "CloudInit")


def kubeconfig(server="https://192.0.2.1/", **user):
    entries = {"cluster": {"server": server}, "user": user, "context": {"cluster": "x", "user": "x"}}
    return yaml.safe_dump({f"{kind}s": [{"name": "x", kind: entry}] for kind, entry in entries.items()})


@pytest.mark.parametrize("save", SAVERS)
def test_a_kubeconfig_is_read(save):
    async def address():
        async with connect_with(save(kubeconfig(token="t"))) as kube:
            return kube.address

    assert asyncio.run(address()) == "https://192.0.2.1"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (kubeconfig(exec={"command": "true"}), "uses `exec`"),
        (kubeconfig(tokenFile="token"), "uses `tokenFile`"),
        (kubeconfig(**{"client-key": "key.pem"}), "uses `client-key`"),
        (kubeconfig(**{"client-certificate-data": "AAAA"}), "cannot be read"),
        (kubeconfig(**{"auth-provider": {"name": "oidc"}}), "uses `auth-provider`"),
        (kubeconfig(**{"client-certificate": "cert.pem"}), "uses `client-certificate`"),
        (kubeconfig().replace("server:", "certificate-authority: ca.pem\n    server:"), "uses `certificate-auth"),
        (kubeconfig(**{"client-key-data": base64.b64encode(b"BEGIN ENCRYPTED PRIVATE KEY").decode()}), "encrypted"),
        (kubeconfig("file:///config"), "not an http"),
        (kubeconfig("https://me:secret@192.0.2.1"), "not an http"),
        ("a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(12)), "aliases"),
        ("[" + "1," * 10_000 + "]", "too many entries"),
        ("token: !!int secret", "^is not a kubeconfig with a current context$"),
        ("just text", "not a kubeconfig"),
        ("[" * 2000, "not a kubeconfig"),
        (kubeconfig().replace("server:", "certificate-authority-data: /w==\n    server:"), "cannot be read"),
    ],
    ids=range(16),
)
def test_a_kubeconfig_can_neither_run_programs_nor_read_files(text, says):
    with pytest.raises(ValueError, match=says):
        connect_with(text.encode())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_says_how_text_is_encoded(encoding):
    assert as_text("\ufeffpäss€".encode(encoding)) == "päss€"


@pytest.mark.parametrize(
    "saved",
    [b"p\xe4ss", b"\xef\xbb\xbfp\xe4ss", b"\xff\xfep\0a", b"\xff\0", b"\0\xff\xfe\x01", gzip.compress(b"a", mtime=0)],
)
def test_what_is_not_text_is_refused_and_no_encoding_is_guessed(saved):
    with pytest.raises(ValueError, match=r"^is not UTF-8 text; save it as UTF-8$"):
        as_text(saved)


@pytest.mark.parametrize(
    ("read", "saved"),
    [
        (public_keys, f"{KEY} rené".encode("cp1252")),
        (lambda sums: digest_for(URL, sums), f"{A}  my disk.raw\n{B}  café.raw".encode("cp1252")),
        (connect_with, kubeconfig(token="TOKEN").replace("TOKEN", "é").encode("cp1252")),
        (user_data, b"\xef\xbb\xbf#!/bin/sh\necho \xe9"),
    ],
    ids=["keys", "checksums", "kubeconfig", "user data"],
)
def test_a_file_in_another_encoding_is_refused_and_never_altered(read, saved):
    with pytest.raises(ValueError, match="is not UTF-8 text"):
        read(saved)


def image_login(kube):
    return read_login(kube, "default", Image(url=URL, checksum=f"sha256:{A}", credentials_secret={"name": "login"}))


def bmc_login(kube):
    return read_credentials(kube, builders.host())


@pytest.mark.parametrize("read", [image_login, bmc_login])
def test_a_login_that_is_not_text_names_its_secret_and_key(read):
    login = {"username": base64.b64encode(b"me").decode(), "password": base64.b64encode(b"p\xe4ss").decode()}
    kube = AsyncMock(**{"get.return_value": Secret(metadata={"name": "login"}, data=login)})
    with pytest.raises(Waiting) as raised:
        asyncio.run(read(kube))
    assert raised.value.problem.reason == Reason.SECRET_INVALID
    assert raised.value.problem.message == "Secret login: the key password is not UTF-8 text; save it as UTF-8."
