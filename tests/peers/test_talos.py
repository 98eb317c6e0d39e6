"""A config that Talos's own tool has made, from the class's Secret to the seed. No Talos boots here."""

import subprocess

import pytest
import yaml
from rich.console import Console

from temper.agent.seed_files import files_in
from temper.api.base import digest
from temper.drivers.firstboot import first_boot_format
from temper.lab import tools
from temper.rules.machines import classes
from tests.unit.network.test_renderers import LAYOUTS

TALOSCTL = ("talosctl==1.12.6",)


@pytest.mark.parametrize("kind", ["worker", "controlplane"])
def test_a_generated_config_is_known_and_is_still_valid_in_the_seed(tmp_path, kind):
    folder = tools.cache_folder() / f"talosctl-{digest(TALOSCTL)[:8]}"
    tools.fetch_into(folder, TALOSCTL, "talosctl", Console(stderr=True))
    talosctl = folder / "bin/talosctl"
    config = subprocess.check_output(
        [talosctl, "gen", "config", "one", "https://192.0.2.1:6443", "-t", kind, "-o", "-"]
    )

    system, meta = classes.system_of(classes.user_data(config)), {"instance-id": "i", "local-hostname": "web"}
    files = files_in(first_boot_format(system).render(meta, LAYOUTS["bond"], config, {}))
    assert (system, files["user-data"], yaml.safe_load(files["meta-data"])["hostname"]) == ("Talos", config, "web")
    (tmp_path / "user-data").write_bytes(files["user-data"])
    subprocess.run(
        [talosctl, "validate", "--strict", "--mode", "cloud", "--config", tmp_path / "user-data"], check=True
    )
