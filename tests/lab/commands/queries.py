"""The queries that the manual gives for the Temporal UI."""

from tests import manual


def manuals_queries():
    """For what needs a person, for all that waits, and for all that happened to one server."""
    tokens = manual.tokens("docs/temporal-ui.md")
    return [token.content for token in tokens if token.type == "fence" and token.info == "sql"]


def found_by(world, query):
    async def listed(client):
        return {run.id async for run in client.list_workflows(query) if f"/{world.namespace}/" in run.id}

    return world.temporal(listed)
