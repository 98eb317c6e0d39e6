"""No image is written to a server that cannot boot it."""

from hypothesis import given

from temper.api.host import Hardware
from temper.rules.hosts import bootability
from tests.properties.strategies import one
from tests.unit.builders import UUID, facts, host

architectures = one(None, "amd64", "arm64")


@given(architectures, architectures)
def test_a_server_counts_as_arm_only_if_someone_has_said_so_and_its_spec_has_the_last_word(given_, found):
    server = facts(hardware=Hardware(uuid=UUID, architecture=found))
    is_arm = bootability.architecture_of(host(architecture=given_), server) == "arm64"
    assert is_arm == (given_ == "arm64" or (given_, found) == (None, "arm64"))
