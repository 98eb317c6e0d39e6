"""What a play's Job and its pod say: why it has not begun, or how it ended."""

from pydantic import Field

from temper.api.base import Kind, Model, Object
from temper.api.problems import Problem, Reason

_PULLING = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable")


class _Told(Model):
    reason: str = ""
    message: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.reason, self.message.strip().rstrip("."))))


class _Condition(_Told):
    type: str
    status: str


class _Status(_Told):
    conditions: list[_Condition] = Field(default_factory=list)

    def find(self, type_: str, status: str = "True") -> _Condition | None:
        return next(
            (condition for condition in self.conditions if (condition.type, condition.status) == (type_, status)), None
        )


class _JobSpec(Model):
    suspend: bool = False


class Job(Object):
    KIND = Kind("Job", "jobs", "batch/v1")

    spec: _JobSpec
    status: _Status = Field(default_factory=_Status)

    @property
    def finished(self) -> bool:
        return bool(self.status.find("Complete") or self.status.find("Failed"))


class _Terminated(_Told):
    exit_code: int


class _State(Model):
    waiting: _Told | None = None
    terminated: _Terminated | None = None


class _Container(Model):
    name: str
    state: _State = Field(default_factory=_State)


class _PodStatus(_Status):
    phase: str = "Pending"
    container_statuses: list[_Container] = Field(default_factory=list)


class Pod(Object):
    KIND = Kind("Pod", "pods", "v1")

    status: _PodStatus = Field(default_factory=_PodStatus)

    def state_of(self, container: str) -> _State:
        return next((status.state for status in self.status.container_statuses if status.name == container), _State())


def obstacle(pod: Pod, container: str) -> Problem | None:
    if unscheduled := pod.status.find("PodScheduled", "False"):
        message = f"The pod {pod.name} fits on no Node ({unscheduled})."
        return Problem(reason=Reason.POD_UNSCHEDULABLE, message=message, remedy="Make room, or ask for less.")
    waiting = pod.state_of(container).waiting
    if waiting is None or waiting.reason in ("", "ContainerCreating", "PodInitializing"):
        return None
    if waiting.reason in _PULLING:
        message = f"The pod {pod.name} cannot pull its image ({waiting})."
        return Problem(reason=Reason.IMAGE_PULL_FAILED, message=message, remedy="Check its name, and the pull Secrets.")
    return Problem(reason=Reason.POD_NOT_STARTING, message=f"The pod {pod.name} cannot start ({waiting}).")


def mishap(pod: Pod, container: str) -> str | None:
    """What ended the pod from outside."""
    ended = pod.state_of(container).terminated
    if ended and ended.reason == "OOMKilled":
        return f"The pod {pod.name} ran out of memory (OOMKilled). Raise --ansible-memory-limit, or use fewer forks."
    if pod.status.reason:
        return f"The pod {pod.name} was ended by its Node ({pod.status})."
    if disruption := pod.status.find("DisruptionTarget"):
        return f"The pod {pod.name} was evicted ({disruption})."
    return None


def why_no_result(job: Job, pod: Pod | None, container: str) -> str:
    failure = job.status.find("Failed")
    if failure and failure.reason == "PodFailurePolicy":
        return f"The pod of the Job {job.name} was evicted ({failure})."
    if failure and failure.reason == "DeadlineExceeded":
        return f"The Job {job.name} did not finish in time ({failure})."
    if pod and not pod.deleting and (ended := pod.state_of(container).terminated) and ended.exit_code:
        return f"The pod {pod.name} ended with status {ended.exit_code} ({ended}). Its image must have ansible-runner."
    return f"The pod of the Job {job.name} was stopped or deleted, and left no result."
