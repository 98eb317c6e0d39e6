"""One run of one service over some machines, and its result. A Play holds secrets, so it never leaves its activity."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from temper.api.base import Model
from temper.api.fields import Name, Quantity, Shaped
from temper.api.node_service import NodeServiceSpec

MAX_OUTPUT = 256 * 1024
MAX_HOST_MESSAGE = 1000

PlayId = Annotated[str, Shaped(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", "must be a DNS label of at most 40 characters", 40)]
SshAddress = Annotated[str, Shaped(r"[A-Za-z0-9:][-A-Za-z0-9.:]*", "must be an IP address or a host name", 253)]
SshUser = Annotated[str, Shaped(r"[A-Za-z0-9_][-A-Za-z0-9_.@]*", "must be a user's name, such as cloud-admin", 64)]
FileName = Annotated[
    str, Shaped(r"[a-z0-9][-a-z0-9.]*/(?!\.\.?$)[-A-Za-z0-9._]+", "must be <object name>/<key>", 2 * 253 + 1)
]
Cpus = Annotated[str, Shaped(r"[0-9]{1,6}(m|\.[0-9]{1,3})?", "must be a number of CPUs, such as 2 or 500m", 16)]

_KEY = r"[A-Za-z0-9][-A-Za-z0-9_./]*"
_LABEL = rf"{_KEY}=[-A-Za-z0-9_.]*"
_TAINT = rf"({_KEY}(=[-A-Za-z0-9_.]*)?|\*)(:(NoSchedule|PreferNoSchedule|NoExecute))?"
Labels = Annotated[str, Shaped(rf"({_LABEL}( *, *{_LABEL})*)?", "must be KEY=VALUE, with commas between", 65536)]
Taints = Annotated[
    str, Shaped(rf"({_TAINT}( *, *{_TAINT})*)?", "must be KEY[=VALUE][:EFFECT], with commas between", 65536)
]


class Jump(Model):
    """The SSH server through which a machine is reached."""

    address: SshAddress
    port: int = Field(22, ge=1, le=65535)
    user: SshUser
    private_key: str = Field(repr=False)
    host_keys: list[str]


class PlayHost(Model):
    name: Name
    groups: list[Name] = Field(default_factory=list)
    address: SshAddress
    port: int = Field(22, ge=1, le=65535)
    user: SshUser
    private_key: str = Field(repr=False)
    host_keys: list[str]
    """OpenSSH public key lines. A machine that shows none of them is unreachable."""
    jump: Jump | None = None
    variables: dict[str, Any] = Field(default_factory=dict, repr=False)
    templated: set[str] = Field(default_factory=set)
    """The variables whose values Ansible may template. Every other string arrives as text."""


class Play(Model):
    id: PlayId
    """The same for every attempt at this piece of work."""
    namespace: str
    node_set: str
    """A Job runs under this set's ServiceAccount."""
    node_set_uid: str | None = None
    """If given, that ServiceAccount is deleted with the set."""
    service: NodeServiceSpec
    files: dict[FileName, bytes] = Field(default_factory=dict, repr=False)
    """The playbook finds them in the folder `temper_files`."""
    checkout: bytes | None = Field(None, repr=False)
    """For a service from Git: the commit's files and its requirements, as a tar.gz."""
    hosts: list[PlayHost]
    """The whole inventory."""
    limit: list[str]
    """The hosts to run on."""
    outsiders: dict[str, list[str]] = Field(default_factory=dict)
    """By set, the namespace's members that are not among the hosts. A `hosts:` that names them is no typing error."""
    extra_vars: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Never templated. They win over the variables of the hosts, the playbook and its repository."""
    tags: list[str] = Field(default_factory=list)
    skip_tags: list[str] = Field(default_factory=list)
    check: bool = False
    """Check mode, with diffs."""
    secrets: list[str] = Field(default_factory=list, repr=False)
    """Values to redact, beside the private keys and the files that come from Secrets."""
    vault_passwords: list[str] = Field(default_factory=list, repr=False)
    image: str | None = None
    image_pull_secrets: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _limit_is_in_the_inventory(self) -> Self:
        if unknown := set(self.limit) - {host.name for host in self.hosts}:
            raise ValueError(f"limit names {min(unknown)}, which is not among the hosts")
        return self


class HostResult(Model):
    state: Literal["Ok", "Failed", "Unreachable", "NotReached"]
    """Unreachable: nothing has run for it, so it is safe to try again.

    NotReached: the run ended before this host was through, by no fault of its own. It may have been changed.
    """
    left_out: bool = False
    """The playbook had no task for it."""
    changed: int = 0
    task: str = ""
    message: str = ""


class PlayResult(Model):
    hosts: dict[str, HostResult]
    """One for each name in the limit."""
    error: str | None = None
    """What failed the run as a whole."""
    output: str = ""
    """Redacted, and cut to its last MAX_OUTPUT bytes."""
    content: str | None = None
    """The digest of the installed roles and playbooks that ran."""


class AnsibleSettings(BaseModel):
    """The part of a worker's settings that says how it runs plays."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    ansible_executor: Literal["job", "local"] = "job"
    """job: in a Kubernetes Job. local: in a subprocess, which gives playbooks all of the worker's rights."""
    ansible_forks: int = Field(20, ge=1, le=1000)
    """How many machines one play works on at a time."""
    ansible_image: str | None = None
    """The execution environment of Jobs whose set names none."""
    ansible_node_selector: Labels = ""
    """The labels of the Nodes that may run Jobs: KEY=VALUE, with commas between."""
    ansible_tolerations: Taints = ""
    """The taints that Jobs tolerate: KEY[=VALUE][:EFFECT], with commas between. The key * is any."""
    ansible_cpu_request: Cpus = "250m"
    """For each Job's pod."""
    ansible_cpu_limit: Cpus = "2"
    """For each Job's pod."""
    ansible_memory_request: Quantity = "256Mi"
    """For each Job's pod."""
    ansible_memory_limit: Quantity = "2Gi"
    """For each Job's pod."""
