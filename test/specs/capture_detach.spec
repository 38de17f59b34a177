# Rows that a writer routes to a partition while it is being detached belong to the stream.

setup
{
    SET client_min_messages = error;
    CREATE TABLE events (id int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (10);
    DO $$ BEGIN PERFORM streaming.create_query('copied', 'SELECT id FROM events'); END $$;
}
teardown
{
    DO $$ BEGIN PERFORM streaming.drop_query('copied', drop_sink => true); END $$;
    DROP TABLE events, low;
}

session writer
step begin    { BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO events VALUES (1); }
step insert   { INSERT INTO events VALUES (2); }
step commit   { COMMIT; }

session detacher
step detach   { ALTER TABLE events DETACH PARTITION low CONCURRENTLY; }
step apart    { INSERT INTO low VALUES (3); }
step process  { DO $$ BEGIN PERFORM streaming.process_all_available('copied'); END $$; }
step show     { SELECT * FROM copied ORDER BY id; }

permutation begin detach insert commit apart process show
