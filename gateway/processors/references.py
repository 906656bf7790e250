"""Where a refund has no metadata, the gateway's id travels in the merchant's reference for it."""

import re

_TAGGED = re.compile(r"(?:.* )?(?P<tag>ref_[0-9a-f]{31})", re.DOTALL)


def tagged(words: str | None, tag: str, most_characters: int) -> str:
    """The caller's own reference is cut short, never the tag."""
    return f"{(words or '')[: most_characters - len(tag) - 1]} {tag}".lstrip()


def tag_in(reference: str | None) -> str | None:
    parts = _TAGGED.fullmatch(reference or "")
    return parts["tag"] if parts else None
