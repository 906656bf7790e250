"""Fills a new SQLite ledger with a year of refunds, in SQL, for speed. A million take 5 GB.

The rows have the size and the mix of real ones, and the journal's chain is sound but unsigned.
"""

import asyncio
import json
import random
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from gateway.domain.decisions import Match, Verdict
from gateway.domain.money import Money
from gateway.domain.payments import Payer, Payment
from gateway.domain.records import ProcessorCall, ProcessorReply, Vote
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.domain.time import system_clock, to_millis
from gateway.ledger import Ledger, formats, open_ledger
from gateway.ledger.db.connection import FILE_NAME
from gateway.policy.facts import FACT_TYPES
from gateway.sandbox import StripeSandbox

HOLDING_RULE, DENYING_RULE = "tpl-refund-amount-approval", "tpl-refund-disputed-deny"
_DAY = 86_400_000
_SYLLABLES = [
    first + second for first in "bdfghklmnprstvz" for second in ("a", "e", "i", "on", "ü")
]

# Of each hundred, one is made outside, two are denied, five are held, one fails, and ten are 9.99.
_SEED = """
CREATE TEMP TABLE seed AS
WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :count),
dated AS (SELECT n, n % 100 AS lot, :now - :year + n * :year / :count AS at FROM numbers)
SELECT n, at,
    printf('%s_%011x%020x', iif(lot = 0, 'out', 'ref'), at, n) AS id,
    CASE WHEN lot = 0 THEN NULL WHEN n % 7 = 0 THEN 'billing-bot' ELSE 'support-bot' END AS agent,
    CASE WHEN lot IN (1, 2) THEN 'deny' WHEN lot BETWEEN 3 AND 7 THEN 'step_up' ELSE 'allow' END
        AS verdict,
    CASE WHEN lot IN (1, 2) THEN 'denied'
         WHEN lot BETWEEN 3 AND 7 AND at > :now - :day THEN 'held'
         WHEN lot = 3 THEN 'rejected' WHEN lot = 4 THEN 'expired' WHEN lot = 8 THEN 'failed'
         ELSE 'succeeded' END AS state,
    CASE WHEN lot >= 90 THEN 999
         ELSE iif(lot BETWEEN 3 AND 7, 10001, 500) + n * 7919 % 9400 END AS amount,
    n * 7919 % (:count * 2 / 3 + 1) AS customer,
    lower(hex(randomblob(12))) AS token
FROM dated
"""
_FILL = (
    """INSERT INTO requests (id, kind, agent_id, created_at, parameters)
       SELECT id, 'refund', agent, at,
           replace(replace(replace(:request, '#', token), '~', agent), '^', 3000000 + n)
       FROM seed WHERE agent NOT NULL""",
    """INSERT INTO idempotency_keys
           (agent_id, idempotency_key, parameters_digest, request_id, answer)
       SELECT agent, printf('%032x', n), hex(randomblob(32)), id, 'replay'
       FROM seed WHERE agent NOT NULL""",
    """INSERT INTO movements (
           id, request_id, kind, agent_id, processor_id, payment_id, payment_alias, payer_key,
           email_key, content_digest, asked_amount, amount, currency, created_at, state,
           processor_call, sent_at, resolved_at, failed_at, attempts, processor_refund_id,
           balance_transaction, processor_reply)
       SELECT id, iif(agent NOT NULL, id, NULL), 'refund', agent, 'stripe', 'ch_' || token,
           'pi_' || token, payer_key('cus_' || customer),
           payer_key('buyer' || customer || '@example.com'), hex(randomblob(32)), amount, amount,
           'USD', at, state, iif(sent_at, replace(:call, '#', token), NULL), sent_at,
           iif(state = 'held', NULL, COALESCE(sent_at, at)), iif(state = 'failed', at + 900, NULL),
           sent_at NOT NULL, iif(sent_at, 're_' || token, NULL),
           iif(sent_at, 'txn_' || token, NULL), iif(sent_at, :reply, NULL)
       FROM (SELECT *, iif(state IN ('succeeded', 'failed'),
                           at + iif(verdict = 'step_up', 3600000, 0), NULL) AS sent_at
             FROM seed)""",
    """INSERT INTO decisions
           (request_id, number, decided_at, verdict, policy_digest, matches, facts, payments)
       SELECT id, 1, at, verdict, hex(zeroblob(32)),
           CASE verdict WHEN 'deny' THEN :denial WHEN 'step_up' THEN :hold ELSE '[]' END,
           :facts, replace(replace(replace(replace(replace(:payments, '#', token), '~', customer),
               '^', 1000000 + n), '*', name_of(customer)), '|', printf('%04d', customer % 10000))
       FROM seed WHERE agent NOT NULL""",
    """INSERT INTO approvals (
           id, request_id, created_at, expires_at, digest, status, votes, asked, escalated_to,
           decided_by, decided_at)
       SELECT 'apr' || substr(id, 4), id, at, at + 3 * :day, hex(randomblob(32)),
           CASE state WHEN 'held' THEN 'pending' WHEN 'succeeded' THEN 'approved' ELSE state END,
           iif(state = 'succeeded', :votes, '[]'), '["finance"]', '[]',
           iif(state IN ('succeeded', 'rejected'), 'finance', NULL),
           iif(state = 'held', NULL, at + 3600000)
       FROM seed WHERE verdict = 'step_up'""",
    """WITH entries AS MATERIALIZED (
           SELECT row_number() OVER (ORDER BY n, step) AS sequence, at,
               CASE WHEN agent IS NULL THEN 'bypassed' WHEN step = 1 THEN 'requested' ELSE state END
                   AS kind,
               iif(agent NOT NULL, id, NULL) AS request_id,
               json_object('agent', agent, 'verdict', verdict, 'policy_digest', hex(zeroblob(32)),
                   'rules', iif(verdict = 'allow', json_array(),
                                json_array(iif(verdict = 'deny', :denying, :holding))),
                   'movements', json_array(json_object(
                       'id', id, 'state', state, 'amount', amount, 'currency', 'USD',
                       'payment', 'ch_' || token, 'processor_refund_id', 're_' || token))) AS detail
           FROM seed JOIN (SELECT 1 AS step UNION ALL SELECT 2) ON agent NOT NULL OR step = 1)
       INSERT INTO journal (sequence, at, kind, actor, request_id, detail, hash)
       SELECT sequence, at, kind, 'gateway', request_id, detail,
           next_hash(at, kind, 'gateway', request_id, detail)
       FROM entries""",
    """INSERT INTO rule_matches (rule_id, request_id)
       SELECT iif(verdict = 'deny', :denying, :holding), id FROM seed WHERE verdict <> 'allow'""",
    """INSERT INTO rule_totals
           (starts_at, agent_id, rule_id, action, enforced, currency, matches, decisive, amount)
       SELECT at - at % :day, agent, iif(verdict = 'deny', :denying, :holding), verdict, 1, 'USD',
           COUNT(*), 0, SUM(amount)
       FROM seed WHERE verdict <> 'allow' GROUP BY 1, 2, 3""",
    """INSERT INTO alerts
       SELECT iif(agent IS NULL, 'refund.bypassed', 'refund.failed_late'), id, at, NULL, NULL
       FROM seed WHERE (agent IS NULL OR state = 'failed') AND at > :now - 30 * :day""",
    """WITH quarters AS MATERIALIZED (
           SELECT agent_id, sent_at - sent_at % 900000 AS at, SUM(amount) AS sent, COUNT(*) AS n
           FROM movements WHERE state = 'succeeded' AND agent_id NOT NULL GROUP BY 1, 2)
       INSERT INTO usage_buckets (scope, span, starts_at, currency, amount, movements)
       SELECT COALESCE(everyone, agent_id), span, at - at % span, 'USD', SUM(sent), SUM(n)
       FROM quarters, (SELECT 900000 AS span UNION ALL SELECT :day),
            (SELECT '*' AS everyone UNION ALL SELECT NULL)
       GROUP BY 1, 2, 3""",
)


