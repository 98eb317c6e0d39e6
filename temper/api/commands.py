"""A person's command for a set or a rollout, on its way from the CLI to the Record."""

from typing import Literal

from pydantic import Field, ValidationError

from temper.api.base import REQUEST, Model, Resource
from temper.api.signatures import requester

CommandAction = Literal["Approve", "Pause", "Resume", "Cancel"]


class Command(Model):
    id: str = Field(max_length=64)
    action: CommandAction
    uid: str
    """The object as the person saw it. A restore or a move voids the command."""
    by: str = Field("", max_length=256)
    approves: str = Field("", max_length=64)
    """The digest of what the person was shown."""


class Commanded(Resource):
    @property
    def command(self) -> Command | None:
        try:
            command = Command.model_validate_json(self.metadata.annotations.get(REQUEST, ""))
        except ValidationError:
            return None
        command.by = requester(self, command.by)
        return command if command.uid == self.metadata.uid else None
