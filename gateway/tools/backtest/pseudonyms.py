"""Stand-ins for ids, so that a report can be passed on."""

import hmac

_DIGITS = 8


class Pseudonyms:
    """The same secret gives the same names, so two reports of one account can be compared."""

    def __init__(self, secret: str, *, show_ids: bool) -> None:
        self.show_ids = show_ids
        self._secret = secret.encode()
        self._owners: dict[str, str] = {}

    def __call__(self, kind: str, real_id: str) -> str:
        if self.show_ids:
            return real_id
        digest = real_id.encode(errors="replace")
        # In a long history two ids may share their eight digits. The later one draws again.
        while True:
            digest = hmac.digest(self._secret, digest, "sha256")
            name = f"{kind}-{digest.hex()[:_DIGITS]}"
            if self._owners.setdefault(name, real_id) == real_id:
                return name
