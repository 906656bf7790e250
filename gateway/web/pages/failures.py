"""The page for a request that went wrong. After a form, it says whether money may have moved."""

from starlette.requests import Request
from starlette.responses import Response

from gateway.domain.errors import GatewayError, NotFound, Unavailable
from gateway.ledger import CommitInDoubt
from gateway.support import logs
from gateway.web.pages.rendering import notice

_ONLY_THIS_PAGE = "Anything that you have just done still stands. Reload to see how it went."


def failure_page(
    error: Exception, request: Request, *, way_on: str | None = None, moves_money: bool = True
) -> Response:
    """Call it while handling `error`."""
    is_expected = isinstance(error, GatewayError)
    if not is_expected:
        logs.exception("page_failed", method=request.method)
    is_in_doubt = isinstance(error, CommitInDoubt) or not is_expected
    is_post = request.method == "POST"
    # A GET may be the redirect that follows an approval, so it cannot say that nothing was paid.
    effect = "This attempt sent nothing." if is_post else _ONLY_THIS_PAGE
    if is_in_doubt and moves_money and is_post:
        status, title = 503 if is_expected else 500, "Money may have moved"
        text = (
            "The gateway could not confirm what this did. Open the page again in a moment to see "
            "how it stands. Until then, do not refund the customer another way."
        )
    elif isinstance(error, Unavailable):
        status, title, text = 503, "Try again in a moment", f"{error} {effect}"
    elif isinstance(error, NotFound):
        status, title, text = 404, "Not found", str(error)
    elif is_expected:
        status, title, text = 400, "Nothing was done", f"{error} Go back and try again."
    else:
        status, title = 500, "This page could not be shown"
        text = f"{effect} The gateway's log has the cause."
    return notice(status, title, text, way_on=way_on)
