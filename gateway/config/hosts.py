"""Whether what is sent to an address leaves the machine, and whether it is encrypted."""

import ipaddress
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def stays_on_machine(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


def travels_in_clear(url: str) -> bool:
    return urlsplit(url).scheme != "https" and not stays_on_machine(url)


def is_production(url: str, *test_hosts: str) -> bool | None:
    """`None` for a local address, which may be a fake or a tunnel to either."""
    if stays_on_machine(url):
        return None
    address = urlsplit(url)
    return address.scheme != "https" or address.hostname not in test_hosts
