"""Finds the route that an address means, after people have pasted it and software has rewritten it.

Only the start of a path and, for some routes, its end are mended. The rest of a surface's path
is left as it came, since there a doubled or final slash may be an id that is missing.
"""

import re
from urllib.parse import quote, unquote, urlsplit

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.app.runtime import Runtime
from gateway.registry import PROCESSORS
from gateway.web.pages.rendering import HEADERS

_MOUNTS = {kind.mount: kind.api_versions for kind in PROCESSORS.values() if kind.mount}
_ROOT_VERSIONS = [
    version for kind in PROCESSORS.values() if not kind.mount for version in kind.api_versions
]
_OWN_SECTIONS = r"api|mcp|hooks|healthz|readyz|metrics|approve|console|\.well-known"
_SECTIONS = "|".join((*_ROOT_VERSIONS, *_MOUNTS, _OWN_SECTIONS))
_MOUNTED_APIS = "|".join(f"{mount}/{version}" for mount in _MOUNTS for version in _MOUNTS[mount])
# What a sentence may put after a link: a full stop, a bracket, a quote or a space.
_PUNCTUATION = r"[^\w-]*"
_START = rf"(?:/+(?P<section>{_SECTIONS})(?:/(?P<rest>.*)|{_PUNCTUATION}|[&?#].*)|{_PUNCTUATION})"
_FLAGS = re.ASCII | re.DOTALL | re.IGNORECASE
_WITHOUT_PREFIX = re.compile(_START, _FLAGS)
# Routes that could be read as a `public_url` of one word, such as `/api`, and then another route.
_NOT_A_PREFIX = re.compile(
    rf"/(?:(?:api/v1|{_MOUNTED_APIS})/.*|hooks/[^/]+|(?:mcp|console|metrics)/?)"
)
# Their callers follow redirects, and a proxy may be keeping strangers from them by their path.
_SPELT_EXACTLY = ("approve", "console", "metrics")

_API_VERSION = re.compile(r"^/*v1/+")
_TO_LAST_WORD = re.compile(r"[^&?#]*[\w-]", re.ASCII)
_TOKEN = re.compile(r"[\w.-]*[A-Za-z0-9]", re.ASCII)
# With the invisible ones that mail clients add, so that a long link can wrap.
_SPACES = re.compile(r"[\s\u00ad\u200b\u2060\ufeff]+")


class Addresses:
    """Middleware. A proxy may strip `public_url`'s path or pass it on, so both are served."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app, self._runtime = app, runtime
        self._prefix = unquote(urlsplit(runtime.context.config.settings.server.url).path)
        words = [word for word in self._prefix.split("/") if word]
        prefix = "".join(f"/+{re.escape(word)}" for word in words)
        self._with_prefix = re.compile(prefix + _START, _FLAGS) if words else None
        self._is_one_word = len(words) == 1

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, asked = self._app, scope["path"]
        if parts := self._split(asked):
            section = (parts["section"] or "").lower()
            rest = self._mended(section, parts["rest"])
            scope["path"] = f"/{section}" if rest is None else f"/{section}/{rest}"
            if section and self._is_misspelt(section, parts):
                app = self._redirect(scope)
        await app(scope, receive, send)

    def _split(self, path: str) -> re.Match[str] | None:
        if not self._with_prefix or (self._is_one_word and _NOT_A_PREFIX.fullmatch(path)):
            return _WITHOUT_PREFIX.fullmatch(path)
        return self._with_prefix.fullmatch(path) or _WITHOUT_PREFIX.fullmatch(path)

    def _mended(self, section: str, rest: str | None) -> str | None:
        """What follows the section's slash, or `None` for the section alone."""
        if rest is None or section in _ROOT_VERSIONS:
            return rest
        if section in _MOUNTS:
            return rest.lstrip("/")
        match section:
            case "api":
                return _API_VERSION.sub("v1/", rest)
            case "approve":
                return _token_in(rest)
            case "console":
                return self._console_page(rest) or None
            case _:
                return without_ending(rest.lstrip("/")) or None

    def _console_page(self, rest: str) -> str:
        page, _, item = rest.lstrip("/").partition("/")
        page = without_ending(page).lower()
        if page == "sign-in":
            item = _token_in(item)
        elif not (page == "rules" and self._is_rule(item)):  # Its id may end in a full stop.
            item = without_ending(item.lstrip("/"))
        return f"{page}/{item}" if page and item else page

    def _is_rule(self, text: str) -> bool:
        policies = self._runtime.context.config.policies.values()
        return any(rule.id == text for policy in policies for rule in policy.rules)

    def _is_misspelt(self, section: str, parts: re.Match[str]) -> bool:
        """A browser sends its cookie, and a proxy applies its rules, to one spelling alone."""
        if section not in _SPELT_EXACTLY:
            return parts["section"] != section
        is_whole = parts["rest"] is None or section == "metrics"
        start = parts.string if is_whole else parts.string[: parts.end("section")]
        # A proxy that strips the prefix may leave a slash for it, and would do so again.
        befores = ("", "/", self._prefix) if self._prefix else ("",)
        return all(start != f"{before}/{section}" for before in befores)

    def _redirect(self, scope: Scope) -> RedirectResponse:
        address, query = quote(self._prefix + scope["path"]), scope["query_string"]
        if query:
            address += f"?{query.decode('latin-1')}"
        return RedirectResponse(address, 307, HEADERS)


def without_ending(text: str) -> str:
    """Without the punctuation after it, or parameters that were added with no regard for `?`."""
    kept = _TO_LAST_WORD.match(text)
    return kept[0] if kept else ""


def _token_in(text: str) -> str:
    """Both kinds of token end in a letter or a digit. What is found must still match exactly."""
    token = _TOKEN.match(_SPACES.sub("", text).lstrip("/"))
    return token[0] if token else ""
