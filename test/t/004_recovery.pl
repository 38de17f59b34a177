# A worker's start: unfinished batches run again, and damage is reported.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');

subtest 'an offset entry with no commit entry runs again as it was' => sub {
	my $entry = "SELECT * FROM streaming.offset_log WHERE name = 'stamped' AND batch_id = 1";

	$node->sql('CREATE TABLE events (id int, ts timestamptz)');
	$node->create_query('stamped', 'SELECT id, now() AS seen FROM events',
		sources => "ARRAY[streaming.source('events', event_time => 'ts', delay => '10 seconds')]");
	$node->sql("INSERT INTO events VALUES (1, '2020-01-01 00:01')");
	$node->call('process_all_available', 'stamped');

	my $holder = $node->hold_sink('stamped');
	$node->sql("INSERT INTO events VALUES (2, '2020-01-01 00:02'), (3, '2020-01-01 00:03')");
	$node->wait_until_held('stamped');
	is($node->sql('SELECT (SELECT max(batch_id) FROM streaming.offset_log), max(batch_id) FROM streaming.commit_log'),
		'1|0', 'the offset entry is written ahead');
	my $logged = $node->sql($entry);

	# This commit also flushes the entry, which does not wait for the disk by itself.
	$node->sql("INSERT INTO events VALUES (4, '2020-01-01 00:04')");
	$node->stop('immediate');
	$holder->quit;
	$node->start;
	$node->call('process_all_available', 'stamped');

	is($node->sql($entry), $logged, 'the entry is unchanged');
	is( $node->sql('SELECT batch_id, num_input_rows, watermark FROM streaming.progress WHERE batch_id > 0 ORDER BY 1'),
		"1|2|2020-01-01 00:00:50+00\n2|1|2020-01-01 00:02:50+00",
		'the batch has its rows and watermark, and the newer row waits for the next');
	is( $node->sql(
			q{SELECT id, batch_id, seen < pg_postmaster_start_time()
			  FROM stamped LEFT JOIN streaming.offset_log ON batch_timestamp = seen ORDER BY id}),
		"1|0|t\n2|1|t\n3|1|t\n4|2|f",
		'now() is the logged timestamp');
};

subtest 'a replay judges late rows and evicts as the first try would have' => sub {
	$node->sql('CREATE TABLE ticks (ts timestamptz)');
	$node->create_query('minutes', "SELECT window_start, count(*) FROM ticks, streaming.tumble(ts, '1 minute') GROUP BY 1",
		sources => "ARRAY[streaming.source('ticks', event_time => 'ts', delay => '0')]",
		output_mode => "'update'");
	$node->sql("INSERT INTO ticks VALUES ('2020-01-01 00:00:10'), ('2020-01-01 00:01:10')");
	$node->call('process_all_available', 'minutes');

	my $holder = $node->hold_sink('minutes');
	$node->sql("INSERT INTO ticks VALUES ('2020-01-01 00:00:20'), ('2020-01-01 00:01:20'), ('2020-01-01 00:05:00')");
	$node->wait_until_held('minutes');
	$node->call('stop_query', 'minutes');
	$holder->quit;
	$node->call('start_query', 'minutes');

	$node->catches_up('minutes',
		"SELECT date_trunc('minute', ts), count(*) FROM ticks WHERE ts <> '2020-01-01 00:00:20' GROUP BY 1",
		'only the late row is left out');
	is($node->status('minutes', 'total_input_rows, total_late_rows'), '5|1', 'it is counted once');
};

my $totals = 'SELECT id % 100 AS key, count(*) FROM items GROUP BY 1';
my @damages = (
	[ 'a gap in the offset log', 'batch_offsets', 'batch_id = 1', qr/offset log has no entry for batch 1/ ],
	[ 'a gap in the commit log', 'batch_commits', 'batch_id = 1', qr/commit log has no entry for batch 1/ ],
	[ 'a short offset log', 'batch_offsets', 'batch_id = 3', qr/offset log and commit log do not agree/ ],
	[ 'a short commit log', 'batch_commits', 'batch_id >= 2', qr/offset log and commit log do not agree/ ],
	[ 'an empty offset log', 'batch_offsets', 'true', qr/offset log and commit log do not agree/ ],
	[ 'an empty commit log', 'batch_commits', 'true', qr/offset log and commit log do not agree/ ],
	[ 'a missing last state version', 'state_pieces', 'version = 4', qr/state store .* is damaged/ ],
	[ 'a missing earlier state version', 'state_pieces', 'version = 3', qr/state store .* is damaged/ ],
	[ 'missing state', 'state_pieces', 'true', qr/state store .* is damaged/ ]);

$node->new_database('damage');
$node->sql('CREATE EXTENSION streaming; CREATE TABLE items AS SELECT generate_series(1, 1000) AS id');
$node->create_query('totals', $totals);
$node->call('process_all_available', 'totals');
$node->sql("INSERT INTO items VALUES ($_); SELECT streaming.process_all_available('totals')") for 1 .. 3;
$node->call('stop_query', 'totals');
$node->sql('CREATE TABLE intact AS TABLE totals; INSERT INTO items VALUES (4)');

sub fails_to_start
{
	my ($damage, $message) = @_;

	like($node->error_of_start('totals'),
		qr/XX001: .*$message.*HINT/s, "$damage is an error");
	is($node->status('totals', 'state, error_sqlstate'), 'failed|XX001', 'the query fails');
	return $node->same_rows('TABLE totals', 'TABLE intact', 'the sink is untouched');
}

for my $case (@damages)
{
	my ($damage, $table, $condition, $message) = @$case;

	$node->sql("CREATE TABLE lost AS WITH d AS (DELETE FROM streaming.$table WHERE $condition RETURNING *) TABLE d");
	fails_to_start($damage, $message);
	$node->sql("INSERT INTO streaming.$table TABLE lost; DROP TABLE lost");
}

my $flip_bit = q{
	UPDATE streaming.state_pieces SET data = set_byte(data, length(data) - 1, get_byte(data, length(data) - 1) # 1)
	WHERE version = 4};
$node->sql($flip_bit);
fails_to_start('a changed bit of state', qr/state store .* is damaged/);
$node->sql($flip_bit);

$node->call('start_query', 'totals');
$node->catches_up('totals', $totals, 'with the damage undone, nothing is lost');

$node->finish;
done_testing();