def fill(data_dir: Path, count: int) -> None:
    async def create() -> Ledger:
        async with open_ledger(data_dir) as ledger:
            return ledger

    def next_hash(*entry: object) -> str:
        nonlocal head
        head = formats.chain_hash(head, formats.entry_digest(*entry))
        return head

    head = formats.JOURNAL_ORIGIN
    payer_key = asyncio.run(create()).payer_key
    values = _templates() | {"count": count, "now": to_millis(system_clock())}
    values |= {"day": _DAY, "year": 365 * _DAY, "holding": HOLDING_RULE, "denying": DENYING_RULE}
    with closing(sqlite3.connect(data_dir / FILE_NAME, isolation_level=None)) as file:
        file.create_function("payer_key", 1, payer_key, deterministic=True)
        file.create_function("name_of", 1, name_of, deterministic=True)
        file.create_function("next_hash", 5, next_hash)
        for pragma in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -200000"):
            file.execute(f"PRAGMA {pragma}")
        # Building an index once is far quicker than keeping it up to date.
        query = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"
        indexes = file.execute(query).fetchall()
        for name, _ in indexes:
            file.execute(f"DROP INDEX {name}")
        for statement in (_SEED, *_FILL):
            file.execute(statement, values)
        for _, statement in indexes:
            file.execute(statement)
        file.execute("PRAGMA journal_mode = WAL")


