-- An alert's subject is a movement, a return, or a processor's object that was set aside.
CREATE TABLE former_alerts AS SELECT * FROM alerts;
DROP TABLE alerts;
CREATE TABLE alerts (
    kind      TEXT NOT NULL,
    subject   TEXT NOT NULL,
    raised_at BIGINT NOT NULL,
    closed_at BIGINT,
    closed_by TEXT,
    PRIMARY KEY (subject, kind)
);
INSERT INTO alerts SELECT kind, movement_id, raised_at, closed_at, closed_by FROM former_alerts;
DROP TABLE former_alerts;
CREATE INDEX alerts_open ON alerts (raised_at) WHERE closed_at IS NULL;

-- An action may be worth nothing, and SQLite can change a check only by making its table again.
CREATE TABLE former_movements AS SELECT * FROM movements;
DROP TABLE movements;
CREATE TABLE movements (
    id                  TEXT PRIMARY KEY,
    request_id          TEXT REFERENCES requests (id),
    leg                 INTEGER NOT NULL DEFAULT 0,
    kind                TEXT NOT NULL,
    agent_id            TEXT,
    processor_id        TEXT NOT NULL,
    account             TEXT,
    payment_id          TEXT NOT NULL,
    payment_alias       TEXT,
    payer_key           TEXT NOT NULL,
    email_key           TEXT,
    content_digest      TEXT,
    wanted_the_rest     INTEGER NOT NULL DEFAULT 0,
    asked_amount        BIGINT NOT NULL,
    amount              BIGINT NOT NULL CHECK (amount > 0 OR (amount = 0 AND kind = 'action')),
    currency            TEXT NOT NULL,
    created_at          BIGINT NOT NULL,
    state               TEXT NOT NULL,
    processor_call      TEXT,
    sent_at             BIGINT,
    resolved_at         BIGINT,
    failed_at           BIGINT,
    deferred            INTEGER NOT NULL DEFAULT 0,
    attempts            INTEGER NOT NULL DEFAULT 0,
    may_resend          INTEGER NOT NULL DEFAULT 0,
    leased_until        BIGINT,
    check_at            BIGINT,
    processor_refund_id TEXT,
    balance_transaction TEXT,
    failure             TEXT,
    unsent              INTEGER NOT NULL DEFAULT 0,
    processor_reply     TEXT,
    -- The rest are new.
    claim_digest        TEXT,
    -- The order in which identical movements ended unpaid, which no clock has a part in.
    unpaid_order        BIGINT,
    -- What a refund that the processor has accepted is waiting for.
    pending_reason      TEXT,
    -- Of an action: what it does, to which object, and what its value is made of.
    verb                TEXT,
    target              TEXT,
    gives               TEXT,
    is_half_done        INTEGER NOT NULL DEFAULT 0
);
INSERT INTO movements (
    id, request_id, leg, kind, agent_id, processor_id, account, payment_id, payment_alias,
    payer_key, email_key, content_digest, wanted_the_rest, asked_amount, amount, currency,
    created_at, state, processor_call, sent_at, resolved_at, failed_at, deferred, attempts,
    may_resend, leased_until, check_at, processor_refund_id, balance_transaction, failure, unsent,
    processor_reply
) SELECT * FROM former_movements;
DROP TABLE former_movements;
CREATE INDEX movements_by_request ON movements (request_id);
CREATE INDEX movements_by_time ON movements (created_at, agent_id);
CREATE INDEX movements_by_payment ON movements (payment_id);
CREATE INDEX movements_by_alias ON movements (payment_alias);
CREATE INDEX movements_by_payer ON movements (payer_key, COALESCE(sent_at, created_at));
CREATE INDEX movements_by_email ON movements (email_key, processor_id) WHERE email_key IS NOT NULL;
CREATE INDEX movements_held ON movements (agent_id) WHERE state = 'held';
CREATE INDEX movements_to_check ON movements (check_at) WHERE check_at IS NOT NULL;
CREATE UNIQUE INDEX movements_by_processor_refund ON movements (processor_refund_id, processor_id)
    WHERE processor_refund_id IS NOT NULL;
CREATE INDEX movements_unpaid ON movements (state, created_at)
    WHERE state <> 'sending' AND state <> 'succeeded';
