"""Status must stop naming an outage once it is over."""

from types import SimpleNamespace

from temper.state.work import Ref
from workers.watcher.survey import NO_WORKER
from workers.watcher.waker import Waker


def test_an_object_that_has_converged_during_an_outage_is_told_of_its_end():
    waker, told = Waker(SimpleNamespace(listeners=[], until_current=None), None, "home"), []
    waker.on_outage_change = told.append
    converged = Ref(kind="NodeSet", namespace="default", name="web")
    waker._set_outage(NO_WORKER)
    assert waker.outage_of(converged) == NO_WORKER
    waker._set_outage(None)
    assert (told, waker.outage_of(converged)) == ([converged], None)
