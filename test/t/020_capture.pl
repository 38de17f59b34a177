# Capture under concurrent writers, without the preload, and across a dump.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('capture');
$node->init;
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'streaming'");
$node->start;

my $select = 'SELECT writer, count(*), sum(amount) FROM events GROUP BY writer';

sub sink_equals_select
{
	my ($database, $sink, $name) = @_;

	$node->safe_psql($database, "SELECT streaming.process_all_available('$sink')");
	is( $node->safe_psql($database, "SELECT * FROM $sink ORDER BY writer"),
		$node->safe_psql($database, "$select ORDER BY writer"), $name);
	return;
}

# The history is large enough to be left to the worker.
$node->safe_psql(
	'postgres', qq{
	CREATE EXTENSION streaming;
	CREATE TABLE events (dropped int, writer int, amount bigint, ts timestamptz DEFAULT now());
	ALTER TABLE events DROP COLUMN dropped;
	INSERT INTO events SELECT n % 4, n FROM generate_series(1, 200000) n;
	CREATE SEQUENCE query_numbers;
	CREATE FUNCTION create_totals(name text) RETURNS uuid LANGUAGE sql
		RETURN streaming.create_query(name, '$select',
			ARRAY[streaming.source('events', 'ts', '1 hour', max_rows_per_batch => 50000)]);
	SELECT create_totals('totals');
});

# Writers commit, roll back and create three more queries as they go.
$node->pgbench(
	'--no-vacuum --client=4 --transactions=150 --random-seed=1',
	0,
	[qr{processed: 600/600}],
	[qr{\Apgbench: setting random seed to 1\n\z}],
	'concurrent writers',
	{
		'capture_writers' => q{
			\set rows random_exponential(1, 3000, 8)
			\set fate random(1, 10)
			BEGIN;
			INSERT INTO events SELECT :client_id, n FROM generate_series(1, :rows) n;
			SAVEPOINT a;
			INSERT INTO events SELECT :client_id, -n FROM generate_series(1, :rows / 2) n;
			\if :fate <= 3
				ROLLBACK TO a;
			\endif
			\if :fate = 10
				ROLLBACK;
			\else
				COMMIT;
			\endif
			\if :client_id = 0
				SET client_min_messages = error;
				SELECT create_totals('totals_' || n) FROM nextval('query_numbers') n WHERE n % 40 = 0;
			\endif
		}
	});
sink_equals_select('postgres', $_, "$_ has every row once") for qw(totals totals_40 totals_80 totals_120);
$node->safe_psql('postgres', "SELECT streaming.drop_query('totals_' || n) FROM generate_series(40, 120, 40) n");

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
$node->safe_psql('postgres', 'INSERT INTO events SELECT 5, n FROM generate_series(1, 1500) n');
$node->safe_psql('postgres', 'BEGIN; SAVEPOINT a; INSERT INTO events VALUES (6, 1); ROLLBACK TO a; INSERT INTO events VALUES (7, 1); COMMIT');

# The dump has that backlog, and numbers the columns differently.
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dump", 'postgres' ], 'dump');
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'streaming'");
$node->restart;
sink_equals_select('postgres', 'totals', 'rows are captured without the preload');

$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ 'pg_restore', '--exit-on-error', '--jobs=2', '--dbname=restored', $dump ], 'restore');
$node->safe_psql('restored', "INSERT INTO events VALUES (8, 1); SELECT streaming.start_query('totals')");
sink_equals_select('restored', 'totals', 'backlog and capture survive a restore');

$node->safe_psql('restored', "SELECT streaming.stop_query('totals')");
$node->safe_psql('restored',
	'BEGIN; INSERT INTO events VALUES (9, 1); DROP EXTENSION streaming CASCADE; INSERT INTO events VALUES (9, 2); COMMIT');
is( $node->safe_psql(
		'restored', q{
		SELECT relname FROM pg_class WHERE relname LIKE 'change\_log%'
		UNION ALL SELECT tgname FROM pg_trigger WHERE tgrelid = 'events'::regclass}),
	'',
	'the trigger and the change log go with the extension');

$node->stop;
done_testing();
