# Where a source that a subscription feeds differs from a local one: its backlog, its clock, and a second copy.
use strict;
use warnings;

use Offload qw(launch_pair connection_to subscribe await_ready await_delivery);
use Test::More;

my ($primary, $subscriber) = launch_pair();

# Creates a table on both servers, and a publication of its name.
sub publish
{
	my ($table, $columns) = @_;

	$_->sql("CREATE TABLE $table $columns") for $primary, $subscriber;
	return $primary->sql("CREATE PUBLICATION $table FOR TABLE $table WITH (publish = 'insert')");
}

sub windows_of
{
	my ($table, $size) = @_;

	return "SELECT window_start, count(*) FROM $table, streaming.tumble(ts, '$size') GROUP BY 1";
}

subtest 'a copy is history' => sub {
	my $select = windows_of('copied', '1 minute');
	my $source = "ARRAY[streaming.source('copied', 'ts', '0', max_rows_per_batch => 1500)]";

	# In order of time but for a straggler now and then, so that the watermark has to move, and to stop.
	publish('copied', '(ts timestamptz)');
	$primary->sql(<<~'END');
		SELECT setseed(0.5);
		INSERT INTO copied SELECT to_timestamp(n - CASE WHEN random() < 0.0003 THEN random() * 9000 ELSE 0 END) FROM generate_series(1, 150000) n;
		END
	subscribe($subscriber, $primary, 'copied', 'enabled = false');
	$subscriber->create_query('paced', $select, sources => $source, output_mode => "'append'", options => q{'{"retain_batches": 200}'});
	$subscriber->create_query('finite', $select, sources => $source =~ s/1500/50000/r, output_mode => "'append'", trigger => "'available_now'");
	$subscriber->call('process_all_available', 'paced');
	pass('a caller does not wait for a copy while no row does');
	$subscriber->sql("SELECT streaming.advance_watermark(name, 'infinity') FROM streaming.queries");

	my (undef, undef, $warning) = $subscriber->psql('postgres',
		"SELECT streaming.create_query('latest', 'TABLE copied', ARRAY[streaming.source('copied', start_from => 'latest')], start => false)");
	like($warning, qr/WARNING: .* yet to copy table "copied"/, 'a query that wants no history is warned');

	$subscriber->sql('ALTER SUBSCRIPTION copied ENABLE');
	$subscriber->catches_up('paced', $select, 'a watermark that was set by hand applies after the copy');
	$subscriber->call('await_termination', 'finite');
	$subscriber->same_rows('TABLE finite', $select, 'available_now waits for it');
	cmp_ok($subscriber->sql("SELECT max(num_rows_total) FROM streaming.state_operator_progress WHERE name = 'paced'"),
		'<', 400, 'of 2,500 windows, few were open at once');
	$subscriber->call('drop_query', qw(paced finite latest));

	# Any writer will do for a backlog.  Its last row is its oldest.
	$subscriber->sql('TRUNCATE copied');
	$subscriber->create_query('large', $select, sources => "ARRAY[streaming.source('copied', 'ts', '0')]");
	$subscriber->sql('INSERT INTO copied SELECT to_timestamp(n % 1002000 / 100) FROM generate_series(1, 1002000) n');
	$subscriber->call('process_all_available', 'large');
	is($subscriber->sql('SELECT sum(count), (SELECT max(num_input_rows) FROM streaming.progress) FROM large'),
		'1002000|1000000', 'a large backlog is cut into batches');
	$subscriber->call('drop_query', 'large');
	$subscriber->sql('DROP SUBSCRIPTION copied');
};

