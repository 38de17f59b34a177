-- An aggregate fails in a stream as it does in a batch, and at the size limit.
CREATE SCHEMA aggregates_errors;
SET search_path = aggregates_errors;
SET client_min_messages = error;
\set VERBOSITY sqlstate

CREATE TABLE events (n int, r float4, d float8, m numeric);
INSERT INTO events VALUES (1, 3e38, 1e200, 9e131071), (2, 3e38, -1e200, 9e131071);

CREATE PROCEDURE run(call text, INOUT code text DEFAULT NULL, INOUT message text DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streaming.create_query('failing', format('SELECT %s AS result FROM events', call), trigger => 'available_now');
    COMMIT;
    BEGIN
        PERFORM streaming.await_termination('failing', '3 minutes');
    EXCEPTION WHEN OTHERS THEN
        SELECT error_sqlstate, error_message INTO code, message FROM streaming.queries WHERE name = 'failing';
    END;
    PERFORM streaming.drop_query('failing', drop_sink => true);
END $$;

SELECT sum(r) FROM events;
CALL run('sum(r)');
SELECT avg(d) FROM events;
CALL run('avg(d)');
SELECT sum(m) FROM events;
CALL run('sum(m)');
SELECT percentile_cont(2) WITHIN GROUP (ORDER BY n) FROM events;
CALL run('percentile_cont(2) WITHIN GROUP (ORDER BY n)');

-- One group's inputs pass 256 MB.
INSERT INTO events (n) SELECT generate_series(3, 2700);
CALL run('string_agg(n::text, repeat(md5(n::text), 3125))');

DROP SCHEMA aggregates_errors CASCADE;
