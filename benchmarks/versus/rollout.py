"""A rollout of one small playbook, against plain ansible-playbook with the same forks and pipelining.

Both open new SSH connections to the same machines, and change the same things there.
"""

import os
import sysconfig
import tempfile
from pathlib import Path

import yaml

from benchmarks.rig import NAMESPACE, Rig, rig
from benchmarks.versus.timing import Seconds, run, timed
from temper.api.base import Json, Kind
from temper.api.node_rollout import NodeRollout
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.api.plays import AnsibleSettings

FORKS = AnsibleSettings.model_fields["ansible_forks"].default
PLAYBOOK = """
- hosts: all
  gather_facts: false
  tasks:
    - ansible.builtin.file: {path: "~/{{ side }}", state: directory}
    - ansible.builtin.copy: {dest: "~/{{ side }}/motd", content: "This is {{ inventory_hostname }}.\\n"}
    - ansible.builtin.lineinfile: {path: "~/{{ side }}/motd", line: Managed by Ansible.}
"""


async def measure(folder: Path, machines: int = 50) -> Seconds:
    """Temper's time is from the creation of the NodeRollout until its status says that it has finished."""
    async with rig(folder, machines) as lab:
        await lab.add_class(kubernetes=None)
        await lab.add_hosts()
        members = {"machineClass": "lab", "replicas": machines, "ansible": {"sshKeySecret": {"name": "lab-ssh"}}}
        await lab.create([_object(NodeService.KIND, playbookContents=PLAYBOOK), _object(NodeSet.KIND, **members)])
        await lab.until_running(machines)
        await lab.until_converged()
        await _play_plainly(lab, "warm-up", "--limit=lab-0")  # or the first side would fill the caches for both
        plain = await _play_plainly(lab, "plain")
        temper = await timed(_roll_out(lab))
        for side in ("plain", "temper"):
            if len(list((lab.lab.folder / "data/rack/homes").glob(f"*/{side}/motd"))) != machines:
                raise RuntimeError(f"The {side} play has left out some machines.")
        return Seconds(temper, plain)


def _object(kind: Kind, **spec: object) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": "bench"}, "spec": spec}


async def _roll_out(lab: Rig) -> None:
    await lab.create([_object(NodeRollout.KIND, nodeSets=["bench"], services=["bench"], extraVars={"side": "temper"})])
    await lab.until(NodeRollout.KIND, 1, lambda status: "finished" in status)
    rollout = await lab.kube.get(NodeRollout, NAMESPACE, "bench")
    if rollout is None or rollout.status is None or rollout.status.phase != "Succeeded":
        raise RuntimeError(f"The rollout did not succeed: {rollout and rollout.status}")


async def _play_plainly(lab: Rig, side: str, *flags: str) -> float:
    hosts = {
        server["name"]: dict(zip(("ansible_host", "ansible_port"), server["ssh"].split(":"), strict=True))
        for server in lab.lab.servers()
    }
    with tempfile.TemporaryDirectory() as work:  # a short path, since it holds sockets
        inventory, playbook, config = (Path(work, name) for name in ("hosts.yaml", "play.yaml", "ansible.cfg"))
        inventory.write_text(yaml.safe_dump({"all": {"hosts": hosts, "vars": {"side": side}}}))
        playbook.write_text(PLAYBOOK)
        config.touch()
        ssh = f"-F {os.devnull} -oControlMaster=auto -oControlPersist=60s -oUserKnownHostsFile={work}/known_hosts"
        play = run(
            Path(sysconfig.get_path("scripts"), "ansible-playbook"),
            *(f"--inventory={inventory}", f"--forks={FORKS}", f"--private-key={lab.lab.folder / 'pki/ssh.key'}"),
            *flags,
            playbook,
            LC_ALL="C.UTF-8",
            ANSIBLE_CONFIG=str(config),
            ANSIBLE_HOME=work,
            ANSIBLE_HOST_KEY_CHECKING="False",
            ANSIBLE_PIPELINING="True",
            ANSIBLE_PYTHON_INTERPRETER="auto_silent",
            ANSIBLE_SSH_ARGS=f"{ssh} -oIdentityAgent=none",
            ANSIBLE_SSH_TRANSFER_METHOD="piped",  # the lab's servers have no sftp
            ANSIBLE_TIMEOUT="30",
        )
        return await timed(play)
