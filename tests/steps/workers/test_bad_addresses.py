"""An address that passes the API server's pattern, but to which no connection could be tried."""

import pytest

from tests.lab.world import resource, secret

BAD_HOSTS = ("[:]", "[1.2]", "[192.0.2.1]", "a..invalid", f"{'a' * 64}.invalid")


@pytest.mark.parametrize("host", BAD_HOSTS)
def test_a_bad_address_is_called_one(world, host):
    url, image = f"https://{host}/", world.manifest("MachineClass", "lab")["spec"]["image"]
    kubeconfig = (world.lab.folder / "kubeconfig").read_text()
    kubeconfig = kubeconfig.replace(f"https://{world.lab.folder.address('kubernetes')}", f'"{url}"')
    world.apply(secret("login", username="u", password="p"), secret("cluster", value=kubeconfig))
    world.apply(resource("Host", "bad", bmc={"address": url, "credentialsSecret": {"name": "login"}}))
    world.add_class("image", image=image | {"url": url})
    world.add_class("checksum", image=image | {"checksum": url})
    world.add_class("cluster", kubernetes={"cluster": {"kubeconfigSecret": {"name": "cluster"}}})

    world.until("Host", "bad", reason="AddressInvalid", says="spec.bmc.address")
    world.until("MachineClass", "image", reason="AddressInvalid", says="spec.image.url", specValid=False)
    world.until("MachineClass", "checksum", reason="AddressInvalid", says="spec.image.checksum", specValid=False)
    world.until("MachineClass", "cluster", reason="SecretInvalid", says="server")
    world.delete("Host", "bad")
