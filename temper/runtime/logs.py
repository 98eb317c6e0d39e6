"""Everything that a process says is one line of JSON, whether it comes from Temper, a library or Temporal's core."""

import asyncio
import logging

import structlog
from structlog.typing import EventDict, Processor

from temper.state.work import Ref

_SHARED: list[Processor] = [
    structlog.contextvars.merge_contextvars,
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
]


def set_up(level: str) -> None:
    structlog.configure(
        processors=[*_SHARED, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter())
    logging.basicConfig(handlers=[handler], level=max(logging.getLevelNamesMapping()[level.upper()], logging.WARNING))
    logging.captureWarnings(True)
    for ours in ("temper", "activities", "workers", "__main__"):
        logging.getLogger(ours).setLevel(level.upper())
    # These quote requests and what BMCs answer, with boot tokens and whatever else is in them.
    for talkative in ("sushy", "urllib3", "aiohttp.server"):
        logging.getLogger(talkative).setLevel(logging.CRITICAL)


def formatter() -> logging.Formatter:
    return structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[*_SHARED, structlog.stdlib.add_logger_name, _with_temporal_s_context, _without_false_alarm],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,  # plain tracebacks: local variables hold secrets
            structlog.processors.JSONRenderer(),
        ],
    )


def subject_of(work: object) -> dict[str, str]:
    """The fields `object` and `host`, for a Ref or for an activity's argument, as far as it names them."""
    work = getattr(work, "job", None) or work
    ref = work if isinstance(work, Ref) else getattr(work, "ref", None)
    if not isinstance(ref, Ref):
        return {}
    host = ref.name if ref.kind == "Host" else getattr(work, "host", None)
    return {"object": ref.workflow_id} | ({"host": host} if isinstance(host, str) else {})


def _with_temporal_s_context(_: object, __: str, event: EventDict) -> EventDict:
    record = event["_record"]
    if info := getattr(record, "temporal_activity", None) or getattr(record, "temporal_workflow", None):
        event["event"] = event["event"].removesuffix(f" ({info})")
        event["workflow"] = info.get("workflow_id")
        if "activity_type" in info:
            event["activity"] = info["activity_type"]
    if core := getattr(record, "temporal_log", None):
        event["details"] = dict(core.fields)
    return event


def _without_false_alarm(_: object, __: str, event: EventDict) -> EventDict:
    """Temporal's SDK calls it a failure if an activity is cancelled because it timed out, or its workflow is gone."""
    _, error, _ = event.get("exc_info") or (None, None, None)
    if isinstance(error, asyncio.CancelledError) and "activity" in event:
        del event["exc_info"]
        event["event"] = "activity cancelled: it timed out, or its workflow is gone"
    return event
