-- A model of late rows in stream "a", which replays the batches that the query logged.
CREATE VIEW batches AS
SELECT batch_id, start_offset, end_offset, coalesce(o.watermark, '-infinity') AS watermark,
	coalesce(lag(o.watermark) OVER (ORDER BY batch_id), '-infinity') AS late_watermark
FROM streaming.offset_log o JOIN streaming.source_progress USING (batch_id);

-- History is never late, whatever the log says.
CREATE VIEW arrivals AS
WITH logged AS MATERIALIZED (TABLE batches)
SELECT a.*, late_watermark AS evicted_to, CASE WHEN id > history THEN late_watermark ELSE '-infinity' END AS late_watermark
FROM a JOIN logged ON id > start_offset AND id <= end_offset, streams;

-- The model takes its watermarks from the log, so check them against the rows.
CREATE PROCEDURE expect_logged_watermarks() LANGUAGE plpgsql AS $$
DECLARE
	wrong bigint := (SELECT min(batch_id) FROM batches, streams WHERE start_offset >= history AND watermark <>
		(SELECT coalesce(date_trunc('milliseconds', max(ts)) - delay, '-infinity') FROM a WHERE id <= start_offset AND isfinite(ts)));
BEGIN
	IF wrong IS NOT NULL THEN
		RAISE 'the watermark of batch % does not follow from the rows before it', wrong;
	END IF;
END $$;

-- A row joins the open sessions of its key that it touches.  A closed one is forgotten.
CREATE TABLE members AS SELECT id, k, ts AS window_start, ts AS window_end, true AS is_open FROM a WITH NO DATA;
CREATE FUNCTION replay_sessions() RETURNS SETOF members LANGUAGE plpgsql AS $$
DECLARE
	r record;
BEGIN
	DELETE FROM members;
	FOR r IN SELECT * FROM session_input WHERE reach > late_watermark ORDER BY id LOOP
		UPDATE members SET is_open = false WHERE is_open AND window_end <= r.late_watermark;
		INSERT INTO members VALUES (r.id, r.k, r.ts, r.reach, true);
		WITH touched AS (SELECT * FROM members WHERE is_open AND k IS NOT DISTINCT FROM r.k AND window_start <= r.reach AND window_end >= r.ts)
		UPDATE members SET (window_start, window_end) = (SELECT min(window_start), max(window_end) FROM touched)
		WHERE id IN (SELECT id FROM touched);
	END LOOP;
	RETURN QUERY TABLE members;
END $$;

-- The rows that dedup_within_watermark lets through.
CREATE FUNCTION replay_duplicates(delay interval) RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE
	r record;
	expiries jsonb := '{}';
BEGIN
	FOR r IN SELECT * FROM duplicate_input ORDER BY id LOOP
		CONTINUE WHEN (expiries ->> r.key)::timestamptz > r.evicted_to;
		expiries := expiries || jsonb_build_object(r.key, coalesce(r.ts + delay, 'infinity'));
		RETURN NEXT r.id;
	END LOOP;
END $$;
