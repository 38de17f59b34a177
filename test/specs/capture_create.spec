# Writers that are open, or older than the query, while it is created.

setup
{
    SET client_min_messages = error;
    CREATE TABLE events (id int, note text);
    CREATE TABLE other (id int);
    INSERT INTO events VALUES (1, 'history');
    CREATE PROCEDURE create_copy(start_from text) LANGUAGE sql AS $$
        SELECT streaming.create_query('copied', 'SELECT id, note FROM events',
                   ARRAY[streaming.source('events', start_from => start_from)], output_mode => 'append');
    $$;
}
teardown
{
    DO $$ BEGIN PERFORM streaming.drop_query(name, true, true) FROM unnest(ARRAY['copied', 'ids']) name; END $$;
    DROP TABLE events, other;
    DROP PROCEDURE create_copy;
}

session writer
step begin         { BEGIN; }
step repeatable    { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM other; }
step serializable  { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM other; }
step insert        { INSERT INTO events VALUES (2, 'writer'); }
step lock_other    { LOCK other; }
step commit        { COMMIT; }

session passer
step pass          { INSERT INTO events VALUES (3, 'passer'); }

session creator
setup              { SET client_min_messages = error; }
step first_query   { DO $$ BEGIN PERFORM streaming.create_query('ids', 'SELECT id FROM events', output_mode => 'append'); END $$; }
step old_snapshot  { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM other; }
step earliest      { CALL create_copy('earliest'); }
step latest        { CALL create_copy('latest'); }
step impatient     { SET LOCAL lock_timeout = '120ms'; }
step done          { COMMIT; }
step process       { DO $$ BEGIN PERFORM streaming.process_all_available('copied'); END $$; }
step show          { SELECT * FROM copied ORDER BY id; }

# create_query waits for an open writer, whose row is then history.
permutation begin insert earliest(*) commit process show
permutation begin insert latest(*) commit pass process show

# The same when the writer's row is captured already, without a column that the new query needs.
permutation first_query begin insert earliest(*) commit insert process show

# A writer waits for an open create_query.
permutation old_snapshot latest insert done process show

# A writer's snapshot is older than the query, or than the columns it adds.
permutation repeatable latest insert commit process show
permutation first_query insert repeatable latest insert commit process show
permutation first_query insert serializable latest insert commit process show

# The creator's snapshot is older than some of the history.
permutation first_query old_snapshot insert earliest done pass process show

# The creator's lock_timeout holds across the tries.
permutation begin insert old_snapshot impatient earliest(*) done commit

# Of a deadlock, the creator is the victim.
permutation begin insert old_snapshot earliest(*) lock_other(*, earliest) commit done
