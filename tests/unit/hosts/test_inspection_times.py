from temper.agent.orders import listen, stress
from temper.rules.hosts import inspection


def test_the_deadline_allows_for_as_long_as_the_agent_waits():
    assert inspection.LISTEN_SECONDS >= listen.LISTEN_SECONDS
    assert inspection.SELF_TEST_SECONDS >= stress.SELF_TEST_SECONDS
