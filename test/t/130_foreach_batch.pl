# A command of foreach_batch is given the same batch again after an error, a crash and a failover, and comes through a dump.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

# Nothing but a commit that waits for it brings WAL to the disk, and only the log remembers a failed attempt.
my $primary = StreamingNode->launch(
	'primary',
	allows_streaming => 1,
	conf => "synchronous_commit = off\nwal_writer_delay = 10s\nwal_writer_flush_after = 1GB\nautovacuum = off\nbgwriter_lru_maxpages = 0");
$primary->fault_points or plan skip_all => 'the build has no fault points';
my $db = $primary->connection;
my $added = 0;

sub add_row
{
	my ($connection) = @_;

	$added++;
	return $connection->query("INSERT INTO numbers VALUES ($added)");
}

sub attempts
{
	my ($node, $offset) = @_;

	return slurp_file($node->logfile, $offset) =~ /LOG: +attempt (.*)/g;
}

sub has_all_rows
{
	my ($node, $label) = @_;

	$node->connection->wait_until("count(*) >= $added FROM results");
	return $node->same_rows('SELECT n FROM results', 'TABLE numbers', $label);
}

$db->query(<<'END');
SET synchronous_commit = local;
CREATE TABLE numbers (n int);
CREATE TABLE results (batch_id bigint, n int);
CREATE FUNCTION tell(batch_id bigint, rows int[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	RAISE LOG 'attempt % % %', batch_id, rows, now();
END $$;
SELECT streaming.create_query('q', 'TABLE numbers', options => jsonb_build_object('foreach_batch',
	'SELECT tell($1, array_agg(n ORDER BY n)) FROM batch; INSERT INTO results SELECT $1, n FROM batch'));
END
$db->query('RESET synchronous_commit');

for my $action (qw(40001 exit crash))
{
	my $offset = -s $primary->logfile;

	$primary->arm('after_sink', $action);

	# A crash can come between the commit and its reply.
	$added++;
	$primary->connection->attempt("INSERT INTO numbers VALUES ($added)");
	$primary->wait_for_log(qr/reached fault point after_sink/, $offset);
	$db->wait_until_lost if $action eq 'crash';
	$db->wait_until('true');
	add_row($db);
	has_all_rows($primary, "each row arrives once after $action");

	my ($failed, $retried) = attempts($primary, $offset);
	is($retried, $failed, 'and the retry has the same id, rows and time');
}

my $standby = $primary->clone('standby');

subtest 'the command waits until a synchronous standby has the offsets' => sub {
	my $waits = "wait_event = 'SyncRep' FROM pg_stat_activity JOIN streaming.queries USING (pid)";

	$db->query('ALTER SYSTEM SET synchronous_commit = on');
	$db->query("ALTER SYSTEM SET synchronous_standby_names = 'standby'");
	$primary->restart;
	$db = $primary->connection;
	$db->query('SET synchronous_commit = local');

	my $offset = -s $primary->logfile;

	add_row($db);
	$db->wait_until($waits);
	is(scalar(() = attempts($primary, $offset)), 0, 'it does not run while the standby is away');

	# The entry is committed here, so the next worker finds it.
	for my $signal (qw(terminate cancel))
	{
		my $pid = $primary->status('q', 'pid');

		$db->query("SELECT pg_${signal}_backend($pid)");
		$db->wait_until("$waits WHERE pid <> $pid");
		is(scalar(() = attempts($primary, $offset)), 0, "nor after a request to $signal the wait");
	}

	$primary->arm('after_sink', 'pause');
	$standby->follow($primary);
	$primary->wait_for_log(qr/reached fault point after_sink/, $offset);
	add_row($db);
	$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
	$primary->stop('immediate');
	$standby->promote;
	has_all_rows($standby, 'each row arrives once after a failover');
	is((attempts($standby, 0))[0], (attempts($primary, $offset))[0], 'and the new primary ran the same batch');
};

subtest 'a dump has the command, and the batch that failed' => sub {
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
	my $offset = -s $standby->logfile;

	$standby->arm('after_sink', '22000');
	add_row($standby->connection);
	$standby->wait_for_status('q', "state = 'failed'");
	add_row($standby->connection);
	$standby->command_ok([ 'pg_dump', '--format=custom', '--no-sync', "--file=$dump", 'postgres' ], 'dump');
	$standby->new_database('restored');
	$standby->command_ok([ 'pg_restore', '--exit-on-error', '--dbname=restored', $dump ], 'restore');
	is($standby->status('q', 'state, sink IS NULL'), 'stopped|t', 'the query is stopped, and has no sink');
	$standby->call('start_query', 'q');
	has_all_rows($standby, 'each row arrives once');

	my ($failed, $retried) = attempts($standby, $offset);
	is($retried, $failed, 'the retry is the same batch');
	$standby->sql('DROP EXTENSION streaming CASCADE');
	is($standby->sql("SELECT count(*) FROM pg_class WHERE relnamespace = 'streaming'::regnamespace"), 0, 'it goes with the extension');
};

$standby->finish;
done_testing();
