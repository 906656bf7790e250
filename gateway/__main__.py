"""Where the `refund-gateway` command begins."""

import sys

from gateway.support import signals


def main() -> None:
    # Before the imports, which take long enough for a signal to arrive.
    if sys.argv[1:2] == ["serve"]:
        signals.prepare_to_serve()
    from gateway import cli

    cli.main()


if __name__ == "__main__":
    main()
