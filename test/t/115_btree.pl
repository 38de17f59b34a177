# The btree provider with far more state than memory: merges that span batches and
# restarts, trimming, an old snapshot, and damage.
use strict;
use warnings;

use List::Util qw(max);
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch(
	'btree', conf => q{
		streaming.default_state_provider = btree
		streaming.state_cache_size = 256kB
		autovacuum = off
		synchronous_commit = off});
my $connection = $node->connection;
my $blocks = 'streaming.state_blocks';

sub feed
{
	my ($name, $insert) = @_;

	$connection->query($insert);
	return $connection->query("SELECT streaming.process_all_available('$name')");
}

sub restart
{
	my ($name) = @_;

	$connection->query("SELECT streaming.${_}_query('$name')") for qw(stop start);
	return;
}

# An aggregate over the batches on record, or those from one on.
sub metric
{
	my ($name, $aggregate, $metric, $first) = @_;

	return $connection->query(<<~"END");
		SELECT $aggregate((custom_metrics -> '$metric')::bigint) FROM streaming.state_operator_progress
		WHERE name = '$name' AND batch_id >= @{[ $first // 0 ]}
		END
}

sub drop_leaves_nothing
{
	my ($name) = @_;

	$node->call('drop_query', $name);
	return is($node->sql("SELECT count(*) FROM $blocks"), 0, "$name: dropping it leaves no row");
}

# Each batch has 2,000 new keys, and 200 from all that came before.
my $distinct = 'SELECT DISTINCT ON (id) id FROM ids';

sub new_ids
{
	my ($batch) = @_;

	return "INSERT INTO ids SELECT $batch * 2000 + i FROM generate_series(0, 1999) i
			UNION ALL SELECT i * $batch * 10 + $batch FROM generate_series(0, 199) i";
}

$node->sql('CREATE TABLE ids (id bigint)');
$node->create_query('seen', $distinct);
for my $batch (0 .. 39)
{
	feed('seen', new_ids($batch));
	if ($batch % 13 == 12)
	{
		$node->sql('SET synchronous_commit = on; CREATE TABLE flushed (); DROP TABLE flushed');
		$node->stop('immediate');
		$node->start;
		$connection = $node->connection;
	}
	restart('seen') if $batch % 4 == 0;
}
$node->catches_up('seen', $distinct, 'keys survive merges, restarts and crashes');
cmp_ok(metric('seen', 'sum', 'btreeEntriesMerged'), '>', 80000, 'runs were merged');
cmp_ok(metric('seen', 'max', 'btreeEntriesMerged'), '<', 40000, 'a large merge spreads over batches');
cmp_ok(metric('seen', 'max', 'btreeRunCount'), '<', 20, 'runs stay few');

my $last = $node->status('seen', 'last_batch_id');
my $middle = $node->sql("SELECT batch_id + 1 FROM streaming.state_operator_progress WHERE num_rows_total = 30000 LIMIT 1");

$node->same_rows("SELECT (key ->> 'id')::bigint FROM streaming.read_state('seen', version => $middle)",
	'SELECT generate_series(0, 29999)::bigint', 'a version is readable after its runs were merged away');

restart('seen');
feed('seen', 'INSERT INTO ids VALUES (-1), (7)');
cmp_ok(metric('seen', 'sum', 'btreeRowsRead', $last + 1), '<', 40, 'a start reads few rows');

# The first 8 bytes of the last 48 of an address are its series: 0 for versions, odd for filters.
my $is_version = q{substr(address, length(address) - 47, 8) = '\x8000000000000000'};
my $is_filter = 'get_byte(address, length(address) - 41) % 2 = 1';
my $is_block = "NOT $is_version AND NOT $is_filter";
my $is_second = q{substr(address, length(address) - 7) = '\x8000000000000001'};

$node->call('stop_query', 'seen');
$node->sql("CREATE TABLE intact AS TABLE $blocks; INSERT INTO ids SELECT generate_series(0, 79999, 20)");
for (
	[ 'a missing version', "DELETE FROM $blocks WHERE $is_version", qr/version \d+ of state store .* is missing/ ],
	[ 'a missing block', "DELETE FROM $blocks WHERE $is_block AND $is_second", qr/block is missing/ ],
	[ 'a missing page of a filter', "DELETE FROM $blocks WHERE $is_filter", qr/filter is missing/ ],
	[ 'a changed bit', "UPDATE $blocks SET data = set_bit(data, 900, 1 - get_bit(data, 900)) WHERE $is_block", qr/wrong checksum/ ],
	[ 'a short row', "UPDATE $blocks SET data = 'x'", qr/too short/ ])
{
	my ($label, $damage, $expected) = @$_;

	$node->sql($damage);
	like($node->error_of_start('seen'),
		qr/XX001.*$expected/s, "$label is noticed");
	$node->call('stop_query', 'seen');
	$node->sql("DELETE FROM $blocks; INSERT INTO $blocks TABLE intact");
}
$node->call('start_query', 'seen');
$node->catches_up('seen', $distinct, 'the mended state is used again');
drop_leaves_nothing('seen');

# One hot key, and windows that expire, while a snapshot keeps all that is deleted.
my $windows = q{SELECT window_start, k, count(*) FROM events, streaming.tumble(ts, '2 minutes') GROUP BY 1, 2};

sub new_events
{
	my ($batch) = @_;

	return "INSERT INTO events SELECT timestamptz '2020-01-01' + $batch * interval '1 minute', i FROM generate_series(1, 300) i";
}

$node->sql('CREATE TABLE events (ts timestamptz, k integer)');
$node->create_query(
	'counts', $windows,
	sources => q{ARRAY[streaming.source('events', event_time => 'ts', delay => '10 minutes')]},
	output_mode => "'update'",
	options => q{'{"retain_batches": 4}'});

my $old = $node->session;
my (@runs, @stored);

for my $batch (0 .. 119)
{
	feed('counts', new_events($batch));
	$old->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM $blocks") if $batch == 4;
	push @runs, metric('counts', 'max', 'btreeRunCount');
	push @stored, $connection->query("SELECT sum(length(data)) FROM $blocks");
}
$node->catches_up('counts', $windows, 'windows are right');

cmp_ok(max(@stored[ 80 .. 119 ]), '<', 1.5 * max(@stored[ 20 .. 59 ]), 'the table levels off');
cmp_ok(max(@runs), '<', 20, 'expired runs do not pile up');
is($old->query_safe("SELECT count(*) FROM streaming.read_state('counts')"), 900, 'an old snapshot reads its version, which is trimmed');
$old->quit;
drop_leaves_nothing('counts');

# Half of the rows have one key, whose positions span blocks, runs and the steps of merges.
my $pairs = q{SELECT a.k, a.ts, b.ts AS later FROM lefts a JOIN rights b
			  ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + interval '3 seconds'};

$node->sql('CREATE TABLE lefts (ts timestamptz, k integer); CREATE TABLE rights (LIKE lefts)');
$node->create_query('pairs', $pairs,
	sources => q{ARRAY(SELECT streaming.source(t, event_time => 'ts', delay => '5 hours') FROM unnest('{lefts, rights}'::regclass[]) t)});
for my $batch (0 .. 19)
{
	feed('pairs', <<~"END");
		INSERT INTO lefts SELECT timestamptz '2020-01-01' + i * interval '1 second', i % 2 * i
		FROM generate_series($batch * 1500, $batch * 1500 + 1499) i;
		INSERT INTO rights SELECT timestamptz '2020-01-01' + i * interval '1 second', i % 2 * i
		FROM generate_series($batch * 1500 - 15000, $batch * 1500, 301) i
		END
	restart('pairs') if $batch % 7 == 6;
}
$node->catches_up('pairs', $pairs, 'a join scans ranges of a hot key');
cmp_ok(metric('pairs', 'sum', 'btreeRunsSearched'), '>', 100, 'in the table');
drop_leaves_nothing('pairs');

# Keys and values far longer than a page.
my $long = 'SELECT k, max(v) FROM long_texts GROUP BY k';

$node->sql('CREATE TABLE long_texts (k text, v text)');
$node->create_query('longest', $long, output_mode => "'update'");
feed('longest', "INSERT INTO long_texts SELECT repeat('k', 100000) || i % 7, repeat('$_', 50000 * i) FROM generate_series(1, 8) i")
  for qw(b a d c e);
$node->catches_up('longest', $long, 'long keys and values');
drop_leaves_nothing('longest');

# A busy query trims once for each batch, so a step must keep up with what a batch writes.  Here each entry is a row.
my $wide = 'SELECT k, max(v) FROM wide_texts GROUP BY k';

$node->sql("CREATE TABLE wide_texts (k int, v text); ALTER DATABASE postgres SET streaming.state_cache_size = '256MB'");
$node->create_query('wide', $wide, output_mode => "'update'", options => q{'{"retain_batches": 1}'});
$old = $node->session;
for my $batch (1 .. 5)
{
	feed('wide', "INSERT INTO wide_texts SELECT generate_series(1, 3500), repeat('$batch', 2000)");
	$old->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM $blocks") if $batch == 3;
}
cmp_ok($old->query_safe("SELECT max(count) FROM (SELECT count(*) FROM $blocks WHERE xmax <> 0 GROUP BY xmax::text) steps"),
	'>', 10000, 'large batches are trimmed in large steps');
$old->quit;
$node->catches_up('wide', $wide, 'and what stays is right');

$node->finish;
done_testing();
