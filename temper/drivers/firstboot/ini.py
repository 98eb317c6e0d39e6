"""The files of sections and keys that systemd and NetworkManager read. configparser can repeat neither."""

from temper.api.base import Json

Section = tuple[str, Json]


def ini(*sections: Section) -> str:
    """A key is left out for None, and repeated for a list. A section with no key is left out."""
    blocks = []
    for title, settings in sections:
        lines = [
            f"{key}={str(value).lower() if isinstance(value, bool) else value}\n"
            for key, values in settings.items()
            for value in (values if isinstance(values, list) else [values])
            if value is not None
        ]
        blocks += [f"[{title}]\n{''.join(lines)}"] if lines else []
    return "\n".join(blocks)
