# One session drops a table's last query while another creates the next.

setup
{
    SET client_min_messages = error;
    CREATE TABLE events (id int, note text);
    INSERT INTO events VALUES (1, 'history');
    DO $$ BEGIN PERFORM streaming.create_query('ids', 'SELECT id FROM events', start => false); END $$;
}
teardown
{
    DO $$ BEGIN PERFORM streaming.drop_query(name, true, true) FROM unnest(ARRAY['notes', 'ids']) name; END $$;
    DROP TABLE events;
}

session dropper
step drop      { DO $$ BEGIN PERFORM streaming.drop_query('ids', drop_sink => true); END $$; }
step captures  { SELECT count(*) FROM pg_trigger WHERE tgrelid = 'events'::regclass; }

session creator
setup          { SET client_min_messages = error; }
step read      { BEGIN; SELECT count(*) FROM events; }
step create    { DO $$ BEGIN PERFORM streaming.create_query('notes', 'SELECT note FROM events'); END $$; }
step commit    { COMMIT; }
step rollback  { ROLLBACK; }
step insert    { INSERT INTO events VALUES (2, 'new'); }
step process   { DO $$ BEGIN PERFORM streaming.process_all_available('notes'); END $$; }
step show      { SELECT * FROM notes ORDER BY note; }

# Neither is the victim of a deadlock, and the capture stays exactly if the new query does.
permutation read drop create commit captures insert process show
permutation read drop create rollback captures
