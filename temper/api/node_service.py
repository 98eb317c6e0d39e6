"""NodeService: one playbook or role, with its inputs."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from temper.api.base import Kind, Model, Resource
from temper.api.fields import Duration, Name, SecretRef, Shaped, checked_by, rule

MAX_PLAYBOOK = 512 * 1024
_ONE_BODY = "give exactly one of playbookContents, playbook and role"
_ONE_SOURCE = "give either configMapRef or secretRef"
_GIT_NEEDS_PLAYBOOK = "with git, give playbook: its path in the repository"
_HOST = r"([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\])"
_USER = r"([A-Za-z0-9_][-A-Za-z0-9_.]*@)"
_PATH = r"[A-Za-z0-9_.~%+][-A-Za-z0-9_.~%+/]*"

Installed = Annotated[
    str, Shaped(r"[A-Za-z0-9_/][-A-Za-z0-9_./]*", "must be a name such as my.collection.site, or a path", 512)
]
GitUrl = Annotated[
    str,
    Shaped(
        rf"(https?://|ssh://{_USER}?){_HOST}(:[0-9]{{1,5}})?/{_PATH}|{_USER}{_HOST}:/?{_PATH}",
        "must be https://host/path, ssh://user@host/path or user@host:path; a login belongs in credentialsSecret",
        2048,
    ),
]
GitRef = Annotated[str, Shaped(r"[A-Za-z0-9_][-A-Za-z0-9_./+@#=,]*", "must be a branch, a tag or a commit", 255)]


class GitSource(Model):
    """A Git repository. Its roles, group_vars and requirements.yml work as in a checkout."""

    url: GitUrl
    """https://host/path, ssh://user@host/path or user@host:path."""
    ref: GitRef = "HEAD"
    """A branch, a tag or a whole commit id. HEAD is the default branch. A rollout freezes the commit."""
    credentials_secret: SecretRef | None = None
    """For HTTPS, its keys are username and password, and ca.crt. For SSH, ssh-privatekey and known_hosts."""


class ConfigMapRef(Model):
    """A ConfigMap in the same namespace."""

    name: Name
    """The ConfigMap's name."""


class FileSource(Model):
    """A ConfigMap or a Secret. The playbook finds each key as the file {{ temper_files }}/<name>/<key>."""

    model_config = checked_by(rule("has(self.configMapRef) != has(self.secretRef)", _ONE_SOURCE))

    config_map_ref: ConfigMapRef | None = None
    secret_ref: SecretRef | None = None
    optional: bool = False
    """Whether the service may run while it does not exist."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.config_map_ref is None) == (self.secret_ref is None):
            raise ValueError(_ONE_SOURCE)
        return self

    @property
    def name(self) -> str:
        return next(ref.name for ref in (self.config_map_ref, self.secret_ref) if ref)


class NodeServiceSpec(Model):
    model_config = checked_by(
        rule("[has(self.playbookContents), has(self.playbook), has(self.role)].exists_one(given, given)", _ONE_BODY),
        rule("!has(self.git) || has(self.playbook)", _GIT_NEEDS_PLAYBOOK),
    )

    playbook_contents: str | None = Field(None, min_length=1, max_length=MAX_PLAYBOOK)
    """A playbook's text."""
    git: GitSource | None = None
    """The repository that has the playbook."""
    playbook: Installed | None = None
    """A playbook that is installed where Ansible runs; or, with git, its path in the repository."""
    role: Installed | None = None
    """A role that is installed where Ansible runs. It is applied to every machine."""
    files: list[FileSource] = Field(default_factory=list, max_length=64)
    """ConfigMaps and Secrets whose keys the playbook finds as {{ temper_files }}/<name>/<key>."""
    all_node_sets: bool = False
    """Runs once, over the machines of all of a rollout's sets, which wait for it."""
    timeout: Duration = "1h"
    """For one run, over one batch."""

    @model_validator(mode="after")
    def _has_one_body(self) -> Self:
        if [self.playbook_contents, self.playbook, self.role].count(None) != 2:
            raise ValueError(_ONE_BODY)
        if self.git and not self.playbook:
            raise ValueError(_GIT_NEEDS_PLAYBOOK)
        return self


class NodeService(Resource):
    """One Ansible playbook or role, with its inputs."""

    KIND = Kind("NodeService", "nodeservices")

    spec: NodeServiceSpec
