"""The processors' pages have configs that load and calls that pay."""

import re

import pytest
import tomli_w

from gateway.config import load_config
from gateway.registry import PROCESSORS
from tests.helpers.adyen import AdyenSide
from tests.helpers.deployment import AGENT
from tests.helpers.paths import ROOT

PRINTED_ADDRESS = "http://127.0.0.1:8400"


def page(name):
    return (ROOT / "docs" / "reference" / f"{name}.md").read_text(encoding="utf-8")


def block(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.S)[1]


def run_example(kind, deployment, **names):
    code = block(kind, "python")
    assert PRINTED_ADDRESS in code
    names["GATEWAY_KEY"] = deployment.keys[AGENT]
    exec(code.replace(PRINTED_ADDRESS, deployment.url), names)


@pytest.mark.parametrize("kind", PROCESSORS)
def test_each_config_loads(kind, tmp_path):
    agent = {"key_sha256": "0" * 64, "packs": ["safeguards"], "caps": {"daily": "100 USD"}}
    others = tomli_w.dumps({"agents": {"bot": agent}, "approvers": {"finance": {}}})
    (tmp_path / "config.toml").write_text(others + block(kind, "toml"))

    assert load_config(tmp_path / "config.toml").settings.processors[kind].kind == kind


def test_the_table_has_each_processor_and_the_facts_that_it_lacks():
    rows = [line.strip("| ").split(" | ") for line in page("processors").splitlines()]
    heads, facts = (next(r[1:] for r in rows if r[0].startswith(w)) for w in ("Can ", "Know "))

    lacks = [set(re.findall("`(.*?)`", cell)) for cell in facts]

    assert dict(zip(heads, lacks, strict=True)) == {
        f"[{entry.brand}]({kind}.md)": set(entry.unknown_facts)
        for kind, entry in PROCESSORS.items()
    }


def test_paypals_example_pays(paypal, gateway):
    capture = paypal.add_capture(2000)

    run_example("paypal", gateway, capture_id=capture["id"])

    assert paypal.paid(capture) == [2000]


def test_adyens_example_pays(deployment):
    with AdyenSide(deployment, merchant_account="YourShopECOM") as adyen:
        deployment.start()
        payment = adyen.pay(5000)

        run_example("adyen", deployment, psp_reference=payment["id"])

        assert adyen.paid(payment) == [2000]
