# Calls that manage one query take turns, and a stop or a start never holds up a writer.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE numbers AS SELECT generate_series(1, 3) AS n;
	DO $$ BEGIN PERFORM streaming.create_query('total', 'SELECT sum(n) FROM numbers'); END $$;
}
setup { DO $$ BEGIN PERFORM streaming.process_all_available('total'); END $$; }

teardown
{
	DO $$ BEGIN PERFORM streaming.drop_query('total', if_exists => true); END $$;
	DROP TABLE numbers, total;
}

session first
setup				{ BEGIN; }
step stop			{ SELECT streaming.stop_query('total'); }
step start			{ SELECT streaming.start_query('total') IS NOT NULL AS started; }
step drop			{ SELECT streaming.drop_query('total'); }
step commit			{ COMMIT; }
step rollback		{ ROLLBACK; }

session second
step old_snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT true AS has_snapshot; }
step write			{ INSERT INTO numbers VALUES (10); }
step stop_too		{ SELECT streaming.stop_query('total'); }
step stop_briefly	{ SELECT streaming.stop_query('total', '10 ms'); }
step start_too		{ SELECT streaming.start_query('total') IS NOT NULL AS started; }
step drop_too		{ SELECT streaming.drop_query('total'); }
step end			{ COMMIT; }
step catch_up		{ SELECT streaming.process_all_available('total'); }
step result			{ TABLE total; }
step state			{ SELECT state, lag_rows FROM streaming.queries; }
step text			{ SELECT name, query IS NOT NULL AS has_text FROM streaming.queries; }
step await_queue
{
	DO $$
	BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_locks WHERE relation = 'numbers'::regclass AND NOT granted) LOOP
			PERFORM pg_sleep(0.005);
		END LOOP;
	END $$;
}

session reader
step read			{ BEGIN; SELECT count(*) FROM numbers; }
step read_end		{ COMMIT; }

permutation stop write start_too commit catch_up result
permutation stop write stop_too rollback state
permutation stop stop_briefly(*) write rollback catch_up result

# No batch runs before the start commits.
permutation stop_too start write result commit catch_up result
permutation stop_too start write stop_too commit state

permutation drop start_too commit state
permutation drop drop_too commit state
permutation drop start_too rollback write catch_up result
permutation drop write rollback catch_up result
permutation drop write commit result

# Watching a query that is being dropped is no error.
permutation drop text commit
permutation drop text rollback

# A drop that waits for a reader of the source does not make writers queue behind it.
permutation read drop(*) await_queue write(*) result read_end commit state

# A caller acts on the query as it is, not as its snapshot shows it.
permutation old_snapshot stop commit start_too write end catch_up result
permutation stop_too old_snapshot start commit stop_too end state
permutation old_snapshot drop commit start_too end state
