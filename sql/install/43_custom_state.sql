-- Custom state.  Outside a streaming query these act as in a key's first call, so
-- the same SELECT tries a function on a whole table.

CREATE AGGREGATE streaming.new_rows(anycompatible) (
	SFUNC = pg_catalog.array_append, STYPE = anycompatiblearray, INITCOND = '{}'
);
COMMENT ON AGGREGATE streaming.new_rows(anycompatible) IS 'a key''s new rows, for a function that keeps custom state';

CREATE FUNCTION streaming.state(initial anyelement) RETURNS anyelement
	AS 'MODULE_PATHNAME', 'streaming_state' LANGUAGE c STABLE;
COMMENT ON FUNCTION streaming.state(anyelement) IS 'a key''s custom state, or the argument if it has none';

CREATE FUNCTION streaming.watermark() RETURNS timestamptz
	AS 'MODULE_PATHNAME', 'streaming_watermark' LANGUAGE c STABLE;
COMMENT ON FUNCTION streaming.watermark() IS 'the watermark, for a function that keeps custom state';

CREATE FUNCTION streaming.fired_event_timer() RETURNS timestamptz
	AS 'MODULE_PATHNAME', 'streaming_fired_event_timer' LANGUAGE c STABLE;
COMMENT ON FUNCTION streaming.fired_event_timer() IS 'the event-time timer that this call is for, or NULL';

CREATE FUNCTION streaming.fired_processing_timer() RETURNS timestamptz
	AS 'MODULE_PATHNAME', 'streaming_fired_processing_timer' LANGUAGE c STABLE;
COMMENT ON FUNCTION streaming.fired_processing_timer() IS 'the processing-time timer that this call is for, or NULL';

CREATE FUNCTION streaming.pending_event_timers() RETURNS timestamptz[]
	AS 'MODULE_PATHNAME', 'streaming_pending_event_timers' LANGUAGE c STABLE;
COMMENT ON FUNCTION streaming.pending_event_timers() IS 'a key''s event-time timers that have not fired';

CREATE FUNCTION streaming.pending_processing_timers() RETURNS timestamptz[]
	AS 'MODULE_PATHNAME', 'streaming_pending_processing_timers' LANGUAGE c STABLE;
COMMENT ON FUNCTION streaming.pending_processing_timers() IS 'a key''s processing-time timers that have not fired';
