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


def is_https_to(url: str, *hosts: str) -> bool:
    address = urlsplit(url)
    return address.scheme == "https" and address.hostname in hosts
