"""A test's share of the lab, in which Temper moves only while the test waits for it."""

import asyncio
import contextlib
import time
from urllib.parse import urlsplit
from uuid import uuid4

from temporalio.exceptions import ApplicationError

from activities.runtime.definition import SCOPE, Scope
from temper.api.problems import Problem, Stop
from temper.clients.cache import NAMESPACED
from temper.clients.gateway import Gateway
from temper.clients.kubernetes import Kube
from temper.drivers.bmc import Sessions
from temper.runtime.settings import WorkerSettings
from temper.state.work import LOOK_AGAIN, Outcome, PowerRound, Ref
from tests.lab.world import World
from tests.steps.reads import StepKube
from tests.steps.runner import Runner
from tests.steps.watching import Watching
from tests.support import PATIENCE, Background, eventually

ROUNDS = 50
DRAIN_LOOK_SECONDS = 3


class _Meanwhile(Background):
    """A command may wait for Temper to take its request."""

    def __init__(self, world):
        super().__init__()
        self._world = world

    def run(self):
        while not self._ending.wait(0.4):
            self._world.before_each_check(first=True)

    def __exit__(self, *_):
        super().__exit__()
        self._world.watching.doubt_everything()


class StepWorld(World):
    @contextlib.contextmanager
    def working(self, monkeypatch):
        """In place of the lab's worker and watcher, each with its own rights."""
        self.runner, self._signalled, self._drains_looked_at = Runner(monkeypatch), {}, 0
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as self._loop:
            self._loop.run(self._connect(clients := contextlib.AsyncExitStack()))
            try:
                yield
            finally:
                clients.push_async_callback(self.runner.abandon)
                self._loop.run(clients.aclose())

    async def _connect(self, clients):
        pki = self.lab.folder / "pki"
        settings = WorkerSettings(
            gateway_url=f"https://{self.lab.folder.address('gateway')}",
            gateway_ca_file=pki / "ca.crt",
            signing_key_file=pki / "signing.key",
            allow_loopback=True,
            allow_local_cluster=True,
            ansible_executor="local",
        )
        kube = await clients.enter_async_context(await StepKube.connect(pki / "worker.kubeconfig"))
        kube.cache.follow(kube, NAMESPACED, [self.namespace])  # it is never run, so the API server answers
        self._kube = kube
        gateway = await clients.enter_async_context(Gateway(settings.gateway_url, pki / "ca.crt", settings.signer()))
        sessions = clients.enter_context(contextlib.closing(Sessions(settings.destinations())))
        self.scope = Scope(settings, kube, gateway, sessions)
        watcher = await clients.enter_async_context(await Kube.connect(pki / "watcher.kubeconfig"))
        self.watching = Watching(watcher, self.namespace, kube.note_listing)
        clients.push_async_callback(self.watching.close)
        self.watching.note_writes_of(kube)
        self.api.hooks["response"].append(self._note_write)

    def _note_write(self, answer, **_):
        if answer.request.method != "GET":
            for reader in (self.watching, self._kube):
                reader.note_write(urlsplit(answer.url).path)

    def run(self, awaitable):
        """Awaits something that uses `scope`."""

        async def in_scope():
            SCOPE.set(self.scope)
            return await awaitable

        return self._loop.run(in_scope())

    # Letting Temper work

    def reconcile(self):
        """Does all that Temper would do now, and then writes status."""
        self.watching.doubt_everything()
        self.before_each_check(first=True)

    def before_each_check(self, *, first):
        """The same, but a change by another process may be left to the next check."""
        if first or time.monotonic() - self._drains_looked_at > DRAIN_LOOK_SECONDS:
            self._drains_looked_at = time.monotonic()
            self.runner.changes += 1
        self.run(asyncio.wait_for(self._reconcile(), PATIENCE))

    def until_converged(self):
        self.watching.doubt_everything()
        super().until_converged()

    async def _reconcile(self):
        for _ in range(ROUNDS):
            await self.watching.read()
            for trigger in self.watching.triggers():
                await self._wake(trigger)
            with self._kube.round():
                has_worked = await self.runner.settle()
            if not has_worked:
                await self.watching.write_status()
                return
        raise RuntimeError(f"Temper never comes to rest: {self.runner.called[-20:]}")

    async def _wake(self, trigger):
        id_ = trigger.ref.workflow_id
        if self.runner.is_open(id_) and self._signalled.get(id_) != trigger.inputs:
            await self.runner.runs[id_].signal(LOOK_AGAIN, trigger)
        elif not self.runner.is_open(id_) and trigger.inputs != "gone":
            self.runner.start(trigger.ref.kind, trigger, id_=id_)
        self._signalled[id_] = trigger.inputs

    def note_change(self, kind, name):
        """Polls must not get rarer while an object stands still, since they are what moves it."""

    def temper(self, *arguments):
        with _Meanwhile(self):
            return super().temper(*arguments)

    def ask(self, *arguments, env=None):
        with _Meanwhile(self):
            return super().ask(*arguments, env=env)

    def kubectl(self, *arguments, stdin=None):
        """`kubectl delete` waits for the finalizers."""
        with _Meanwhile(self) if "delete" in arguments else contextlib.nullcontext():
            printed = super().kubectl(*arguments, stdin=stdin)
        self.watching.doubt_everything()
        return printed

    def skip(self, seconds):
        """Sets the workflows' clock forward, in strides of a poll. Records and the rack keep the real time."""
        self.watching.doubt_everything()
        while seconds > 0:
            stride = min(seconds, 60)
            self.runner.skipped, seconds = self.runner.skipped + stride, seconds - stride
            self.before_each_check(first=True)

    def start(self, type_, *arguments):
        """Starts a workflow as a person would, and returns its run."""

        async def started():
            return self.runner.start(type_, *arguments, id_=f"{type_}-{uuid4()}")

        run = self.run(started())
        self.reconcile()
        return run

    def poll_power(self, *hosts):
        refs = [Ref(kind="Host", namespace=self.namespace, name=host) for host in hosts]
        self.start("PollPower", PowerRound(site="default", hosts=refs))

    def lose_workflows(self):
        """The next `reconcile` starts new ones, from the Records."""
        self.run(self.runner.abandon())

    # Single steps

    def stop_before(self, *steps):
        """Workflows stand still before these steps, and no longer before any other."""
        self.runner.barred, self.runner.held = set(steps), {}

    def until_step(self, step):
        """Until a workflow stands before this step. Returns what it would give the step."""
        if step not in self.runner.barred:
            self.stop_before(step)
        return eventually(lambda: self.runner.held[step])

    def step(self, step, argument):
        """Runs one step, and returns its `Outcome`: a `value`, or a `stop` and a `problem`."""
        try:
            return self.run(self.runner.call(step, argument))
        except ApplicationError as error:
            return Outcome(stop=Stop.POLL, problem=Problem.model_validate(error.details[0]))

    # In place of Temporal's answers

    def workflows(self, *, running=False):
        runs = self.runner.runs.values()
        return [(run.id, run.info.first_execution_run_id) for run in runs if not (running and run.done())]

    def failure_of(self, workflow_id):
        return eventually(lambda: self.runner.runs[workflow_id].failure).type
