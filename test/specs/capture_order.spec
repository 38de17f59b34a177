# Chunks commit out of id order, or never.  An open transaction delays only its
# own rows.  1,500 rows make a chunk at once, and leave some in the buffer.

setup
{
    SET client_min_messages = error;
    CREATE TABLE events (note text);
    DO $$ BEGIN PERFORM streaming.create_query('counts', 'SELECT note, count(*) FROM events GROUP BY note'); END $$;
}
teardown
{
    DO $$ BEGIN PERFORM streaming.drop_query('counts', drop_sink => true); END $$;
    DROP TABLE events;
}

session early
step begin_early  { BEGIN; INSERT INTO events SELECT 'early' FROM generate_series(1, 1500); }
step savepoint    { SAVEPOINT inner_rows; INSERT INTO events SELECT 'inner' FROM generate_series(1, 1500); }
step rollback_to  { ROLLBACK TO inner_rows; }
step release      { RELEASE inner_rows; }
step commit       { COMMIT; }
step rollback     { ROLLBACK; }

session late
step insert_late  { INSERT INTO events VALUES ('late'); }

session reader
step process      { DO $$ BEGIN PERFORM streaming.process_all_available('counts'); END $$; }
step stop         { DO $$ BEGIN PERFORM streaming.stop_query('counts'); END $$; }
step start        { DO $$ BEGIN PERFORM streaming.start_query('counts'); END $$; }
step show         { SELECT * FROM counts ORDER BY note; }

# The hole stays open through several batches and a restart.
permutation begin_early insert_late process show insert_late process stop start insert_late process commit process show

permutation begin_early insert_late process rollback insert_late process show

# The savepoint wrote out the last of the early rows, which must come again.
permutation begin_early savepoint insert_late process rollback_to insert_late process show commit process show

permutation begin_early savepoint insert_late process release commit process show
