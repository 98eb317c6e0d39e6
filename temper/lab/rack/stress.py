"""What stress-ng and smartctl say on a simulated server."""

import json
import subprocess

ATA_READ_FAILURE = 0x70


def run(command: tuple[str, ...], faults: set[str]) -> str:
    if command[0] == "stress-ng":
        if "bad-memory" in faults:
            said = "stress-ng: fail:  [412] vm: detected 3 bit errors while stressing memory"
            raise subprocess.CalledProcessError(2, command, "", said)
        return ""
    status = {"value": ATA_READ_FAILURE if "disk-fails" in faults else 0}
    return json.dumps({"smart_status": {"passed": True}, "ata_smart_data": {"self_test": {"status": status}}})