CREATE INDEX movements_outside ON movements (created_at) WHERE agent_id || '' IS NULL;
CREATE INDEX movements_sent_later ON movements (sent_at) WHERE sent_at <> created_at;
CREATE INDEX movements_failed ON movements (failed_at) WHERE failed_at IS NOT NULL;
CREATE INDEX movements_by_agent ON movements (agent_id, request_id, processor_id, kind);
-- A refund that is paid at once enters none of these four, which are new.
CREATE INDEX movements_by_content ON movements (payment_id, content_digest, unpaid_order)
    WHERE unpaid_order IS NOT NULL;
CREATE INDEX movements_credit ON movements (sent_at) WHERE kind <> 'refund';
CREATE INDEX movements_by_target ON movements (target) WHERE target IS NOT NULL;
CREATE INDEX movements_acting ON movements ((payer_key || '')) WHERE gives IS NOT NULL;

-- Running totals of live refunds, for the few payers who have many.
CREATE TABLE payer_totals (
    payer_key    TEXT NOT NULL,
    span         BIGINT NOT NULL,
    starts_at    BIGINT NOT NULL,
    processor_id TEXT NOT NULL,
    currency     TEXT NOT NULL,
    amount       BIGINT NOT NULL,
    movements    BIGINT NOT NULL,
    PRIMARY KEY (payer_key, span, starts_at, processor_id, currency)
);

-- Set by a restore, since the credit may have been spent after the backup. An operator clears it.
ALTER TABLE store_credits ADD COLUMN frozen_at BIGINT;

-- What a movement makes good: the id of a return or of a movement that ended unpaid, or the keyed
-- hash of a sku on its payment's order.
CREATE TABLE claims (
    movement_id  TEXT NOT NULL REFERENCES movements (id),
    subject      TEXT NOT NULL,
    -- Of a return that it did not name and that was not opened for it, but for another in its lineage.
    is_inherited INTEGER NOT NULL,
    -- While the movement is live. It keeps a long run of denials out of the way of every check.
    in_force     INTEGER NOT NULL,
    -- Only a claim on a sku has these two. `amount` is null if the order could not be read.
    units        BIGINT,
    amount       BIGINT,
    PRIMARY KEY (movement_id, subject)
);
CREATE INDEX claims_by_subject ON claims (subject, in_force, movement_id);
CREATE INDEX claims_unpriced ON claims (movement_id) WHERE units IS NOT NULL AND amount IS NULL;

-- The keyed hash of the order that each payment was last seen to be for.
CREATE TABLE order_payments (
    payment_id   TEXT NOT NULL,
    processor_id TEXT NOT NULL,
    order_key    TEXT NOT NULL,
    PRIMARY KEY (payment_id, processor_id)
);
CREATE INDEX order_payments_by_order ON order_payments (order_key);
ALTER TABLE decisions ADD COLUMN standing TEXT;

-- When the newest refund that has been read was made, by the processor's clock.
ALTER TABLE feeds ADD COLUMN listed_through BIGINT;
-- Format 1 has only the gateway's time, so allow for that clock being two days ahead.
UPDATE feeds SET listed_through = synced_through - 172800000 WHERE imported_at IS NOT NULL;
-- Format 1 imported no credit notes. A review that is 45 days late is due at once, and reads 90 back.
UPDATE feeds SET reviewed_at = reviewed_at - 3888000000;
-- Where an unfinished sync, and an unfinished review, go on from.
ALTER TABLE feeds ADD COLUMN sync_bookmark TEXT;
ALTER TABLE feeds ADD COLUMN review_bookmark TEXT;

-- What a processor listed and the gateway could not understand, with its payer where that showed.
CREATE TABLE set_aside (
    processor_id TEXT NOT NULL,
    object_id    TEXT NOT NULL,
    account      TEXT,
    kind         TEXT NOT NULL,
    cause        TEXT NOT NULL,
    payer_key    TEXT,
    email_key    TEXT,
    found_at     BIGINT NOT NULL,
    PRIMARY KEY (processor_id, object_id)
);
CREATE INDEX set_aside_by_payer ON set_aside (payer_key);
CREATE INDEX set_aside_by_email ON set_aside (email_key);

