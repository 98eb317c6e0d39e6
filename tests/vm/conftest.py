import pytest
from rich.console import Console

from temper.lab.folder import Folder
from temper.lab.lab import Lab
from tests.lab.world import World


@pytest.fixture
def world(tmp_path):
    lab = Lab(Folder(tmp_path / "lab"))
    lab.up(Console(), servers=1, vm=True)
    try:
        yield World(lab, "default", ["lab-0"])
    finally:
        lab.down()
