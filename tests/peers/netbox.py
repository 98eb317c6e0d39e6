"""The real NetBox on loopback, with its PostgreSQL and Valkey. Its migrations take minutes, so they are run once, into
the cache, and each run starts from a copy of that database."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from importlib.metadata import distributions

import requests
from rich.console import Console

from temper.api.base import digest
from temper.lab import tools
from temper.lab.folder import LOOPBACK, free_ports
from tests.netbox import PAGE, TOKEN
from tests.peers.postgresql import NOT_AS_ROOT, succeeds
from tests.support import eventually

NETBOX = "netbox==4.7.3"
PACKAGES = ("python==3.13.16", "postgresql==17.6", "valkey-server==9.1.0")
FOLDER = tools.cache_folder() / f"netbox-{digest((NETBOX, *PACKAGES))[:8]}"
PROGRAMS = FOLDER / "bin"
MAKE_ADMIN = f"""
from users.models import Token, User
Token(user=User.objects.create_superuser("admin"), version=1, token="{TOKEN}").save()
"""


def install():
    tools.fetch_into(FOLDER, PACKAGES, "Python, PostgreSQL and Valkey", Console(stderr=True))
    if (FOLDER / "installed").exists():
        return
    subprocess.run([PROGRAMS / "python", "-m", "venv", FOLDER / "venv"], check=True)
    pip = [FOLDER / "venv/bin/pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--no-deps", NETBOX], check=True)
    (netbox,) = distributions(name="netbox", path=[str(path) for path in FOLDER.glob("venv/lib/*/site-packages")])
    # psycopg[c] would need a compiler, and nothing here builds NetBox's manual.
    needs = [need for need in netbox.requires if not re.search("extra ==|mkdocs|zensical", need)]
    subprocess.run([*pip, *(need.replace("psycopg[c,", "psycopg[binary,") for need in needs)], check=True)
    (FOLDER / "installed").touch()


def configure(root, database, cache):
    redis = {"HOST": LOOPBACK, "PORT": cache}
    settings = {
        "ALLOWED_HOSTS": ["*"],
        "DATABASES": {"default": {"NAME": "postgres", "USER": "netbox", "HOST": LOOPBACK, "PORT": database}},
        "REDIS": {"tasks": redis | {"DATABASE": 0}, "caching": redis | {"DATABASE": 1}},
        "SECRET_KEY": "k" * 50,
        "API_TOKEN_PEPPERS": {1: "p" * 50},
        "MAX_PAGE_SIZE": PAGE,
        # These would call out: the news feed and the plugin catalogue, the census, the release check, and Copilot.
        "ISOLATED_DEPLOYMENT": True,
        "CENSUS_REPORTING_ENABLED": False,
        "RELEASE_CHECK_URL": None,
        "COPILOT_ENABLED": False,
    }
    (root / "conf").mkdir()
    (root / "conf/configuration.py").write_text("".join(f"{key} = {value!r}\n" for key, value in settings.items()))


@contextmanager
def process(command, log, **arguments):
    with log.open("a") as file, subprocess.Popen(command, stdout=file, stderr=file, **arguments) as started:
        try:
            yield
        finally:
            started.terminate()


@contextmanager
def postgresql(data, port, log):
    with process([*NOT_AS_ROOT, PROGRAMS / "postgres", f"-D{data}", f"-h{LOOPBACK}", f"-p{port}", "-k", "", "-F"], log):
        eventually(lambda: succeeds(PROGRAMS / "pg_isready", f"-h{LOOPBACK}", f"-p{port}", "-Unetbox"))
        yield


def answers(url):
    try:
        return requests.get(f"{url}/api/status/").status_code
    except requests.ConnectionError:
        return None


@contextmanager
def running(root):
    """Gives the URL of an empty NetBox. Its logs are in `root`."""
    install()
    database, cache, web = free_ports(3)
    configure(root, database, cache)
    env, netbox = os.environ | {"NETBOX_ROOT": str(root)}, FOLDER / "venv/bin/netbox"
    data, migrated = root / "data", FOLDER / "migrated"
    with ExitStack() as stack:
        valkey = [PROGRAMS / "valkey-server", "--bind", LOOPBACK, "--port", str(cache), "--save", ""]
        stack.enter_context(process(valkey, root / "valkey.log", cwd=root))
        if not migrated.exists():
            subprocess.check_output([*NOT_AS_ROOT, PROGRAMS / "initdb", f"-D{data}", "-Unetbox", "-Atrust", "-EUTF8"])
            with postgresql(data, database, root / "postgresql.log"):
                subprocess.run([netbox, "migrate", "--no-input"], env=env, check=True)
                subprocess.run([netbox, "shell", "--command", MAKE_ADMIN], env=env, check=True)
            shutil.move(data, migrated)
        shutil.copytree(migrated, data)
        stack.enter_context(postgresql(data, database, root / "postgresql.log"))
        server = [FOLDER / "venv/bin/gunicorn", f"--bind={LOOPBACK}:{web}", "--timeout=600", "--no-control-socket"]
        stack.enter_context(process([*server, "netbox.wsgi"], root / "netbox.log", env=env, cwd=root))
        url = f"http://{LOOPBACK}:{web}"
        eventually(lambda: answers(url))
        yield url
