# Capture adds no conflict between SERIALIZABLE writers.
#
# One writer already depends on the other, so a single conflict the other way,
# through a change log or our catalogs, would fail one of them.

setup
{
    SET client_min_messages = error;
    CREATE TABLE events (id int);
    CREATE TABLE flag AS SELECT 0 AS n;
    DO $$ BEGIN PERFORM streaming.create_query('copied', 'SELECT id FROM events'); END $$;
}
teardown
{
    DO $$ BEGIN PERFORM streaming.drop_query('copied', drop_sink => true); END $$;
    DROP TABLE events, flag;
}

session reader
setup          { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step r_read    { SELECT n FROM flag; }
step r_insert  { INSERT INTO events SELECT generate_series(1, 1500); }
step r_commit  { COMMIT; }

session changer
setup          { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step c_insert  { INSERT INTO events SELECT generate_series(1, 1500); }
step c_update  { UPDATE flag SET n = 1; }
step c_commit  { COMMIT; }

session watcher
step process   { DO $$ BEGIN PERFORM streaming.process_all_available('copied'); END $$; }
step count     { SELECT count(*) FROM copied; }

permutation r_read c_insert c_update r_insert c_commit process r_commit process count
permutation r_read r_insert c_insert c_update r_commit process c_commit process count
