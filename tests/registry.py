"""A real OCI registry on loopback, with TLS and a login, and the ORAS CLI to push to it."""

import base64
import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import bcrypt
import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from rich.console import Console

from temper.api.base import digest
from temper.lab import tools
from temper.lab.folder import LOOPBACK, free_ports
from tests.support import eventually

USER, PASSWORD = "blue", "MARKER:pass word"
ORAS = ("oras==1.2.3",)


def basic(password=PASSWORD):
    return f"Basic {base64.b64encode(f'{USER}:{password}'.encode()).decode()}"


@dataclass
class Registry:
    address: str
    folder: Path
    ca_file: Path

    def oras(self, *arguments):
        installed = tools.cache_folder() / f"oras-{digest(ORAS)[:8]}"
        tools.fetch_into(installed, ORAS, "the ORAS CLI", Console(stderr=True))
        login = [f"--ca-file={self.ca_file}", f"--username={USER}", "--password-stdin"]
        done = subprocess.run(
            [installed / "bin/oras", *arguments, *login],
            input=PASSWORD,
            cwd=self.folder / "files",
            env={"HOME": str(self.folder)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def url(self, name):
        return f"oci://{self.address}/{name}"

    def push(self, name, files, *flags):
        """Returns the manifest's descriptor. A key of `files` is a path, and may end in :MEDIA-TYPE."""
        for key, content in files.items():
            (path := self.folder / "files" / key.partition(":")[0]).parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        names = [key if ":" in key else key.partition("/")[0] for key in files]
        pushed = json.loads(self.oras("push", f"{self.address}/{name}", *names, *flags, "--format=json"))
        return {key: pushed[key] for key in ("mediaType", "digest", "size")}

    def push_manifest(self, name, kind, **content):
        document = {"schemaVersion": 2, "mediaType": f"application/vnd.oci.image.{kind}.v1+json", **content}
        (self.folder / "files/manifest.json").write_text(json.dumps(document))
        return json.loads(self.oras("manifest", "push", f"{self.address}/{name}", "manifest.json", "--descriptor"))

    def push_container(self, name, architecture="amd64"):
        """As a builder writes it: a container's config, and a layer with no title."""
        blobs = {"config.v1+json": json.dumps({"architecture": architecture, "os": "linux"}), "layer.v1.tar+gzip": "/"}
        config, layer = (self._push_blob(name.partition(":")[0], kind, text) for kind, text in blobs.items())
        return self.push_manifest(name, "manifest", config=config, layers=[layer])

    def _push_blob(self, repository, kind, text):
        (self.folder / "files/blob").write_text(text)
        flags = ("--descriptor", f"--media-type=application/vnd.oci.image.{kind}")
        return json.loads(self.oras("blob", "push", f"{self.address}/{repository}", "blob", *flags))

    def stored(self, checksum):
        hex_ = checksum.partition(":")[2]
        return self.folder / f"storage/docker/registry/v2/blobs/sha256/{hex_[:2]}/{hex_}/data"


@contextlib.contextmanager
def registry(folder, pki, realm=None, **more):
    """It takes a Basic login, or with `realm` the tokens of `token_service`. `more` goes into its configuration."""
    if not shutil.which("docker-registry") and not os.environ.get("CI"):
        pytest.skip("needs Debian's docker-registry")
    (folder / "files").mkdir(parents=True)
    (folder / "htpasswd").write_bytes(f"{USER}:".encode() + bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)))
    (port,) = free_ports(1)
    by_token = {"realm": realm, "service": "registry", "issuer": "tests", "rootcertbundle": f"{pki}/ca.crt"}
    configuration = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": f"{folder}/storage"}},
        "http": {"addr": f"{LOOPBACK}:{port}", "tls": {"certificate": f"{pki}/server.crt", "key": f"{pki}/server.key"}},
        "auth": {"token": by_token} if realm else {"htpasswd": {"realm": "tests", "path": f"{folder}/htpasswd"}},
    }
    (folder / "config.yml").write_text(yaml.safe_dump(configuration | more))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    command = ["docker-registry", "serve", folder / "config.yml"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            eventually(lambda: process.poll() is not None or listens(), every=0.02)
            assert process.poll() is None, (folder / "log").read_text()
            yield Registry(f"{LOOPBACK}:{port}", folder, pki / "ca.crt")
        finally:
            process.kill()


def token_service(pki):
    """An answer for `recording`. It signs with the server's key, and lets anyone pull what is under public/."""
    key = serialization.load_pem_private_key((pki / "server.key").read_bytes(), None)
    certificate = x509.load_pem_x509_certificate((pki / "server.crt").read_bytes())
    header = {"alg": "ES256", "x5c": [base64.b64encode(certificate.public_bytes(serialization.Encoding.DER)).decode()]}

    def encoded(content):
        return base64.urlsafe_b64encode(content).rstrip(b"=")

    def answer(path, headers):
        if headers["Authorization"] not in (None, basic()):
            return 401, f"{headers['Authorization']} is wrong".encode(), {}
        query = parse_qs(urlsplit(path).query)
        names = [scope.split(":")[1] for scope in query.get("scope", [])]
        allowed = [name for name in names if headers["Authorization"] or name.startswith("public/")]
        access = [{"type": "repository", "name": name, "actions": ["pull", "push"]} for name in allowed]
        claims = {"iss": "tests", "aud": query["service"][0], "exp": int(time.time()) + 300, "access": access}
        signed = b".".join(encoded(json.dumps(part).encode()) for part in (header, claims))
        halves = utils.decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
        token = signed + b"." + encoded(b"".join(half.to_bytes(32) for half in halves))
        body = json.dumps({"token": token.decode()}).encode()
        return 200, body, {"Content-Length": len(body)}

    return answer
