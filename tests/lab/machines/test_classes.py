"""A class is checked before any server is touched."""

import hashlib

from tests.lab.world import secret


def test_all_faults_come_at_once_and_each_heals(world, origin, tmp_path):
    host, content = world.add_host(), world.image.read_bytes()
    machine = world.add_machine()
    world.until_warned("MetalMachine", machine, "ClassMissing", "MachineClass lab does not exist")

    (tmp_path / "SHA512SUMS").write_text(f"{hashlib.sha512(content).hexdigest()} *disk.raw\r\n")
    world.apply(secret("keys", authorized_keys="not a key"))
    image = {"url": f"{origin}/disk.raw", "checksum": f"{origin}/SHA512SUMS"}
    world.add_class(image=image, sshKeySecret={"name": "keys"}, userDataSecret={"name": "join", "key": "data"})
    # While the gateway is still fetching, a verdict has only the Secrets' faults.
    faults = world.until_warned("MachineClass", "lab", "SecretInvalid", "HTTP 404")["status"]["failureMessage"]
    assert "Secret keys: the key authorized_keys has no OpenSSH public key on line 1" in faults
    assert "Secret join does not exist" in faults
    assert f"Site default: Cannot fetch {origin}/disk.raw: HTTP 404" in faults
    world.until_warned("MetalMachine", machine, "ClassInvalid", "HTTP 404")

    keys = world.manifest("Secret", "lab-ssh") | {"metadata": {"name": "keys"}}
    world.apply(keys, secret("join", data="#cloud-config\n"))
    world.until_warned("MachineClass", "lab", "ImageUnreachable", "HTTP 404")

    (tmp_path / "disk.raw").write_bytes(content[:4096])
    status = world.until_warned("MachineClass", "lab", "ChecksumMismatch", "Correct spec.image.checksum")["status"]
    assert status["specValid"] is False
    assert world.account(host) == ("Off", 0, 0, 0)

    (tmp_path / "disk.raw").write_bytes(content)
    assert "failureMessage" not in world.until("MachineClass", "lab", specValid=True)["status"]
    world.until_running(machine)


def test_a_new_site_is_checked_and_running_machines_are_left_alone(world):
    host, machine = world.running_machine()
    far = world.new_server()
    manifest = world.manifest("Host", far)
    manifest["spec"]["site"] = "far"
    world.apply(manifest)
    world.until_warned("Host", far, "NoWorker", "--site far")
    world.until("MachineClass", "lab", specValid=False, says="Site far: No worker")

    world.patch("Host", far, {"spec": {"site": "default"}})
    world.until("Host", far, state="Available")
    world.until("MachineClass", "lab", specValid=True)

    world.delete("Secret", "lab-ssh")
    world.until("MachineClass", "lab", specValid=False, says="Secret lab-ssh")
    assert world.get("MetalMachine", machine)["status"]["phase"] == "Running"
    assert world.account(host) == ("On", 2, 1, 0)
