"""Stands in for the API server behind the page's watches."""

import asyncio

from temper.clients.kubernetes import RECORD_OF, Kube, KubeError


class Stored(Kube):
    """Has these objects. Its watches stay open, and tell of nothing."""

    address, default_namespace = "https://cluster.example.com", "default"

    def __init__(self, *objects, only_in=None):
        self.raw = [one if isinstance(one, dict) else stored(one) for one in objects]
        self._only_in = only_in

    async def pages(self, kind, namespace=None, *, labels="", fields="", **_):
        if self._only_in not in (None, namespace):
            raise KubeError(f"{kind.plural} is forbidden", 403)
        yield (
            [
                raw
                for raw in self.raw
                if raw["kind"] == kind.name
                if fields in ("", f"metadata.name={raw['metadata']['name']}")
                if labels in ("", *(f"{key}={value}" for key, value in raw["metadata"].get("labels", {}).items()))
            ],
            "1",
        )

    async def get_raw(self, kind, namespace, name):
        return next(iter((await self.list_raw(kind, namespace, fields=f"metadata.name={name}"))[0]), None)

    async def watch(self, *_, **__):
        await asyncio.Event().wait()
        yield


def stored(obj, **metadata):
    raw = obj.manifest()
    usual = {"uid": "uid", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    return raw | {"metadata": usual | raw["metadata"] | metadata}


def record(model, facts):
    metadata = {"name": model.name_for(facts.name), "namespace": "default", "labels": {RECORD_OF: model.PREFIX}}
    found = stored(model(metadata=metadata, spec=facts))
    found["spec"]["uid"] = found["metadata"]["uid"]
    return found
