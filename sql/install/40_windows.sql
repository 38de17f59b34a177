-- Windows.  tumble and hop are plain SQL, not strict and without SET, so that
-- PostgreSQL inlines them.

CREATE FUNCTION streaming.tumble_start(timestamptz, interval, interval, text) RETURNS timestamptz
	AS 'MODULE_PATHNAME', 'streaming_tumble_start' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION streaming.tumble_start(timestamptz, interval, interval, text) IS 'internal: the start of the tumbling window that holds a time';
CREATE FUNCTION streaming.hop_starts(timestamptz, interval, interval, interval, text) RETURNS SETOF timestamptz
	AS 'MODULE_PATHNAME', 'streaming_hop_starts' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 5;
COMMENT ON FUNCTION streaming.hop_starts(timestamptz, interval, interval, interval, text) IS 'internal: the starts of the sliding windows that hold a time';
CREATE FUNCTION streaming.end_of_window(timestamptz, interval, interval, interval, text) RETURNS timestamptz
	AS 'MODULE_PATHNAME', 'streaming_window_end' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION streaming.end_of_window(timestamptz, interval, interval, interval, text) IS 'internal: the end of the window with this start';

CREATE FUNCTION streaming.tumble(ts timestamptz, size interval,
								 start_offset interval DEFAULT '0', timezone text DEFAULT NULL)
	RETURNS TABLE (window_start timestamptz, window_end timestamptz)
	LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
	SELECT w.start, streaming.end_of_window(w.start, size, size, start_offset, timezone)
	FROM (SELECT streaming.tumble_start(ts, size, start_offset, timezone)) AS w (start)
	WHERE pg_catalog.isfinite(ts);
END;
COMMENT ON FUNCTION streaming.tumble(timestamptz, interval, interval, text) IS 'the tumbling window that holds a time';

CREATE FUNCTION streaming.hop(ts timestamptz, size interval, slide interval,
							  start_offset interval DEFAULT '0', timezone text DEFAULT NULL)
	RETURNS TABLE (window_start timestamptz, window_end timestamptz)
	LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 5
BEGIN ATOMIC
	SELECT w.start, streaming.end_of_window(w.start, size, slide, start_offset, timezone)
	FROM (SELECT streaming.hop_starts(ts, size, slide, start_offset, timezone)) AS w (start);
END;
COMMENT ON FUNCTION streaming.hop(timestamptz, interval, interval, interval, text) IS 'the sliding windows that hold a time';

CREATE FUNCTION streaming.session(ts timestamptz, gap interval)
	RETURNS TABLE (window_start timestamptz, window_end timestamptz)
	AS 'MODULE_PATHNAME', 'streaming_session' LANGUAGE c STABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION streaming.session(timestamptz, interval) IS 'the session that holds a row, in a streaming query';

CREATE FUNCTION streaming.tumble_start(timestamp, interval, interval, text) RETURNS timestamp
	AS 'MODULE_PATHNAME', 'streaming_wall_tumble_start' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION streaming.tumble_start(timestamp, interval, interval, text) IS 'internal: the start of the tumbling window that holds a time';
CREATE FUNCTION streaming.hop_starts(timestamp, interval, interval, interval, text) RETURNS SETOF timestamp
	AS 'MODULE_PATHNAME', 'streaming_wall_hop_starts' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 5;
COMMENT ON FUNCTION streaming.hop_starts(timestamp, interval, interval, interval, text) IS 'internal: the starts of the sliding windows that hold a time';
CREATE FUNCTION streaming.end_of_window(timestamp, interval, interval, interval, text) RETURNS timestamp
	AS 'MODULE_PATHNAME', 'streaming_wall_window_end' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION streaming.end_of_window(timestamp, interval, interval, interval, text) IS 'internal: the end of the window with this start';

CREATE FUNCTION streaming.tumble(ts timestamp, size interval,
								 start_offset interval DEFAULT '0', timezone text DEFAULT NULL)
	RETURNS TABLE (window_start timestamp, window_end timestamp)
	LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
	SELECT w.start, streaming.end_of_window(w.start, size, size, start_offset, timezone)
	FROM (SELECT streaming.tumble_start(ts, size, start_offset, timezone)) AS w (start)
	WHERE pg_catalog.isfinite(ts);
END;
COMMENT ON FUNCTION streaming.tumble(timestamp, interval, interval, text) IS 'the tumbling window that holds a time';

CREATE FUNCTION streaming.hop(ts timestamp, size interval, slide interval,
							  start_offset interval DEFAULT '0', timezone text DEFAULT NULL)
	RETURNS TABLE (window_start timestamp, window_end timestamp)
	LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 5
BEGIN ATOMIC
	SELECT w.start, streaming.end_of_window(w.start, size, slide, start_offset, timezone)
	FROM (SELECT streaming.hop_starts(ts, size, slide, start_offset, timezone)) AS w (start);
END;
COMMENT ON FUNCTION streaming.hop(timestamp, interval, interval, interval, text) IS 'the sliding windows that hold a time';

CREATE FUNCTION streaming.session(ts timestamp, gap interval)
	RETURNS TABLE (window_start timestamp, window_end timestamp)
	AS 'MODULE_PATHNAME', 'streaming_session' LANGUAGE c STABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION streaming.session(timestamp, interval) IS 'the session that holds a row, in a streaming query';
