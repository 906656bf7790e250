"""`/metrics`, read with the key of the operator `ops`."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(gateway, url=""):
    text = gateway.call("GET", f"{url}/metrics", agent="ops").text
    return {
        (sample.name.removeprefix("refund_gateway_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
