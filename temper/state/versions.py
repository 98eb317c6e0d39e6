"""What a reader has seen of Kubernetes, so that no cache shows it anything older."""

Versions = dict[str, int]
"""The latest resourceVersion, for each kind in each namespace."""


def key_of(kind: str, namespace: str) -> str:
    return f"{kind}/{namespace}"


def learn(seen: Versions, news: Versions) -> None:
    for key, version in news.items():
        seen[key] = max(seen.get(key, 0), version)
