"""Work of every kind is begun by the commit FROM, and finished by this tree."""

import os
import subprocess
import tomllib

import pytest

from temper.lab.folder import Folder
from temper.lab.lab import Lab
from temper.lab.parts import parts_of
from tests.reliability.scenes import SCENES, SERVERS
from tests.reliability.stage import Stage
from tests.support import ROOT, assert_no_traceback, run

PROCESSES = ("gateway", "worker", "watcher")
# A real kernel mounts a seed of either file system. The simulated one of the first release knows only ISO 9660.
MOUNTS_FAT = """

_read_iso = read_file


def read_file(image, **where):
    import subprocess, tempfile

    if image[0x8001:0x8006] == b"CD001":
        return _read_iso(image, **where)
    with tempfile.NamedTemporaryFile(buffering=0) as volume:
        volume.write(image)
        return subprocess.check_output(["mtype", "-i", volume.name, "::" + where["rr_path"]])
"""


@pytest.fixture
def old_tree(tmp_path):
    commit = os.environ.get("FROM") or pytest.fail("Name the commit to upgrade from: make test-upgrade FROM=<commit>")
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    (tree := tmp_path / "old").mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    if "\ndef read_file(" in (source := (system := tree / "temper/lab/rack/system.py").read_text()):
        system.write_text(source + MOUNTS_FAT)
    add_entry_points(tree)
    return tree


def add_entry_points(tree):
    """The installed scripts are this tree's, and look for their programs in a module that an old tree may lack."""
    if not (module := tree / "workers/start.py").exists():
        scripts = tomllib.loads((tree / "pyproject.toml").read_text())["project"]["scripts"]
        imports = [f"{name} = pkgutil.resolve_name({scripts[f'temper-{name}']!r})" for name in PROCESSES]
        module.write_text("\n".join(["import pkgutil", *imports]))


@pytest.fixture
def lab(old_tree, tmp_path):
    """That commit's own, with its CRDs and RBAC rules. Its servers keep the old agent to the end."""
    lab = Lab(Folder(tmp_path / "lab"))
    env = {"TEMPER_LAB_DIR": str(lab.folder.root), "PYTHONPATH": str(old_tree)}
    started = run("temper", "lab", "up", f"--servers={SERVERS}", env=env)
    assert started.returncode == 0, started.stderr
    yield lab
    lab.down()
    assert_no_traceback(lab)


def trees_of(lab):
    parts = parts_of(lab.folder)
    return {process.find().environ()["PYTHONPATH"] for name in PROCESSES for process in parts[name].processes}


async def open_workflows(client):
    return [run async for run in client.list_workflows("ExecutionStatus = 'Running'")]


@pytest.mark.timeout(1800)
def test_work_in_flight_finishes_with_no_extra_boot(lab, old_tree, monkeypatch):
    stage = Stage(lab, SCENES)
    stage.advance()
    assert trees_of(lab) == {str(old_tree)}
    in_flight = next(iter(stage.worlds.values())).temporal(open_workflows)
    print(f"{len(in_flight)} workflows are in flight.")
    assert in_flight

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    parts_of(lab.folder)["kubernetes"].wait()  # applies this tree's CRDs and RBAC rules
    for name in PROCESSES:
        lab.stop(name)
        lab.start(name)
    assert trees_of(lab) == {str(ROOT)}
    stage.finish()
