"""An image's files, and commands that run on them as in a pod, with no container runtime."""

import json
import shlex
import subprocess
import tarfile
from pathlib import Path

OWN_MOUNTS = ("/tmp", "/dev/shm")


class Image:
    def __init__(self, archive, folder):
        """`archive` is as `docker save` writes it."""
        self.root = folder / "root"
        self.root.mkdir(parents=True)
        with tarfile.open(archive) as saved:
            (manifest,) = json.load(saved.extractfile("manifest.json"))
            self.config = json.load(saved.extractfile(manifest["Config"]))["config"]
            for name in manifest["Layers"]:
                with tarfile.open(fileobj=saved.extractfile(name)) as layer:
                    layer.extraction_filter = lambda member, _: member  # an image has absolute links and devices
                    layer.extractall(self.root, filter(self._unless_whiteout, layer), numeric_owner=True)
        self.user = int(self.config["User"].partition(":")[0])

    def _unless_whiteout(self, member):
        path = Path(member.name)
        if not path.name.startswith(".wh."):
            return member
        subprocess.run(["rm", "-rf", self.root / path.with_name(path.name.removeprefix(".wh."))], check=True)
        return None

    def command(self, arguments, volumes, environment, folder="/"):
        """Runs `arguments` as the image's user, with no capabilities, on a root that is read-only but for `volumes`.

        `volumes` has, by its path in the image, a folder of this computer.
        """
        root, steps = self.root, []
        for path, source in volumes.items():
            (root / path.lstrip("/")).mkdir(parents=True, exist_ok=True)
            subprocess.run(["chown", "-R", f"{self.user}:{self.user}", source], check=True)  # as fsGroup does
        steps += [["mount", "--bind", root, root], ["mount", "-o", "remount,bind,ro", root]]
        steps += [["mount", "--rbind", f"/{name}", root / name] for name in ("dev", "proc")]
        steps += [["mount", "-t", "tmpfs", "tmpfs", f"{root}{path}"] for path in OWN_MOUNTS]
        steps += [["mount", "--bind", source, f"{root}{path}"] for path, source in volumes.items() if path != "/tmp"]
        variables = [*self.config["Env"], *(f"{name}={value}" for name, value in environment.items())]
        unprivileged = (f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups", "--bounding-set=-all")
        inside = ["setpriv", *unprivileged, "--no-new-privs", "env", "-i", "-C", folder, *variables, *arguments]
        steps.append(["exec", "chroot", root, *inside])
        return ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, step)) for step in steps)]