def name_of(customer: int) -> str:
    """One in ten is a John, and another a Smith, but nobody is both. One in fifty is a 山田."""
    syllables = random.Random(customer).choices(_SYLLABLES, k=5)
    given, family = "".join(syllables[:2]).title(), "".join(syllables[2:]).title()
    if customer % 50 == 2:
        return "山田 太郎"
    return f"{'John' if customer % 10 == 0 else given} {'Smith' if customer % 10 == 1 else family}"


def _templates() -> dict[str, object]:
    """Stored JSON, in which `#` stands for a payment's token and `~` for an agent or customer.

    `^` is the number of an order or a ticket, `*` a name, and `|` a card's last four.
    """
    now, paid, sandbox = system_clock(), Money(25000, "USD"), StripeSandbox()
    leg = Leg(processor_id="stripe", payment_refs=(PaymentRef(id="ch_#", param="charge"),))
    payment = Payment(
        processor_id="stripe",
        id="ch_#",
        alias="pi_#",
        captured=paid,
        refunded=Money(0, "USD"),
        created_at=now - timedelta(days=400),
        method="card",
        method_label="Visa |",
        description="Order ^ at the example shop",
        metadata={"order_id": "^", "channel": "web", "cart": "#"},
        payer=Payer(customer_id="cus_~", name="*", emails=("buyer~@example.com",)),
    )
    blanks = {float: 0.0, bool: False, list: [], str: "low"}
    body = "charge=ch_#&amount=1000&metadata[gateway_refund]=ref_#"
    refund = sandbox.add_refund(sandbox.add_charge(paid.minor))
    return {
        "request": formats.REQUEST.dump(
            RefundRequest(agent_id="~", interface="stripe", legs=(leg,), metadata={"ticket": "T-^"})
        ),
        "payments": formats.PAYMENTS.dump((payment,)),
        "facts": formats.FACTS.dump(
            {name: blanks.get(kind, {}) for name, kind in FACT_TYPES.items()}
        ),
        "call": formats.CALL.dump(
            ProcessorCall(path="/v1/refunds", body=body, account=None, api_version="")
        ),
        "reply": formats.REPLY.dump(ProcessorReply(status=200, body=json.dumps(refund))),
        "hold": formats.MATCHES.dump(
            (Match(HOLDING_RULE, Verdict.STEP_UP, "It is over 100 USD."),)
        ),
        "denial": formats.MATCHES.dump((Match(DENYING_RULE, Verdict.DENY, "It is disputed."),)),
        "votes": formats.VOTES.dump((Vote(approver="finance", at=now, amount=paid, seen=1),)),
    }
