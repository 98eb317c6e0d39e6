from hypothesis import given
from hypothesis import strategies as st

from temper.rules.network import boot_files


@given(st.integers(1, 40), st.booleans())
def test_under_secure_boot_a_uefi_firmware_is_sent_to_a_shim_or_to_nothing(client_type, runs_ipxe):
    file = boot_files.boot_file(client_type, runs_ipxe=runs_ipxe, signed=True)
    assert file is None or (file.name, file.by_http) == (boot_files.SHIMS[file.architecture], False)


@given(st.sampled_from([0, 7, 9]))
def test_ipxe_is_never_sent_to_load_itself_again(client_type):
    assert boot_files.boot_file(client_type, runs_ipxe=True, signed=False).name == boot_files.IPXE_SCRIPT