subtest 'idle_timeout' => sub {
	my $select = windows_of('beats', '1 hour');
	my $is_held = "status_message LIKE '%a subscription holds the watermark%'";
	my $hours = 10;

	# The delay is shortened step by step, so that each window falls due when the test is ready for it.
	my $source = sub { "ARRAY[streaming.source('beats', 'ts', '$hours hours', idle_timeout => '10 ms')]" };
	my $row = sub { "INSERT INTO beats VALUES (now() - interval '$hours hours' + interval '30 minutes')" };
	my $fall_due = sub {
		$hours -= 2;
		$subscriber->sql("SELECT streaming.alter_query('hourly', sources => ${\ $source->()})");
	};
	my $closes = sub {
		my ($rows, $label) = @_;

		$subscriber->wait_until("sum(count) >= $rows FROM hourly");
		return $subscriber->same_rows('TABLE hourly', $select, $label);
	};

	publish('beats', '(ts timestamptz)');
	subscribe($subscriber, $primary, 'beats');
	await_ready($subscriber);
	$subscriber->create_query('hourly', $select, sources => $source->(), output_mode => "'append'");

	$primary->sql($row->());
	$subscriber->wait_for_status('hourly', 'total_input_rows = 1');
	$subscriber->sql('ALTER SUBSCRIPTION beats DISABLE');
	$subscriber->wait_until('pid IS NULL FROM pg_stat_subscription');
	$primary->sql('INSERT INTO beats TABLE beats');
	$fall_due->();
	$subscriber->wait_for_status('hourly', $is_held);
	$subscriber->sql('ALTER SUBSCRIPTION beats ENABLE');
	$closes->(2, 'the clock waits for a subscription that is down');

	# The apply worker is connected and has nothing to do, as when the sender is busy with old WAL.
	$primary->sql($row->());
	$subscriber->wait_for_status('hourly', 'total_input_rows = 3');

	my $sender = $primary->sql("SELECT pid FROM pg_stat_replication WHERE application_name = 'beats'");
	kill 'STOP', $sender or die "could not stop the sender: $!\n";
	$primary->sql('INSERT INTO beats SELECT max(ts) FROM beats');
	$fall_due->();
	$subscriber->wait_for_status('hourly', $is_held);
	$subscriber->call('process_all_available', 'hourly');
	kill 'CONT', $sender or die "could not wake the sender: $!\n";
	$closes->(4, 'and for a sender that is behind');

	$primary->sql($row->());
	$subscriber->wait_for_status('hourly', 'total_input_rows = 5');
	$subscriber->sql("ALTER SUBSCRIPTION beats CONNECTION ${\ (connection_to($primary) =~ s/postgres''/absent''/r)}");
	$subscriber->wait_until('coalesce(received_lsn IS NULL, true) FROM pg_stat_subscription');
	$primary->sql('INSERT INTO beats SELECT max(ts) FROM beats');
	$fall_due->();
	$subscriber->wait_for_status('hourly', "$is_held AND state = 'active'");
	$subscriber->sql("ALTER SUBSCRIPTION beats CONNECTION ${\ connection_to($primary)}");
	$closes->(6, 'and for one that cannot connect');

	# Two rows of one instant, of which one is slow to commit.
	$subscriber->create_query('recent', windows_of('beats', '1 ms'), sources => "ARRAY[streaming.source('beats', 'ts', '0', idle_timeout => '10 ms')]", output_mode => "'append'");
	my $open = $primary->session;
	$open->query_safe('BEGIN; INSERT INTO beats VALUES (now())');
	$primary->sql("INSERT INTO beats SELECT xact_start FROM pg_stat_activity WHERE state = 'idle in transaction'");
	$subscriber->wait_for_status('recent', "total_input_rows = 7 AND $is_held");
	$primary->wait_until("now() > max(ts) + interval '700 ms' FROM beats");
	$subscriber->call('process_all_available', 'recent');
	$open->query_safe('COMMIT');
	$open->quit;
	$subscriber->wait_until('sum(count) >= 7 FROM recent');
	$subscriber->same_rows('TABLE recent', windows_of('beats', '1 ms'), "and for the publisher's open writers");

	$subscriber->call('drop_query', qw(hourly recent));
	$subscriber->sql('DROP SUBSCRIPTION beats');
};

