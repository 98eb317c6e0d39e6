"""What every activity has in common: its clients, its heartbeat, and the ways in which it may end."""

import asyncio
import functools
import traceback
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar, get_type_hints

import structlog
from structlog.contextvars import bound_contextvars
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from temper.api.problems import Blocked, Failed, Held, Polling, Problem, Reason, Superseded, Transient, Waiting
from temper.clients.cache import CachedKube
from temper.clients.freshness import cached_first, freshness, having_seen
from temper.clients.gateway import Gateway
from temper.clients.kubernetes import Conflict, KubeError, Unreadable
from temper.clients.records import Records
from temper.clients.secrets import redacted, spellings_of
from temper.clients.store import Store
from temper.drivers.bmc import Sessions
from temper.runtime.logs import subject_of
from temper.runtime.settings import WorkerSettings
from temper.state.record import HostRecord
from temper.state.versions import Versions
from temper.state.work import Outcome

log = structlog.get_logger()

A = TypeVar("A")
R = TypeVar("R")
A_contra = TypeVar("A_contra", contravariant=True)

HEARTBEAT_SECONDS = 2
RACES = 5


class Activity(Protocol[A_contra, R]):
    def __call__(self, argument: A_contra, seen: Versions | None = None, /) -> Awaitable[Outcome[R]]: ...


@dataclass(frozen=True)
class Scope:
    """What one run of an activity works with."""

    settings: WorkerSettings
    kube: CachedKube
    gateway: Gateway
    bmc_sessions: Sessions = field(default_factory=Sessions)
    store: Store | None = None
    locks: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    """Shared by the whole process. They spare others needless races; no promise rests on them."""
    outdated_logins: set[str] = field(default_factory=set)
    """Shared too: versions of BMCs' logins that have been replaced, and that a lagging cache may still show."""
    unrecorded_refusals: set[str] = field(default_factory=set)
    """Shared too: logins that a BMC has refused, until their Record says so. Its write may hang, or keep failing."""
    worker: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    """Tells this process from the site's other workers."""
    watch_console: Callable[[HostRecord], None] = lambda _: None
    """Has the worker read the console during the Record's boot. It returns at once."""
    secrets: set[str] = field(default_factory=set)

    @property
    def records(self) -> Records:
        return Records(self.kube)

    def conceal(self, secret: bytes) -> None:
        """Notes a secret that is about to be shown to a system that may quote it back."""
        self.secrets.update(spellings_of(secret))

    def redact(self, text: str) -> str:
        return redacted(text, self.secrets)


SCOPE: ContextVar[Scope] = ContextVar("scope")
"""Set once by the worker."""


def defn(body: Callable[[Scope, A], Awaitable[R]]) -> Activity[A, R]:
    """Makes an activity of `body`, which returns its result or raises a kind of `Blocked`.

    Only a transient error fails the attempt. Every other stop is a result, so that a wait does not look
    like a fault in the Temporal UI.
    """

    async def run(argument: A, seen: Versions | None = None) -> Outcome[R]:
        scope, seen = replace(SCOPE.get(), secrets=set()), dict(seen or {})
        subject = subject_of(argument)
        heartbeat = asyncio.create_task(_keep_beating())
        try:
            with bound_contextvars(workflow=activity.info().workflow_id, activity=name, **subject), having_seen(seen):
                return Outcome(value=await _translated(scope, lambda: body(scope, argument)), seen=seen)
        except Transient as error:
            benign = ApplicationErrorCategory.BENIGN
            raise ApplicationError(str(error), error.problem, type=error.problem.reason, category=benign) from None
        except Blocked as error:
            return Outcome(stop=error.stop, problem=error.problem, seen=seen)
        finally:
            heartbeat.cancel()

    name = run.__name__ = body.__name__
    _, argument_type, result_type = get_type_hints(body).values()
    run.__annotations__ |= {"argument": argument_type, "return": Outcome.__class_getitem__(result_type)}
    return activity.defn(run)


def cached(body: Callable[[Scope, A], Awaitable[R]]) -> Callable[[Scope, A], Awaitable[R]]:
    """Lets a step read from the cache. It is run again on fresh reads before it gives up, or waits for a signal."""

    @functools.wraps(body)
    async def run(scope: Scope, argument: A) -> R:
        if not freshness().seen:  # nothing says how far the cache must have come
            return await body(scope, argument)
        return await cached_first(lambda: body(scope, argument), Waiting, Held, Failed, Superseded)

    return run


async def _keep_beating() -> None:
    while not activity.info().is_local:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()


async def _translated(scope: Scope, attempt: Callable[[], Awaitable[R]]) -> R:
    try:
        for _ in range(RACES):
            try:
                return await attempt()
            except Conflict:
                continue  # lost a compare-and-swap: decide again on what is there now
        return await attempt()
    except Blocked:
        raise
    except KubeError as error:
        remedy = "Check the API server, and Temper's permissions there."
        raise Transient(Reason.CLUSTER_UNREACHABLE, f"A request to Kubernetes failed: {error}.", remedy) from None
    except Unreadable as error:
        raise Polling.of(error.problem) from None
    except Exception as error:
        log.error("activity failed", traceback=scope.redact(traceback.format_exc()))
        raise Transient.of(internal_error(type(error).__name__)) from None


def internal_error(what: str) -> Problem:
    return Problem(
        reason=Reason.INTERNAL_ERROR,
        message=f"Temper met an error that it did not expect ({what}), and keeps trying.",
        remedy="The worker's log has the details; please report it.",
    )
