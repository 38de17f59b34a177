# An error in a batch fails or retries the query, spares the writer, and loses nothing.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');

subtest 'a row that raises an error' => sub {
	my $select = 'SELECT currency, count(*), sum(amount / rate) FROM payments JOIN rates USING (currency) GROUP BY currency';

	$node->sql(
		q{CREATE TABLE payments (currency text, amount int);
		  CREATE TABLE rates (currency text PRIMARY KEY, rate int);
		  INSERT INTO rates VALUES ('good', 2), ('bad', 0)});
	$node->create_query('converted', $select, sources => "ARRAY[streaming.source('payments')]");
	$node->create_query('bystander', 'TABLE payments');
	$node->sql("INSERT INTO payments VALUES ('good', 10)");
	$node->call('process_all_available', 'converted');

	# The good rows reach the state in memory before the bad one is met.
	is( $node->error_of(
			"INSERT INTO payments SELECT CASE i WHEN 5000 THEN 'bad' ELSE 'good' END, i FROM generate_series(1, 5000) i"),
		'', 'the writer commits');
	like($node->error_of("SELECT streaming.$_('converted')"), qr/22012: .*division by zero/, "$_ raises the error")
	  for qw(process_all_available await_termination);
	$node->wait_for_status('converted', 'pid IS NULL');
	is( $node->status('converted', 'state, error_sqlstate, error_message, lag_rows'),
		'failed|22012|division by zero|5000',
		'the query has failed, and keeps the rows');
	like($node->status('converted', 'error_hint'), qr/changing them in the source does not help/, 'a hint says what to do');
	is($node->sql('TABLE converted'), 'good|1|5', 'the sink holds nothing of the batch');

	my ($id, $run_id) = split /\|/, $node->status('converted', 'id, run_id');
	like(
		slurp_file($node->logfile),
		qr/ERROR:  division by zero\n.*CONTEXT: [^\[]*batch 1 of streaming query "converted" \(id $id, run id $run_id\)/,
		'the log names the batch, the query, its id and its run id');

	is($node->error_of("INSERT INTO payments VALUES ('good', 6)"), '', 'writers go on');
	$node->catches_up('bystander', 'TABLE payments', 'so do other queries');

	$node->restart;
	$node->call('process_all_available', 'bystander');
	is($node->status('converted', 'state, run_id'), "failed|$run_id", 'a restart leaves it failed');
	like($node->error_of("SELECT streaming.start_query('converted'); SELECT streaming.await_termination('converted')"),
		qr/22012/, 'it fails again while the cause remains');

	$node->sql("UPDATE rates SET rate = 5 WHERE currency = 'bad'");
	$node->call('start_query', 'converted');
	$node->catches_up('converted', $select, 'once that is mended, nothing is lost or doubled');
	is($node->status('converted', 'state, error_sqlstate, error_message'), 'active||', 'the error is cleared');
};

subtest 'a row that the sink refuses' => sub {
	$node->sql('CREATE TABLE numbers (n int); CREATE TABLE small (n int CONSTRAINT is_small CHECK (n < 10))');
	$node->create_query('small', 'TABLE numbers', sink => "'small'");
	$node->sql('INSERT INTO numbers VALUES (1), (10), (2)');
	like($node->error_of("SELECT streaming.process_all_available('small')"), qr/23514: .*is_small/, 'the query fails');

	$node->sql('ALTER TABLE small DROP CONSTRAINT is_small');
	$node->call('start_query', 'small');
	$node->catches_up('small', 'TABLE numbers', 'without the constraint, each row arrives once');
};

subtest 'an error that a retry can cure' => sub {
	my $select = 'SELECT n % 3 AS key, sum(n) FROM numbers GROUP BY 1';
	my $offset = -s $node->logfile;

	$node->create_query('sums', $select);
	$node->call('process_all_available', 'sums');
	$node->sql(<<~'END');
		CREATE TABLE outage AS SELECT;
		CREATE FUNCTION fail_in_outage() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			IF EXISTS (TABLE public.outage) THEN
				RAISE disk_full USING MESSAGE = 'no room at ' || extract(epoch FROM clock_timestamp());
			END IF;
			RETURN NEW;
		END $$;
		CREATE TRIGGER fail_in_outage BEFORE INSERT OR UPDATE ON sums FOR EACH ROW EXECUTE FUNCTION fail_in_outage();
		INSERT INTO numbers SELECT generate_series(1, 100);
		END
	$node->wait_for_status('sums', "state = 'retrying' AND error_sqlstate = '53100'");
	$node->wait_for_log(qr/(?:ERROR:  no room.*?){5}/s, $offset);

	# Only a lower bound, which a slow machine cannot break: pauses start at 75 ms or more, and double.
	my @tries = slurp_file($node->logfile, $offset) =~ /ERROR:  no room at ([\d.]+)/g;
	cmp_ok($tries[$_] - $tries[ $_ - 1 ], '>=', 0.07 * 2**($_ - 1), "retry $_ backs off") for 1 .. 4;

	$node->sql('DELETE FROM outage');
	$node->wait_for_status('sums', "state = 'active' AND lag_rows = 0");
	$node->same_rows('TABLE sums', $select, 'the query recovers by itself');
	is($node->status('sums', 'error_sqlstate'), '', 'the error is cleared');
};

$node->finish;
done_testing();
