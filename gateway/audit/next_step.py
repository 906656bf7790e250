"""How to go from a report to rules that are enforced."""

import json

from gateway.audit.trials import Trial

MANUAL = "docs/guides/backtest.md#turning-the-rules-on"


def next_step(trial: Trial) -> str:
    if trial.pack_setting is None:
        return (
            'To enforce this policy, remove any mode = "observe" from its rules, and run '
            "`refund-gateway check`, then `refund-gateway serve`."
        )
    setting = f"packs = [{json.dumps(trial.pack_setting, ensure_ascii=False)}]"
    if trial.has_caps:
        return (
            f"To turn these rules on, set `{setting}` for the agent in the config, and reload "
            "the gateway (SIGHUP)."
        )
    set_up = (
        f"run `refund-gateway init --pack {trial.pack_setting}`"
        if trial.source == "pack"
        else f"run `refund-gateway init`, set `{setting}` for the agent in config.toml,"
    )
    return (
        f"To turn these rules on, {set_up} and start `refund-gateway serve`. Then give the agent "
        "the gateway's URL and key in place of the processor's."
    )
