-- What health and alerts have added. Release 92f9112 ignores it too.

ALTER TABLE events ADD COLUMN streak INTEGER;      -- successful runs in a row or, below zero, failed ones
ALTER TABLE events ADD COLUMN first_seen INTEGER;  -- `seen_since` from before its timing first changed
ALTER TABLE events ADD COLUMN alerts TEXT;         -- JSON: the standing alert, and who has had it
