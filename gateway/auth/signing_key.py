"""Finds the signing key: where the config says, or else in the data directory."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from gateway.config import Config
from gateway.config.values import Secret
from gateway.support.signing import Signer, new_signing_key
from gateway.support.tomlfile import FileError

FILE_NAME = "signing.key"


def load_signer(config: Config, *, may_create: bool = True) -> Signer:
    """Raises `FileError`."""
    server = config.settings.server
    secret = server.signing_key or Secret(
        _own_key_file(server.data_dir) if may_create else server.data_dir / FILE_NAME
    )
    return config.reveal(
        "server.signing_key", secret, lambda text: Signer.parse(text, server.previous_public_keys)
    )


def _own_key_file(data_dir: Path) -> Path:
    path = data_dir / FILE_NAME
    try:
        if not path.exists():
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Written whole and then linked, so that two processes starting at once agree on one.
            with tempfile.NamedTemporaryFile("w", dir=data_dir) as draft:
                draft.write(new_signing_key() + "\n")
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, path)
    except OSError as error:
        raise FileError(path, f"cannot create the signing key: {error.strerror}") from error
    return path
