# Sources that a subscription feeds, and publications of all tables.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $conf = <<'END';
max_prepared_transactions = 2
logical_decoding_work_mem = 64kB
wal_retrieve_retry_interval = 50ms
max_sync_workers_per_subscription = 3
END
my $publisher = StreamingNode->launch('publisher', allows_streaming => 'logical', conf => $conf);
my $subscriber = StreamingNode->launch('subscriber', conf => $conf);
my $totals = 'SELECT n % 4 AS key, count(*), sum(n), max(md5(note)) FROM numbers GROUP BY 1';
my $table = 'CREATE TABLE numbers (n int PRIMARY KEY, note text)';

sub rows
{
	my ($first, $last) = @_;

	return "INSERT INTO numbers SELECT n, md5(n::text) FROM generate_series($first, $last) n;";
}

sub subscribe
{
	my ($name, $options) = @_;
	my $connection = $publisher->connstr($publisher->database) =~ s/'/''/gr;

	$subscriber->sql("CREATE SUBSCRIPTION $name CONNECTION '$connection' PUBLICATION $name WITH ($options)");
	return await_copy($name);
}

sub await_copy
{
	my ($name) = @_;

	# A table becomes ready only as the subscription moves on.
	$subscriber->wait_until("bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel");
	$publisher->sql("SELECT pg_logical_emit_message(true, 'test', '')");
	return $publisher->wait_for_catchup($name);
}

subtest 'a source that a subscription feeds' => sub {
	my $streaming = $subscriber->sql("SELECT current_setting('server_version_num')::int >= 160000") eq 't' ? 'parallel' : 'on';

	$publisher->sql("$table; CREATE PUBLICATION fed FOR TABLE numbers;" . rows(1, 2000));
	$subscriber->sql(<<~"END");
		$table PARTITION BY RANGE (n);
		CREATE TABLE low PARTITION OF numbers FOR VALUES FROM (MINVALUE) TO (1000);
		CREATE TABLE high (note text, n int NOT NULL);
		ALTER TABLE numbers ATTACH PARTITION high DEFAULT;
		END
	$subscriber->create_query('totals', $totals);
	$subscriber->create_query('copied', 'TABLE numbers');
	subscribe('fed', "streaming = $streaming, two_phase = on");
	$subscriber->wait_until("bool_and(subtwophasestate = 'e') FROM pg_subscription");
	$subscriber->wait_for_status('totals', 'total_input_rows = 2000');
	$subscriber->same_rows('TABLE totals', $totals, 'the initial copy is captured, and runs a batch');

	$publisher->sql(<<~"END");
		INSERT INTO numbers SELECT 0, string_agg(md5(i::text), '') FROM generate_series(1, 1000) i;
		BEGIN; ${\ rows(2001, 4000)} SAVEPOINT s; ${\ rows(4001, 7000)} ROLLBACK TO s; ${\ rows(4001, 5000)} COMMIT;
		BEGIN; ${\ rows(5001, 8000)} ROLLBACK;
		BEGIN; ${\ rows(5001, 8000)} PREPARE TRANSACTION 'kept';
		BEGIN; ${\ rows(8001, 8010)} PREPARE TRANSACTION 'undone';
		END
	$subscriber->wait_until('count(*) = 2 FROM pg_prepared_xacts');
	$subscriber->catches_up('totals', $totals, 'so are streamed transactions, but not yet prepared ones');

	$publisher->sql("COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'");
	$subscriber->wait_for_status($_, 'total_input_rows = 8001') for qw(totals copied);
	$subscriber->same_rows('TABLE totals', $totals, 'a prepared one counts once it commits');
	$subscriber->same_rows('TABLE copied', 'TABLE numbers', 'each row has come once');
	ok(!$subscriber->log_contains(qr/was not closed|reference leak/), 'no partition is left open');
	$subscriber->sql('DROP SUBSCRIPTION fed');
};

