-- What format 1 has on PostgreSQL beside the tables of ledger.sql.
CREATE TABLE ledger_format (version BIGINT NOT NULL);
INSERT INTO ledger_format VALUES (1);

CREATE TABLE commit_receipts (
    writer       TEXT COLLATE "C" PRIMARY KEY,
    number       BIGINT NOT NULL,
    committed_at TIMESTAMPTZ NOT NULL
);

CREATE FUNCTION chain_hash(previous text, digest text) RETURNS text LANGUAGE sql STABLE
AS 'SELECT encode(sha256(convert_to(previous || digest, ''UTF8'')), ''hex'')';
