"""How long a stop may take. The files in `deploy/` allow more than this."""

from dataclasses import dataclass

from gateway.config import Config

# For the transactions on either side of a send.
_SLACK_SECONDS = 5


@dataclass(slots=True)
class StopLimits:
    # The longest that a call to a processor may take.
    _call_seconds: float = 0

    def allow_for(self, config: Config) -> None:
        """They never shrink, as a send may still be under way with an earlier config's timeout."""
        timeouts = (one.timeout.total_seconds() for one in config.settings.processors.values())
        self._call_seconds = max([self._call_seconds, *timeouts])

    def drain_seconds(self) -> float:
        """For requests under way to be answered. After it, none begins a send."""
        return self._call_seconds + _SLACK_SECONDS

    def exit_seconds(self) -> float:
        """For that, then a send that began at its very end, then closing the ledger."""
        return 2 * self.drain_seconds() + _SLACK_SECONDS
