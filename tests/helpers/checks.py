"""Short ways to read the gateway's answers."""

from concurrent.futures import ThreadPoolExecutor


def code(response):
    """`paid`, or the error's code."""
    return "paid" if response.status_code == 200 else response.json()["error"].get("code")


def details(response):
    return response.json()["error"]["gateway"]


def message(response):
    return response.json()["error"]["message"]


def at_once(function, items):
    items = list(items)
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))
