# A prepared transaction's rows wait for COMMIT PREPARED.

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

session writer
step prepare      { BEGIN; INSERT INTO events VALUES ('prepared'), ('prepared'); PREPARE TRANSACTION 'capture'; }
step insert       { INSERT INTO events VALUES ('plain'); }

session other
step commit       { COMMIT PREPARED 'capture'; }
step rollback     { ROLLBACK PREPARED 'capture'; }

session reader
step process      { DO $$ BEGIN PERFORM streaming.process_all_available('counts'); END $$; }
step show         { SELECT * FROM counts ORDER BY note; }

permutation prepare insert process insert process show commit process show
permutation prepare insert process rollback insert process show
