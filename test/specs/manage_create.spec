# Two sessions create a query of one name: the second waits, and sees the outcome.

setup
{
	CREATE TABLE numbers AS SELECT generate_series(1, 3) AS n;
	CREATE TABLE others AS SELECT 100 AS n;
}

teardown
{
	SELECT streaming.drop_query('total', drop_sink => true);
	DROP TABLE numbers, others;
}

session first
setup					{ SET client_min_messages = warning; BEGIN; }
step create				{ SELECT streaming.create_query('total', 'SELECT sum(n) FROM numbers') IS NOT NULL AS created; }
step commit				{ COMMIT; }
step rollback			{ ROLLBACK; }

session second
setup					{ SET client_min_messages = warning; }
step old_snapshot		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM streaming.queries; }
step create_too			{ SELECT streaming.create_query('total', 'SELECT sum(n) FROM others') IS NOT NULL AS created; }
step create_if_missing	{ SELECT streaming.create_query('total', 'SELECT sum(n) FROM others', if_not_exists => true) IS NOT NULL AS found; }
step end				{ COMMIT; }
step catch_up			{ SELECT streaming.process_all_available('total'); }
step result				{ TABLE total; }

permutation create create_too commit catch_up result
permutation create create_too rollback catch_up result
permutation create create_if_missing commit catch_up result
permutation old_snapshot create commit create_too end catch_up result
