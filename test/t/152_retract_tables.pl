# Retract sources under other sessions' DDL, without the preloaded library, and behind a subscription.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $conf = "wal_retrieve_retry_interval = 50ms\nlogical_decoding_work_mem = 64kB\n";
my $node = StreamingNode->launch('main', conf => $conf);
my $totals = 'SELECT n % 4 AS key, count(*), sum(n), max(note) FROM numbers GROUP BY 1';
my $table = 'CREATE TABLE numbers (n int PRIMARY KEY, note text)';
my $partitioned = <<"END";
$table PARTITION BY RANGE (n);
CREATE TABLE low PARTITION OF numbers FOR VALUES FROM (0) TO (1000);
CREATE TABLE high (note text, n int NOT NULL) WITH (fillfactor = 10);
ALTER TABLE numbers ATTACH PARTITION high FOR VALUES FROM (1000) TO (MAXVALUE);
END

sub rows
{
	my ($first, $last) = @_;

	return "INSERT INTO numbers SELECT n, md5(n::text) FROM generate_series($first, $last) n;";
}

sub maintain
{
	my ($name, @options) = @_;

	return $node->create_query($name, $totals, sources => "ARRAY[streaming.source('numbers', changes => 'retract')]", @options);
}

$node->sql($partitioned . rows(1, 100) . rows(1000, 1100));
maintain('totals');

for my $level ('REPEATABLE READ', 'SERIALIZABLE')
{
	for my $command ('TRUNCATE high', 'ALTER TABLE numbers DETACH PARTITION high; ALTER TABLE numbers ATTACH PARTITION high FOR VALUES FROM (1000) TO (MAXVALUE)')
	{
		my $old = $node->session;

		$old->query_safe("BEGIN ISOLATION LEVEL $level; SELECT 1");
		$node->sql('DELETE FROM high WHERE n < 1050;' . rows(1000, 1020));
		$old->query_safe("$command; COMMIT");
		$old->quit;
		$node->catches_up('totals', $totals, "$level counts rows that its snapshot does not show: " . substr $command, 0, 26);
	}
}

subtest 'a concurrent detach that is interrupted' => sub {
	my $reader = $node->session;

	# Too large for create_query to copy.
	$node->sql(rows(2000, 16_000));
	maintain('later', start => 'false');
	$reader->query_safe('BEGIN; SELECT FROM numbers LIMIT 0');
	like($node->error_of("SET lock_timeout = '10ms'; ALTER TABLE numbers DETACH PARTITION high CONCURRENTLY"), qr/lock timeout/, 'it fails');
	$reader->quit;
	is($node->sql("SELECT inhdetachpending FROM pg_inherits WHERE inhrelid = 'high'::regclass"), 't', 'half way');
	like($node->error_of("SELECT streaming.materialize('other', 'TABLE numbers')"), qr/ERROR:  55000: .*"high" is being detached/s, 'no query is created');

	$node->call($_, 'later') for qw(start_query process_all_available);
	$node->sql('DELETE FROM high WHERE n % 3 = 0');
	$node->sql('ALTER TABLE numbers DETACH PARTITION high FINALIZE');
	$node->catches_up($_, $totals, "the rows leave $_ when it completes") for qw(totals later);
	$node->call('drop_query', 'later');
};

subtest 'without the preloaded library' => sub {
	$node->sql("ALTER SYSTEM SET shared_preload_libraries = 'plpgsql'");
	$node->restart;
	$node->sql('TRUNCATE low');
	$node->sql('ALTER TABLE numbers ATTACH PARTITION high FOR VALUES FROM (1000) TO (MAXVALUE)');
	$node->sql('DELETE FROM numbers WHERE n > 3000;' . rows(1, 10));
	$node->sql('DROP TABLE low');
	$node->sql('ALTER SYSTEM RESET shared_preload_libraries');
	$node->restart;
	$node->catches_up('totals', $totals, 'TRUNCATE, ATTACH and DROP count');
};

subtest 'a source that a subscription feeds' => sub {
	my $publisher = StreamingNode->launch('publisher', allows_streaming => 'logical', conf => $conf);
	my $connection = $publisher->connstr($publisher->database) =~ s/'/''/gr;
	my $streaming = $node->sql("SELECT current_setting('server_version_num')::int >= 160000") eq 't' ? 'parallel' : 'on';

	$publisher->sql("$table; CREATE PUBLICATION fed FOR TABLE numbers;" . rows(1, 2000));
	$node->new_database('subscriber');
	$node->sql("CREATE EXTENSION streaming; $partitioned");
	maintain('totals');
	$node->sql("CREATE SUBSCRIPTION fed CONNECTION '$connection' PUBLICATION fed WITH (streaming = $streaming)");
	$node->wait_until("bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel");

	for my $change (
		[ 'updates and deletes', "UPDATE numbers SET note = 'z' || n WHERE n % 7 = 0; DELETE FROM numbers WHERE n % 5 = 0" ],
		[ 'rows that move between partitions', 'UPDATE numbers SET n = n + 5001 WHERE n < 900' ],
		[ 'TRUNCATE', 'BEGIN; DELETE FROM numbers WHERE n % 2 = 0; TRUNCATE numbers;' . rows(990, 1010) . 'COMMIT' ])
	{
		my $content = 'SELECT count(*), sum(n), max(note) FROM numbers';

		$publisher->sql($change->[1]);
		$node->wait_until("concat_ws('|', count(*), sum(n), max(note)) = '" . $publisher->sql($content) . "' FROM numbers");
		$node->catches_up('totals', $totals, $change->[0]);
	}
	ok(!$node->log_contains(qr/was not closed|reference leak/), 'no partition is left open');
	$node->sql('DROP SUBSCRIPTION fed');
	$publisher->finish;
};

$node->finish;
done_testing();
