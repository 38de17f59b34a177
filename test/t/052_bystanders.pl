# Other sessions' locks and long transactions cost a query no row, and an idle query costs the server no WAL.
use strict;
use warnings;

use Deadlock;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', conf => "autovacuum = off\ndeadlock_timeout = 50ms\nmax_prepared_transactions = 1");
my $db = $node->connection;
my $totals = 'SELECT n % 3 AS key, count(*), sum(n) FROM numbers GROUP BY 1';
my $add_rows = sub { $db->query('INSERT INTO numbers SELECT generate_series(1, 3)') };

sub catches_up_unaided
{
	my ($label) = @_;

	$db->wait_until("state = 'active' AND lag_rows = 0 AND error_sqlstate IS NULL FROM streaming.queries WHERE name = 'totals'");
	return $node->same_rows('TABLE totals', $totals, $label);
}

$db->query('CREATE TABLE numbers (n int)');
$add_rows->();
$node->create_query('totals', $totals);
catches_up_unaided('the query runs');

subtest 'a deadlock with a reader that locks rows of the sink' => sub {
	my $reader = Deadlock::provoke($node, 'totals', [ map { "key = $_" } 0 .. 2 ], $add_rows);

	$node->wait_for_log(qr/ERROR:  deadlock detected.*batch 1 of streaming query "totals"/s);
	is($reader->query('SELECT sum(count) FROM totals'), 3, 'the reader sees nothing of the batch');
	$db->wait_until("error_sqlstate = '40P01' AND state <> 'failed' FROM streaming.queries");
	$reader->query('COMMIT');
	catches_up_unaided('the batch is retried');
};

subtest 'a session that locks the sink, and then the source' => sub {
	my $locker = $node->connection;

	$locker->query('BEGIN; LOCK TABLE totals');
	$add_rows->();
	$node->wait_until_held('totals');
	is($locker->query('LOCK TABLE numbers NOWAIT; SELECT count(*) FROM numbers; COMMIT'), 9, 'finds the source free');
	catches_up_unaided('the batch goes on');
};

subtest 'holes that rollbacks leave among the chunks, while a long transaction is open' => sub {
	my ($bystander, $writer) = map { $node->connection } 1 .. 2;
	my $many_rows = 'INSERT INTO numbers SELECT generate_series(1, 1100)';
	my $holes_after_rollbacks = sub {
		for (1 .. 30)
		{
			$db->query("BEGIN; $many_rows; ROLLBACK");
			$add_rows->();
			$db->query("SELECT streaming.process_all_available('totals')");
		}
		return $db->query('SELECT positions[1] FROM streaming.offset_log ORDER BY batch_id DESC LIMIT 1') =~ tr/,//;
	};
	my %endings = (
		'open' => [ "BEGIN; $many_rows", 'COMMIT' ],
		'prepared' => [ "BEGIN; $many_rows; PREPARE TRANSACTION 'w'", "COMMIT PREPARED 'w'" ],
		'rolled back to a savepoint' =>
		  [ "BEGIN; INSERT INTO numbers VALUES (7); SAVEPOINT s; $many_rows; ROLLBACK TO s", 'COMMIT' ]);

	$bystander->query('BEGIN; SELECT pg_current_xact_id()');
	cmp_ok($holes_after_rollbacks->(), '<', 10, 'do not pile up');
	for my $state (sort keys %endings)
	{
		$writer->query($endings{$state}[0]);
		cmp_ok($holes_after_rollbacks->(), '>=', 30, "any may be that of a writer that is $state");
		$writer->query($endings{$state}[1]);
		$node->catches_up('totals', $totals, 'its rows arrive when it commits');
	}
	cmp_ok($holes_after_rollbacks->(), '<', 10, 'the others are closed when it ends');
	$bystander->query('COMMIT');
};

subtest 'idle queries write no WAL' => sub {

	$node->create_query('timed', 'TABLE numbers', trigger => "'10 milliseconds'");
	$db->query('CREATE TABLE events (ts timestamptz)');
	$node->create_query('windows', "SELECT window_end, count(*) FROM events, streaming.tumble(ts, '1 minute') GROUP BY 1",
		sources => "ARRAY[streaming.source('events', 'ts', '0')]");
	$add_rows->();
	$db->query("INSERT INTO events VALUES ('2020-01-01'); SELECT streaming.advance_watermark('windows', '2020-01-02')");
	$node->call('process_all_available', qw(totals timed windows));
	$db->wait_until('count(*) = 0 FROM streaming.change_log_1');

	# Whoever first reads a page after a change may write WAL for it.
	$db->query('VACUUM');
	my $look = sub { $db->query("SELECT streaming.process_all_available('$_')") for qw(totals timed windows) };
	my $quiet = Connection::poll(
		'a stretch with no WAL',
		sub {
			my $before = $db->query('SELECT pg_current_wal_insert_lsn()');

			# Longer than the slowest poll of an idle worker.
			$look->();
			$db->query('SELECT pg_sleep(1.2)');
			$look->();
			$before eq $db->query('SELECT pg_current_wal_insert_lsn()');
		});
	ok($quiet, 'neither when their triggers fire, nor when they are asked for a batch');
};

$node->finish;
done_testing();
