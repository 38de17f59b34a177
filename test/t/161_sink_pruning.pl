# A partition worker prunes the pages of a sink ahead of the query's worker.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', conf => "streaming.debug_partition_workers = on\nautovacuum = off");
my $totals = 'SELECT k, count(*), sum(k) FROM events GROUP BY k';
my $all_keys = 'INSERT INTO events SELECT generate_series(1, 6000)';

$node->new_database('shop');
$node->sql('CREATE EXTENSION streaming; CREATE TABLE events (k int)');
$node->create_query('totals', $totals, options => q{'{"partitions": 2}'});

my $other = $node->connection;

sub touch_all_keys
{
	$node->sql($all_keys);
	return $node->call('process_all_available', 'totals');
}

# Nothing else reads the sink meanwhile, and the query's worker stops at the first row.
subtest 'while the leader waits for a row' => sub {
	plan skip_all => 'pageinspect is not installed' if !$node->sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'pageinspect'});
	my $pruned = q{count(*) > 0 FROM heap_page_items(get_raw_page('totals', 40)) WHERE lp_flags = 2};

	$node->sql('CREATE EXTENSION pageinspect');
	touch_all_keys() for 1 .. 2;
	is($node->sql("SELECT $pruned"), 'f', 'a later page has its old versions');
	$other->query('BEGIN; SET LOCAL enable_seqscan = off; UPDATE totals SET count = -1 WHERE k = 1');
	$node->sql($all_keys);
	$node->wait_until(q{count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'transactionid'});
	$node->wait_until($pruned);
	$other->query('UPDATE totals SET count = -1 WHERE k % 7 = 0; DELETE FROM totals WHERE k % 11 = 0; COMMIT');
	$node->catches_up('totals', $totals, 'rows that were changed after the pruning are set right');
};

touch_all_keys();

my $digest = q{SELECT count(*), md5(string_agg(t::text, '' ORDER BY k)) FROM totals t};
my $before = $other->query("BEGIN ISOLATION LEVEL REPEATABLE READ; $digest");

touch_all_keys() for 1 .. 3;
is($other->query($digest), $before, 'an old snapshot keeps its rows');
$other->query('COMMIT');

for my $command ('VACUUM FULL totals', 'CREATE INDEX ON totals (count)', 'TRUNCATE totals')
{
	$node->sql($command);
	touch_all_keys() for 1 .. 3;
	$node->catches_up('totals', $totals, "after $command");
}

$node->sql('CREATE TABLE parted (k int, count bigint, sum bigint) PARTITION BY HASH (k)');
$node->sql('CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0)');
$node->create_query('parted', $totals, sink => q{'parted'}, options => q{'{"partitions": 2}'});
$node->catches_up('parted', $totals, 'a partitioned sink has no pages of its own');

$node->finish;
done_testing();
