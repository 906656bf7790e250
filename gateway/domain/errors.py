"""Reasons why a call did nothing. Whenever one is raised, that call moved no money.

GatewayError
    InvalidRequest
        NotFound
        Conflict
        BadSignature
    IdempotencyConflict
    NotAllowed
    Unauthenticated
    TooManyRequests
    Unavailable
        Overloaded
"""


class GatewayError(Exception):
    """Its message is written for the caller, and holds no secret."""


class InvalidRequest(GatewayError):
    def __init__(self, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        self.code = code


class NotFound(InvalidRequest):
    def __init__(self, message: str, *, param: str | None = None) -> None:
        super().__init__(message, param=param, code="resource_missing")


class Conflict(InvalidRequest):
    """What it acts on is not in a state that allows it."""


class BadSignature(InvalidRequest):
    def __init__(self, message: str) -> None:
        super().__init__(message, code="invalid_signature")


class IdempotencyConflict(GatewayError):
    """An idempotency key came back with other parameters."""


class NotAllowed(GatewayError):
    def __init__(self, message: str, *, code: str) -> None:
        super().__init__(message)
        self.code = code


class Unauthenticated(GatewayError):
    """The key is unknown, or is not for this."""


class TooManyRequests(GatewayError):
    """The agent is over its `rate_limit`."""


class Unavailable(GatewayError):
    """The ledger or the processor could not be used. The call may be retried."""


class Overloaded(Unavailable):
    def __init__(self) -> None:
        super().__init__("The gateway is working on as many refunds as it can take.")
