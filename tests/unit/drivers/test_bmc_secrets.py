"""A Host's Secrets, as people save them."""

import asyncio
import base64
import codecs
from types import SimpleNamespace

import pytest

from temper.api.core import Secret
from temper.api.host import Host
from temper.api.problems import Waiting
from temper.drivers.bmc.credentials import read_credentials


def access_with(ca, password=b"hunter2"):
    values = {"username": b"root", "password": password, "ca.crt": ca}
    data = {key: base64.b64encode(value).decode() for key, value in values.items()}
    metadata = {"name": "a", "namespace": "default"}
    bmc = {"address": "https://192.0.2.7", "credentialsSecret": {"name": "a"}, "caSecret": {"name": "a"}}

    async def get(*_):
        return Secret.model_validate({"metadata": metadata, "data": data})

    host = Host.model_validate({"metadata": metadata, "spec": {"bmc": bmc}})
    return asyncio.run(read_credentials(SimpleNamespace(get=get), host)).access


def test_only_a_byte_order_mark_and_a_password_s_line_end_are_dropped(certificate):
    bundle = "# Főtanúsítvány\r\n".encode() + certificate[0].read_bytes().replace(b"\n", b"\r\n")
    access = access_with(codecs.BOM_UTF8 + bundle, codecs.BOM_UTF8 + " päss \r\n".encode())
    assert (access.ca, access.password) == (bundle, " päss ".encode())


def test_a_damaged_certificate_is_refused_and_not_mended(certificate):
    with pytest.raises(Waiting, match="holds no certificate in PEM form"):
        access_with(certificate[0].read_bytes().replace(b"\nMI", "\nMéI".encode(), 1))


def test_a_temporary_folder_that_takes_no_file_is_not_blamed_on_the_secret(certificate, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(FileNotFoundError):
        access_with(b"# No context has been made of this bundle yet.\n" + certificate[0].read_bytes())