# Both sides have a query number 1 and a change log number 1.
subtest 'a publication of all tables' => sub {
	my $own = 'SELECT count(*), sum(n) FROM numbers';

	for my $node ($publisher, $subscriber)
	{
		$node->new_database('everything');
		$node->sql("CREATE EXTENSION streaming; $table");
	}
	$publisher->sql('CREATE PUBLICATION everything FOR ALL TABLES;' . rows(1, 100));
	my (undef, undef, $warning) = $publisher->psql('everything',
		"SELECT streaming.create_query('totals', '$totals', options => '{\"retain_batches\": 1}')");
	like($warning, qr/WARNING: .* "everything" will need new tables: public\.totals, streaming\.change_log_1$/m, 'create_query warns');
	is($publisher->sql(<<~'END'), '', 'each of our tables has a replica identity');
		SELECT relname FROM pg_class c WHERE relkind = 'r' AND relnamespace IN ('streaming'::regnamespace, 'public'::regnamespace)
		  AND relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND relreplident = 'd')
		END

	$publisher->create_query('other', 'TABLE numbers', sink => "'numbers_again'", start => 'false');
	$subscriber->create_query('own', $own);
	$subscriber->sql(<<~'END');
		CREATE TABLE numbers_again (LIKE numbers);
		CREATE TABLE totals (key int, count bigint, sum bigint, max text);
		ALTER TABLE streaming.query_definitions DISABLE TRIGGER ALL;
		ALTER TABLE streaming.query_definitions ENABLE TRIGGER ALL;
		END
	subscribe('everything', 'copy_data = on');
	$publisher->call('drop_query', 'other');
	$publisher->sql(join '', map { rows($_, $_) . "SELECT streaming.process_all_available('totals');" } 101 .. 140);
	$publisher->wait_until('count(*) < 40 FROM streaming.change_log_1');
	$publisher->wait_for_catchup('everything');
	$subscriber->same_rows('TABLE totals', $totals, 'a sink is replicated');
	is($subscriber->sql('SELECT name FROM streaming.queries'), 'own', 'a query is not');
	$subscriber->restart;
	$subscriber->catches_up('own', $own, "the subscriber's own is undisturbed");

	# Rows of our tables now name views and a type that the subscriber lacks.
	$publisher->sql(<<~'END');
		CREATE TABLE others (n int);
		CREATE TABLE keyless (n int, count bigint);
		CREATE TYPE mood AS ENUM ('sad');
		ALTER TYPE mood RENAME VALUE 'sad' TO 'glad';
		END
	like($publisher->error_of("SELECT streaming.create_query('q', 'SELECT n, count(*) FROM others GROUP BY n', sink => 'keyless')"),
		qr/ERROR:  55000: .* replica identity/, 'a published sink needs an identity');
	$subscriber->sql('ALTER SUBSCRIPTION everything DISABLE');
	$publisher->wait_until('NOT bool_or(active) FROM pg_replication_slots');
	(undef, undef, $warning) = $publisher->psql('everything', "SELECT streaming.create_query('counted', 'SELECT count(*) FROM others')");
	my ($command) = $warning =~ /HINT: .*(CREATE TABLE .*)/;
	$subscriber->sql("$command CREATE TABLE others (n int); CREATE TABLE keyless (n int, count bigint); CREATE TABLE counted (count bigint)");
	$subscriber->sql(join '', map { "ALTER SUBSCRIPTION everything $_;" } 'SET (binary = on)', 'ENABLE', 'REFRESH PUBLICATION');
	await_copy('everything');
	$publisher->sql("INSERT INTO others VALUES (1); SELECT streaming.process_all_available('counted')");
	$publisher->wait_for_catchup('everything');
	is($subscriber->sql('TABLE counted'), 1, "the warning's hint keeps the subscription going");

	$subscriber->call('drop_query', 'own');
	$publisher->sql(rows(141, 150));
	$publisher->call('process_all_available', 'totals');
	$publisher->call('drop_query', qw(totals counted));
	$publisher->wait_for_catchup('everything');
	$subscriber->same_rows('TABLE totals', $totals, 'and so it does when either side drops its queries');
	is($subscriber->sql('SELECT count(*) FROM streaming.change_log_1'), 0, 'the log that it needs stays, empty');
	is($subscriber->sql('SELECT sum(apply_error_count + sync_error_count) FROM pg_stat_subscription_stats'), 0, 'it never failed');
};

$_->finish for $subscriber, $publisher;
done_testing();
