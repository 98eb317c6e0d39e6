"""The `job` executor. The Job is named for the play, so creating it is the lock, and its pod's log holds the result."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable

from temper.api.base import Kind
from temper.api.core import Secret
from temper.api.node_service import NodeServiceSpec
from temper.api.plays import AnsibleSettings, Play, PlayResult
from temper.api.problems import Polling, Problem, Reason
from temper.clients.kubernetes import Conflict, Kube, KubeError, parse, path_of
from temper.drivers.ansible import job_manifests as manifests
from temper.drivers.ansible.installed import references_of
from temper.drivers.ansible.job_manifests import CONTAINER
from temper.drivers.ansible.job_state import Job, Pod, mishap, obstacle, why_no_result
from temper.drivers.ansible.orders import order_for, result_in, task_in, without_result
from temper.rules.fleet.installed import in_image
from temper.state.service_record import Reading

SERVICE_ACCOUNT = Kind("ServiceAccount", "serviceaccounts", "v1")
POLL_SECONDS = (0.2, 2.0)
"""The first pause between two polls of a Job, and the longest."""
NO_POD_SECONDS = 10
STOP_SECONDS = 45
TASK_SECONDS = 2
TAIL_LINES = 200

OnWait = Callable[[Problem], Awaitable[None]]


class JobExecutor:
    def __init__(self, kube: Kube, settings: AnsibleSettings) -> None:
        self._kube = kube
        self._settings = settings

    async def run(self, play: Play, on_wait: OnWait) -> PlayResult:
        if not play.limit:
            return PlayResult(hosts={})
        job = await self._kube.get(Job, play.namespace, manifests.job_name(play.id))
        if job and (job.deleting or job.spec.suspend or _is_copy(job)):  # stopped, left half made, or restored
            await on_wait(_ending(job))
            await self._remove(job, if_unchanged=True)  # another attempt may be about to start it
            job = None
        if job is None:
            parts = manifests.split(await asyncio.to_thread(order_for, play, self._settings.ansible_forks))
            if len(parts) > manifests.MAX_PARTS:
                most = manifests.MAX_PARTS * manifests.PART_BYTES // 2**20
                return without_result(play, f"The inventory and files have more than {most} MiB, even compressed.")
            job = await self._start(play, parts)
        return await self._follow(play, job, on_wait)

    async def read_installed(self, service: NodeServiceSpec) -> Reading:
        uses_any = await asyncio.to_thread(references_of, service)
        return in_image(self._settings.ansible_image or "") if uses_any else Reading()

    async def stop(self, namespace: str, play_id: str) -> None:
        if job := await self._kube.get(Job, namespace, manifests.job_name(play_id)):
            await self._remove(job, if_unchanged=False)

    async def _start(self, play: Play, parts: list[bytes]) -> Job:
        if not (image := play.image or self._settings.ansible_image):
            remedy = "Name an execution environment in the set, or start the worker with --ansible-image."
            raise Polling(Reason.ANSIBLE_UNAVAILABLE, "There is no image to run Ansible from.", remedy)
        with contextlib.suppress(Conflict):
            await self._kube.request("POST", path_of(SERVICE_ACCOUNT, play.namespace), manifests.service_account(play))
        # An attempt that has been overtaken must not get its Secrets into its successor's pod.
        attempt = f"{manifests.job_name(play.id)}-{secrets.token_hex(4)}"
        names = [f"{attempt}-{number}" for number in range(len(parts))]
        wanted = manifests.job(play, image, self._settings, names)
        created = await self._kube.request("POST", path_of(Job.KIND, play.namespace), wanted)
        for secret in manifests.secrets(created, names, parts):
            await self._kube.request("POST", path_of(Secret.KIND, play.namespace), secret)
        job = parse(Job, created)
        metadata = {"uid": job.metadata.uid, "annotations": {manifests.STARTED_AS: job.metadata.uid}}
        resume = {"metadata": metadata, "spec": {"suspend": False}}
        await self._kube.request(
            "PATCH", path_of(Job.KIND, job.namespace, job.name), resume, "application/merge-patch+json"
        )
        return job

    async def _follow(self, play: Play, started: Job, on_wait: OnWait) -> PlayResult:
        began, (pause, longest) = time.monotonic(), POLL_SECONDS
        reported: Problem | None = None
        cause: str | None = None
        task, looked = None, began
        while True:
            job = await self._still_there(started)
            if job is None or job.deleting:
                return without_result(play, f"The Job {started.name} was deleted, which stopped the play.")
            pod = await self._pod_of(job)
            cause = (mishap(pod, CONTAINER) if pod else None) or cause  # an evicted pod is soon gone
            if job.finished or (pod and pod.state_of(CONTAINER).terminated):
                printed = await self._log_of(pod, patient=cause is None) if pod else ""
                if result := result_in(printed):
                    # The kernel may have killed only one of Ansible's processes.
                    return result.model_copy(update={"error": cause}) if cause and result.error else result
                error = cause or f"{why_no_result(job, pod, CONTAINER)} {reported or ''}"
                return without_result(play, error, printed)
            if pod:
                problem = obstacle(pod, CONTAINER)
            else:
                problem = reported or (_no_pod(job) if time.monotonic() > began + NO_POD_SECONDS else None)
            if problem and problem != reported:
                await on_wait(problem)
            reported = problem
            if pod and pod.status.phase == "Running" and time.monotonic() > looked + TASK_SECONDS:
                task, looked = await self._tell_of_task(pod, task, on_wait), time.monotonic()
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, longest)

    async def _tell_of_task(self, pod: Pod, told: Problem | None, on_wait: OnWait) -> Problem | None:
        """Returns the last task that `on_wait` has taken."""
        with contextlib.suppress(Exception):  # the play matters more than the news of it
            path = path_of(Pod.KIND, pod.namespace, pod.name) + "/log"
            task = task_in(await self._kube.read_text(path, {"container": CONTAINER, "tailLines": str(TAIL_LINES)}))
            if task and task != told:
                await on_wait(task)
                return task
        return told

    async def _pod_of(self, job: Job) -> Pod | None:
        labels = f"{manifests.JOB_UID}={job.metadata.uid}"
        pods, _ = await self._kube.list_raw(Pod.KIND, job.namespace, labels=labels)
        return parse(Pod, pods[0]) if pods else None

    async def _log_of(self, pod: Pod, *, patient: bool) -> str:
        """`patient`: the log should hold a result, so a kubelet that does not answer is to be asked again."""
        ended = pod.state_of(CONTAINER).terminated
        try:
            path = path_of(Pod.KIND, pod.namespace, pod.name) + "/log"
            return await self._kube.read_text(path, {"container": CONTAINER})
        except KubeError as error:
            if patient and ended and ended.exit_code == 0 and error.status not in (400, 404):
                raise
            return ""

    async def _still_there(self, job: Job) -> Job | None:
        found = await self._kube.get(Job, job.namespace, job.name)
        return found if found and found.metadata.uid == job.metadata.uid else None

    async def _remove(self, job: Job, *, if_unchanged: bool) -> None:
        """In the foreground: the Job keeps its name until its pod has ended and its Secrets are gone."""
        if not job.deleting:
            await self._kube.delete(job, if_unchanged=if_unchanged, foreground=True)
        deadline = time.monotonic() + STOP_SECONDS
        while await self._still_there(job):
            if time.monotonic() > deadline:
                raise Polling.of(_ending(job))
            await asyncio.sleep(POLL_SECONDS[0])


def _is_copy(job: Job) -> bool:
    return job.metadata.annotations.get(manifests.STARTED_AS, job.metadata.uid) != job.metadata.uid


def _ending(job: Job) -> Problem:
    message = f"The Job {job.name} is ending."
    return Problem(reason=Reason.PLAY_ENDING, message=message, remedy="If this lasts, look at its pod's Node.")


def _no_pod(job: Job) -> Problem:
    remedy = f"A quota or a policy may refuse it; see `kubectl describe job -n {job.namespace} {job.name}`."
    return Problem(reason=Reason.POD_NOT_STARTING, message=f"The Job {job.name} has no pod.", remedy=remedy)