-- Whose a request or a return is, for scoped keys. `processor_id` is empty for an email address.
CREATE TABLE owners (
    owner_key    TEXT NOT NULL,
    subject      TEXT NOT NULL,
    processor_id TEXT NOT NULL,
    PRIMARY KEY (owner_key, subject, processor_id)
);
-- Format 1 knows a customer's id and a guest's address, but not whether an address is on record.
INSERT INTO owners
SELECT payer_key, id, CASE WHEN payer_key = email_key OR processor_id = '-' THEN '' ELSE processor_id END
FROM movements AS leg
WHERE id IN (SELECT id FROM requests WHERE parameters NOT LIKE '%"paid_before":[{%')
  AND NOT EXISTS (SELECT 1 FROM movements WHERE request_id = leg.id AND payer_key <> leg.payer_key);
INSERT INTO owners
SELECT payer_key, id, CASE WHEN payer_key = email_key THEN '' ELSE processor_id END FROM returns;

CREATE TABLE scoped_keys (
    id           TEXT PRIMARY KEY,
    -- Null once it has been ended.
    key_hash     TEXT UNIQUE,
    agent_id     TEXT NOT NULL,
    made_by      TEXT NOT NULL,
    owner_key    TEXT NOT NULL,
    customer     TEXT,
    processor_id TEXT,
    email        TEXT,
    reference    TEXT,
    created_at   BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL,
    attempts     BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX scoped_keys_by_owner ON scoped_keys (owner_key);
CREATE INDEX scoped_keys_by_expiry ON scoped_keys (expires_at);
CREATE INDEX journal_out_of_scope ON journal (kind, sequence) WHERE kind = 'out_of_scope';
-- For listing the journal by kind, actor and date.
CREATE INDEX journal_by_kind ON journal (kind, actor, sequence);
CREATE INDEX journal_by_day ON journal ((at / 86400000), sequence);
-- A policy's text, by its digest.
CREATE INDEX journal_policy_texts ON journal (kind, SUBSTR(detail, 12, 64))
    WHERE kind = 'policy_recorded';

-- What each request, outside refund and return is found by. Terms have a space on either side.
CREATE TABLE search_entries (
    number       INTEGER PRIMARY KEY,
    subject      TEXT NOT NULL UNIQUE,
    created_at   BIGINT NOT NULL,
    revision     BIGINT NOT NULL DEFAULT 0,
    -- Null once it is erased, and if it is erased along with a request or a return.
    ages_from    BIGINT,
    kept         TEXT NOT NULL,
    -- Erasure empties the rest.
    names        TEXT NOT NULL,
    terms        TEXT NOT NULL,
    name         TEXT,
    contact      TEXT,
    order_number TEXT
);
CREATE INDEX search_entries_to_erase ON search_entries (ages_from) WHERE ages_from IS NOT NULL;

-- The runs of entries that have signatures, and for each bit of a signature, which entries set it.
CREATE TABLE search_blocks (
    block    BIGINT PRIMARY KEY,
    earliest BIGINT NOT NULL,
    latest   BIGINT NOT NULL
);
CREATE TABLE search_slices (
    block   BIGINT NOT NULL,
    bit     BIGINT NOT NULL,
    entries TEXT NOT NULL,
    PRIMARY KEY (block, bit)
);

-- After single sign-on, the issuer and the subject there.
ALTER TABLE console_tokens ADD COLUMN account TEXT;
-- Browsers that have left for the identity provider, and may each come back once.
CREATE TABLE console_flows (
    state      TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
CREATE INDEX console_flows_by_expiry ON console_flows (expires_at);

-- A digest of the outcome that a notice's reader was last told, so that only a change is sent.
ALTER TABLE notices ADD COLUMN last_word TEXT;
UPDATE notices SET last_word = 'unknown'
WHERE request_id IN (SELECT request_id FROM approvals WHERE decided_at IS NOT NULL);

-- Kept for good, as a button must never count twice.
CREATE TABLE presses (
    button_id   TEXT PRIMARY KEY,
    request_id  TEXT NOT NULL,
    approver    TEXT NOT NULL,
    pressed_at  BIGINT NOT NULL,
    is_answered INTEGER NOT NULL
);
CREATE INDEX presses_unanswered ON presses (pressed_at) WHERE is_answered = 0;

-- The request that overrides its denial, while that is live.
ALTER TABLE requests ADD COLUMN overridden_by TEXT;
