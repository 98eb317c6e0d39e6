"""A repository's address and login, and the files and settings that hand them to git."""

import base64
import os
import shlex
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from temper.api.core import Secret
from temper.api.fields import has_sound_host
from temper.api.node_service import GitSource
from temper.api.problems import Reason, Waiting
from temper.clients import plain_http
from temper.clients.secrets import spellings_of, value_of
from temper.rules.machines.classes import as_text


@dataclass(frozen=True, repr=False)
class Login:
    username: str = ""
    password: str = ""
    ca: str = ""
    private_key: str = ""
    known_hosts: str = ""
    spellings: set[str] = field(default_factory=set)
    """What a server that has been shown the login may quote."""


def address_of(git: GitSource) -> URL:
    """`user@host:path` comes back as an ssh:// URL."""
    url = git.url
    if "://" not in url:
        url = f"ssh://{url[: url.rindex(':')]}/"
    if not has_sound_host(url):
        message = f"The URL {git.url} has no valid host and port."
        raise Waiting(Reason.ADDRESS_INVALID, message, "Correct spec.git.url.")
    return URL(url)


def login_in(secret: Secret | None, git: GitSource) -> Login:
    """A login for the other protocol is taken too, for submodules and requirements on the same host."""
    by_ssh = address_of(git).scheme == "ssh"
    if secret is None:
        if by_ssh:
            remedy = "Name a Secret with ssh-privatekey and known_hosts in spec.git.credentialsSecret."
            raise Waiting(Reason.SECRET_MISSING, "SSH needs a key, and the server's host key.", remedy)
        return Login()
    ca = value_of(secret, "ca.crt", _certificates) if "ca.crt" in secret.data else ""
    username = password = key = known_hosts = ""
    if by_ssh or secret.data.keys() >= {"ssh-privatekey", "known_hosts"}:
        key, known_hosts = value_of(secret, "ssh-privatekey", _private_key), value_of(secret, "known_hosts", _lines)
    given = secret.data.keys() & {"username", "password"}
    if len(given) == 2 or (not by_ssh and (given or not ca)):
        plain_http.check_secret(secret, git.url)
        username, password = value_of(secret, "username", _line), value_of(secret, "password", _line)
    pair = base64.b64encode(f"{username}:{password}".encode()).decode()
    spellings = {*spellings_of(password.encode()), quote(password, safe=""), pair} if password else set()
    return Login(username, password, ca, key, known_hosts, spellings)


def _lines(saved: bytes) -> str:
    return as_text(saved).replace("\r\n", "\n").strip() + "\n"


def _line(saved: bytes) -> str:
    if not (text := as_text(saved).rstrip("\r\n")).isprintable():
        raise ValueError("has a line break or a control character")
    return text


def _private_key(saved: bytes) -> str:
    if "PRIVATE KEY-----" not in (text := _lines(saved)):
        raise ValueError("is no private key")
    return text


def _certificates(saved: bytes) -> str:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=(text := _lines(saved)))
    except (ssl.SSLError, TypeError):
        raise ValueError("is no certificate in PEM") from None
    return text


def for_https(login: Login, url: URL, folder: Path) -> dict[str, str]:
    """git's settings. Its `store` gives the login to one scheme, host and port, also after a redirect."""
    if not login.password:
        return {}
    scheme, place = ("https", url.host_subcomponent) if url.scheme == "ssh" else (url.scheme, url.raw_authority)
    pair = f"{quote(login.username, safe='')}:{quote(login.password, safe='')}"
    (folder / "credentials").write_text(f"{scheme}://{pair}@{place}\n")
    return {"credential.helper": f"store --file={shlex.quote(str(folder / 'credentials'))}"}


def trusting(login: Login, file: Path) -> dict[str, str]:
    """Variables for the environment. The system's CAs stay, since requirements come from other servers."""
    system = ssl.get_default_verify_paths().cafile
    if login.ca:
        file.write_bytes(login.ca.encode() + (Path(system).read_bytes() if system else b""))
    bundle = str(file) if login.ca else system
    return {"GIT_SSL_CAINFO": bundle, "SSL_CERT_FILE": bundle} if bundle else {}


def for_ssh(login: Login, url: URL, address: str | None, folder: Path) -> dict[str, str]:
    """Variables for the environment. ssh can reach only the repository's host, and that only at `address`."""
    (folder / "key").touch(mode=0o600)
    (folder / "key").write_text(login.private_key)
    (folder / "known_hosts").write_text(login.known_hosts)
    host, port = (url.raw_host or "").lower(), url.explicit_port if url.scheme == "ssh" else None
    own = f"""
Match originalhost {host}
  HostName {address}
  HostKeyAlias {host if port in (None, 22) else f"[{host}]:{port}"}
  ProxyCommand none
"""
    common = f"""
Host *
  ProxyCommand sh -c 'echo "SSH reaches only the host of spec.git.url, with the key of credentialsSecret." >&2'
  IdentityFile "{folder}/key"
  IdentitiesOnly yes
  IdentityAgent none
  BatchMode yes
  StrictHostKeyChecking yes
  UserKnownHostsFile "{folder}/known_hosts"
  GlobalKnownHostsFile {os.devnull}
  UpdateHostKeys no
  CheckHostIP no
  ConnectTimeout 15
"""
    (folder / "ssh_config").write_text((own if address else "") + common)
    return {"GIT_SSH_COMMAND": shlex.join(["ssh", "-F", str(folder / "ssh_config")]), "GIT_SSH_VARIANT": "ssh"}
