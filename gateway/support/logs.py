"""One JSON object per log line. Callers pass ids and codes, never secrets, links or payers."""

import json
import logging
import sys
from datetime import UTC, datetime

from gateway.support import metrics

_logger = logging.getLogger("gateway")
_to_json = json.JSONEncoder(default=str).encode


def info(event: str, **fields: object) -> None:
    _logger.info(event, extra={"fields": fields})


def warning(event: str, **fields: object) -> None:
    metrics.WARNINGS.labels(event).inc()
    _logger.warning(event, extra={"fields": fields})


def exception(event: str, **fields: object) -> None:
    metrics.WARNINGS.labels(event).inc()
    _logger.exception(event, extra={"fields": fields})


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return _to_json(line)


def write_to_stderr(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter())
    # Libraries stay at WARNING: below it they log URLs, and a URL can be an approval link.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    _logger.setLevel(level)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
