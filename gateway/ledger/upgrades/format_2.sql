-- Set by a restore, since the credit may have been spent after the backup. An operator clears it.
ALTER TABLE store_credits ADD COLUMN frozen_at BIGINT;