subtest 'a second copy' => sub {
	my $select = 'SELECT count(*), sum(n) FROM numbers';
	my @counting = qw(early stopped late);
	my $copy_again = sub {
		$subscriber->sql("ALTER SUBSCRIPTION numbers REFRESH PUBLICATION");
		await_ready($subscriber);
	};

	$_->sql('CREATE TABLE numbers (n int) PARTITION BY RANGE (n); CREATE TABLE low PARTITION OF numbers FOR VALUES FROM (0) TO (100)')
	  for $primary, $subscriber;
	$primary->sql('CREATE PUBLICATION numbers FOR TABLE numbers; INSERT INTO numbers SELECT generate_series(1, 50)');
	$subscriber->create_query('early', $select);
	$subscriber->create_query('stopped', $select, start => 'false');
	$subscriber->sql("SELECT streaming.materialize('maintained', '$select')");
	subscribe($subscriber, $primary, 'numbers');
	await_ready($subscriber);
	$subscriber->create_query('late', $select);

	$_->sql('CREATE TABLE high PARTITION OF numbers DEFAULT') for $primary, $subscriber;
	$primary->sql('INSERT INTO numbers SELECT generate_series(101, 150)');
	$copy_again->();
	$subscriber->catches_up('early', $select, 'a new partition is no second copy');
	$primary->sql("CREATE PUBLICATION more FOR TABLE low WHERE (n < 10) WITH (publish = 'insert')");
	subscribe($subscriber, $primary, 'more');
	await_ready($subscriber);
	$subscriber->catches_up($_, $select, "nor is a further subscription, to $_") for qw(early late);
	$subscriber->sql('DROP SUBSCRIPTION more; DROP SUBSCRIPTION numbers');

	subscribe($subscriber, $primary, 'numbers', 'copy_data = false');
	$primary->sql('INSERT INTO numbers VALUES (51)');
	await_delivery($primary, 'numbers');
	$subscriber->catches_up($_, $select, "$_ goes on with a new subscription that copies nothing") for qw(early late);

	my $before = $subscriber->sql('TABLE early');
	$primary->sql('ALTER PUBLICATION numbers SET TABLE high');
	$copy_again->();
	$subscriber->sql('TRUNCATE low');
	$primary->sql('ALTER PUBLICATION numbers SET TABLE numbers');
	$copy_again->();
	for my $name (@counting)
	{
		$subscriber->wait_for_status($name, "state = 'failed'");
		is($subscriber->status($name, 'error_sqlstate, error_message'), '55000|table "low" was copied again by subscription "numbers"', "$name fails");
	}
	is($subscriber->sql('TABLE early'), $before, 'with its sink as it was');
	$subscriber->catches_up('maintained', $select, 'a maintained query follows');

	$subscriber->sql("SELECT streaming.alter_query('early', reset => true); SELECT streaming.start_query('early')");
	$subscriber->catches_up('early', $select, 'a reset mends the others');

	$subscriber->sql("DROP SUBSCRIPTION numbers; TRUNCATE numbers; SELECT streaming.alter_query('late', reset => true); SELECT streaming.start_query('late')");
	subscribe($subscriber, $primary, 'numbers');
	await_ready($subscriber);
	$subscriber->catches_up('late', $select, 'also if it comes before the copy');
	is($subscriber->status('early', 'state'), 'failed', 'a new subscription can make a second copy too');

	my $receipts = "SELECT string_agg(DISTINCT relation::regclass || ' ' || subscription, ', ') FROM streaming.subscription_receipts WHERE subscription = 'numbers'";
	my ($dump) = PostgreSQL::Test::Utils::run_command([ 'pg_dump', '--no-subscriptions', $subscriber->connstr('postgres') ]);
	$subscriber->sql('CREATE DATABASE restored');
	$subscriber->safe_psql('restored', $dump);
	is($subscriber->safe_psql('restored', $receipts), 'high numbers, low numbers', 'a dump remembers what was copied');

	$subscriber->sql('ALTER TABLE numbers DETACH PARTITION low');
	($dump) = PostgreSQL::Test::Utils::run_command([ 'pg_dump', '--no-subscriptions', '--exclude-table=low', $subscriber->connstr('postgres') ]);
	$subscriber->sql('CREATE DATABASE pruned');
	$subscriber->safe_psql('pruned', $dump);
	is($subscriber->safe_psql('pruned', $receipts), 'high numbers', 'and can leave out a former partition');
	$subscriber->sql('ALTER TABLE numbers ATTACH PARTITION low FOR VALUES FROM (0) TO (100)');

	$subscriber->call('drop_query', @counting, 'maintained');
	is($subscriber->sql('SELECT count(*) FROM streaming.subscription_receipts'), 0, 'dropped queries leave no receipts');
};

subtest 'a sink that is published with no replica identity' => sub {
	my $select = 'SELECT n % 2 AS odd, count(*) FROM numbers GROUP BY 1';

	$subscriber->sql('CREATE TABLE parity (odd int, count bigint)');
	$subscriber->create_query('parity', $select, sink => "'parity'");
	$subscriber->call('process_all_available', 'parity');
	$subscriber->sql('CREATE PUBLICATION parity FOR TABLE parity');
	$primary->sql('INSERT INTO numbers VALUES (52)');
	await_delivery($primary, 'numbers');
	like($subscriber->error_of("SELECT streaming.process_all_available('parity')"), qr/55000: .*replica identity.*HINT: .*REPLICA IDENTITY/s, 'fails the query');
	$subscriber->sql("ALTER TABLE parity REPLICA IDENTITY FULL; SELECT streaming.start_query('parity')");
	$subscriber->catches_up('parity', $select, 'which loses nothing');
};

$_->finish for $subscriber, $primary;
done_testing();
