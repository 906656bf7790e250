"""One request from someone who is signed in."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import Response

from gateway.domain.actors import Actor, Role
from gateway.ledger import controls, outbox
from gateway.ledger.queries import attention
from gateway.pipeline import Context
from gateway.web.console import browser
from gateway.web.console.browser import NOTICE_COOKIE
from gateway.web.pages.fields import Form

# Holds that were asked for longer ago than this no longer need attention.
_EXPIRED_SPAN = timedelta(days=30)
# A refund that has been pending for this long may have lost its webhook.
_PENDING_SPAN = timedelta(days=3)
# The navigation counts this far, and then says "99+".
_COUNT_LIMIT = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Visit:
    request: Request
    context: Context
    actor: Actor
    csrf: str
    # The page's path within the console.
    path: str
    # What was posted, so that a form that is refused can be shown as it was filled in.
    form: Form = field(default_factory=dict)
    problem: str | None = None
    status: int = 200

    @property
    def approver(self) -> str | None:
        return self.actor.name if self.actor.role is Role.APPROVER else None

    @property
    def overdue_by(self) -> datetime:
        return self.context.clock() - _PENDING_SPAN

    @property
    def expired_since(self) -> datetime:
        waiting = self.context.config.settings.approvals.expires_after
        return self.context.clock() - waiting - _EXPIRED_SPAN

    @property
    def page_number(self) -> int:
        number = self.query("page")
        return max(1, int(number)) if number.isdecimal() and len(number) <= 4 else 1

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()[:255]

    async def render(self, template: str, /, **values: object) -> Response:
        context, report = self.context, self.context.ledger.report
        server, notice = context.config.settings.server, self.request.cookies.get(NOTICE_COOKIE)
        to_look_at = await report(
            attention.count(self.expired_since, self.overdue_by, _COUNT_LIMIT)
        )
        response = browser.page(
            template,
            self.status,
            home=browser.home(context),
            section=self.path.split("/")[1] if self.path else "",
            actor=self.actor,
            csrf=self.csrf,
            posted=self.form,
            problem=self.problem,
            notice=notice and unquote(notice),
            to_decide=await report(attention.count_awaiting_approval(_COUNT_LIMIT)),
            to_look_at=to_look_at + await report(outbox.count_dead()),
            frozen=await report(controls.frozen()),
            is_test=not any(processor.is_live for processor in context.processors.values()),
            home_currency=server.currency,
            zone=server.timezone,
            now=context.clock(),
            **values,
        )
        if notice:
            browser.clear_cookie(response, context, NOTICE_COOKIE)
        return response

    def done(self, notice: str | None = None, *, go_to: str | None = None) -> Response:
        """Redirect after an action, so that reloading the page does not repeat it."""
        query = self.request.url.query
        here = f"{self.path}?{query}" if query else self.path
        response = browser.redirect(self.context, here if go_to is None else go_to)
        if notice:
            lifetime = timedelta(minutes=1)
            browser.set_cookie(response, self.context, NOTICE_COOKIE, quote(notice[:400]), lifetime)
        return response
