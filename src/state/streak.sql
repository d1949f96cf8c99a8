-- Release 92f9112 sets `last_result` and leaves `streak` alone. So that counts only while this is `last_result`.

ALTER TABLE events ADD COLUMN streak_until INTEGER;
