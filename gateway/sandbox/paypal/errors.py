"""PayPal's error envelope, in the words that its documents fix."""

from gateway.sandbox.messages import Json, Response

_NAMES = {
    400: "INVALID_REQUEST",
    401: "AUTHENTICATION_FAILURE",
    403: "NOT_AUTHORIZED",
    404: "RESOURCE_NOT_FOUND",
    409: "RESOURCE_CONFLICT",
    415: "UNSUPPORTED_MEDIA_TYPE",
    422: "UNPROCESSABLE_ENTITY",
    429: "RATE_LIMIT_REACHED",
    500: "INTERNAL_SERVER_ERROR",
    503: "SERVICE_UNAVAILABLE",
}
_MESSAGES = {
    400: "Request is not well-formed, syntactically incorrect, or violates schema.",
    401: "Authentication failed due to missing authorization header, or invalid authentication "
    "credentials.",
    403: "Authorization failed due to insufficient permissions.",
    404: "The specified resource does not exist.",
    409: "The server has detected a conflict while processing this request.",
    415: "The server does not support the request payload's media type.",
    422: "The requested action could not be performed, semantically incorrect, or failed business "
    "validation.",
    429: "Too many requests. Blocked due to rate limiting.",
    500: "An internal server error occurred.",
    503: "Service Unavailable.",
}


class ApiError(Exception):
    def __init__(self, status: int, issue: str | None = None, field: str = "", **own: str) -> None:
        """`own` replaces the status's usual `name` or `message`."""
        like = status if status in _NAMES else 500 if status >= 500 else 400
        super().__init__(f"PayPal would answer {issue or _NAMES[like]} {field}".strip())
        self.status = status
        self.body: Json = {"name": _NAMES[like], "message": _MESSAGES[like], **own}
        if issue:
            self.body["details"] = [{"issue": issue} | ({"field": field} if field else {})]

    def response(self, debug_id: str) -> Response:
        return Response.from_json(self.status, self.body | {"debug_id": debug_id})


def oauth_error(status: int, error: str, description: str) -> Response:
    return Response.from_json(status, {"error": error, "error_description": description})
