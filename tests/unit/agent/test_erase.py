"""A secure erase takes the best method that the drive carries out. The drives' answers are scripted."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from temper.agent.erase import erase
from temper.agent.stamp import MIB, examine
from tests.unit.agent.test_agent import Machine


class Drive(Machine):
    def __init__(self, file, refuses=(), states=(), **controller):
        super().__init__(file)
        self.refuses, self.states, self.controller, self.commands = refuses, set(states), controller, []
        self.sanitize_log, self.listed = ["0"], []

    def disks(self):
        return self.listed

    def run(self, *command, stdin=""):
        verb = command[1] if command[0] == "nvme" or command[1] == "-I" else command[3]
        if verb in self.refuses:
            raise subprocess.CalledProcessError(1, command)
        if verb == "id-ctrl":
            return json.dumps(self.controller)
        if verb == "sanitize-log":
            return f"Sanitize Status                        (SSTAT) :  {self.sanitize_log.pop(0)}\n"
        if verb == "-I":
            lines = [f"\t{'' if state in self.states else 'not'}\t{state}\n" for state in ATA_STATES]
            return "Commands/features:\n\t\tsupported\nSecurity: \n" + "".join(lines) + "Checksum: correct\n"
        self.commands.append(" ".join(word for word in command[1:] if word.startswith(("--s", "format", "san"))))
        if verb in ("sanitize", "format") or verb.startswith(ERASE):
            Path(self.path).write_bytes(b"data" * 5 * MIB if "truth" in self.refuses else os.urandom(self.size))
        self.sanitize_log = ["0x3" if "failure" in self.refuses else "0x101"]
        self.states = self.states | {"enabled"} if verb == "--security-set-pass" else self.states - {"enabled"}
        return ""


ATA_STATES = ("supported", "enabled", "frozen", "supported: enhanced erase")
SET, ERASE = "--security-set-pass", "--security-erase"


@pytest.mark.parametrize(
    ("path", "drive", "method", "commands"),
    [
        ("/dev/nvme0n1", {"sanicap": 3, "oacs": 2}, "NVMeSanitize", ["sanitize --sanact=4"]),
        ("/dev/nvme0n1", {"sanicap": 2}, "NVMeSanitize", ["sanitize --sanact=2"]),
        ("/dev/nvme0n1", {"sanicap": 2, "refuses": ["failure"]}, "Overwrite", ["sanitize --sanact=2"]),
        ("/dev/nvme0n1", {"sanicap": 1, "oacs": 2, "refuses": ["sanitize"]}, "NVMeFormat", ["format --ses=1"]),
        ("/dev/nvme0n1", {"oacs": 2, "fna": 4}, "NVMeFormat", ["format --ses=2"]),
        ("/dev/nvme0n1", {"oacs": 2, "refuses": ["truth"]}, "Overwrite", ["format --ses=1"]),
        ("/dev/nvme0n1", {}, "Overwrite", []),
        ("/dev/sda", {"states": ["supported"]}, "ATASecureErase", [SET, ERASE]),
        ("/dev/sda", {"states": [*ATA_STATES[:2], ATA_STATES[3]]}, "ATASecureErase", [f"{ERASE}-enhanced"]),
        ("/dev/sda", {"states": ["supported"], "refuses": [ERASE]}, "Overwrite", [SET, "--security-disable"]),
        ("/dev/sda", {"states": ["supported", "frozen"]}, "Overwrite", []),
        ("/dev/sda", {"refuses": ["-I"]}, "Overwrite", []),
    ],
)
def test_a_secure_erase(tmp_path, path, drive, method, commands):
    (file := tmp_path / "disk").write_bytes(b"data" * 5 * MIB)
    drive = Drive(file, **drive)
    assert (erase(drive, drive, path, "secure"), drive.commands) == (method, commands)
    assert b"datadata" not in file.read_bytes()
    assert examine(drive)["state"] == "Blank"


@pytest.mark.parametrize(
    ("listed", "method"),
    [
        ([{"path": "/dev/nvme1n1"}, {"path": "/dev/nvme10n1"}], "NVMeFormat"),
        ([{"path": "/dev/nvme1n1"}, {"path": "/dev/nvme1n2"}], "Overwrite"),
        ([{"path": "/dev/sda"}, {"path": "/dev/sdb", "rotational": True}], "ATASecureErase"),
        ([{"path": "/dev/sda", "rotational": True}], "Overwrite"),
    ],
)
def test_a_drive_erases_itself_only_where_that_is_faster_and_spares_the_other_disks(tmp_path, listed, method):
    (file := tmp_path / "disk").write_bytes(b"data" * 5 * MIB)
    drive = Drive(file, oacs=2, states=["supported"])
    drive.listed = listed
    assert erase(drive, drive, listed[0]["path"], "whole") == method
    assert b"datadata" not in file.read_bytes()


def test_an_overwrite_that_did_not_take_is_an_error(tmp_path):
    (file := tmp_path / "disk").write_bytes(b"data" * 5 * MIB)
    drive = Drive(file, refuses=["-I"])
    drive.zero = lambda offset, length: None
    with pytest.raises(OSError, match="still holds data"):
        erase(drive, drive, "/dev/sda", "whole")


@pytest.mark.parametrize("share", [0.01, 0.37, 0.99])
def test_data_anywhere_between_the_ends_of_a_large_disk_is_found(tmp_path, share):
    with (file := tmp_path / "disk").open("wb") as disk:
        disk.truncate(size := 16 * 2**30)
        assert examine(Machine(file))["state"] == "Blank"
        disk.seek(int(size * share))
        disk.write(b"data" * 5 * MIB)
    assert examine(Machine(file)) | {"fingerprint": ""} == {"state": "Unknown", "blankEnds": True, "fingerprint": ""}
