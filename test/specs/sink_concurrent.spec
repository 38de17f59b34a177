# A batch waits for a user who has locked, changed or deleted rows of its sink,
# and then writes the right ones.  A further column sends a sink's changes
# through the planner.

setup
{
    SET client_min_messages = error;
    CREATE TABLE events (k int);
    INSERT INTO events VALUES (1), (2);
    CREATE TABLE planned (k int PRIMARY KEY, n bigint, note text);
    DO $$ BEGIN
        PERFORM streaming.create_query(name, 'SELECT k, count(*) AS n FROM events GROUP BY k' || tail, output_mode => mode, sink => name)
        FROM (VALUES ('direct', 'update', ''), ('planned', 'update', ''), ('whole', 'complete', ' ORDER BY k LIMIT 9')) q(name, mode, tail);
    END $$;
    CREATE PROCEDURE on_each_sink(command text) LANGUAGE plpgsql AS $$
    DECLARE
        sink text;
    BEGIN
        FOREACH sink IN ARRAY ARRAY['direct', 'planned', 'whole'] LOOP
            EXECUTE format(command, sink);
        END LOOP;
    END $$;
}
setup { CALL on_each_sink('SELECT streaming.process_all_available(%L)'); }
teardown
{
    CALL on_each_sink('SELECT streaming.drop_query(%L, drop_sink => true)');
    DROP PROCEDURE on_each_sink;
    DROP TABLE events;
}

session editor
setup         { BEGIN; }
step lock     { CALL on_each_sink('SELECT FROM %I FOR UPDATE'); }
step update   { CALL on_each_sink('UPDATE %I SET n = 100 WHERE k = 1'); }
step rekey    { CALL on_each_sink('UPDATE %I SET k = 9 WHERE k = 1'); }
step delete   { CALL on_each_sink('DELETE FROM %I WHERE k = 1'); }
step reinsert { CALL on_each_sink('INSERT INTO %I VALUES (1, 100)'); }
step commit   { COMMIT; }
step rollback { ROLLBACK; }

session writer
step insert   { INSERT INTO events VALUES (1), (2), (3); }
step blocked
{
    DO $$ BEGIN
        WHILE (SELECT count(*) FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted) < 3 LOOP
            PERFORM pg_sleep(0.01);
        END LOOP;
    END $$;
}
step process  { CALL on_each_sink('SELECT streaming.process_all_available(%L)'); }
step show
{
    SELECT (SELECT array_agg(k || ':' || n ORDER BY k) FROM direct) AS direct,
           (SELECT array_agg(k || ':' || n ORDER BY k) FROM planned) AS planned,
           (SELECT array_agg(k || ':' || n ORDER BY k) FROM whole) AS whole;
}

permutation lock insert blocked commit process show
permutation update insert blocked commit process show
permutation rekey insert blocked commit process show
permutation delete insert blocked commit process show
permutation delete insert blocked rollback process show
permutation delete reinsert insert blocked commit process show
