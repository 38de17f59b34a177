# Subscribed sources when the publisher hides a writer or does not answer, and when the catalogs forget a subscription.
use strict;
use warnings;

use Offload qw(launch_pair connection_to subscribe await_ready await_delivery);
use PostgreSQL::Test::Utils qw(slurp_file run_command);
use Test::More;

my ($primary, $subscriber) = launch_pair();
my $is_held = "status_message LIKE '%a subscription holds the watermark%'";
my %frozen;

END { kill 'CONT', keys %frozen }

sub freeze
{
	my ($pid) = @_;

	kill 'STOP', $pid or die "could not stop process $pid: $!\n";
	$frozen{$pid} = 1;
	return;
}

sub thaw
{
	kill 'CONT', keys %frozen;
	%frozen = ();
	return;
}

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

sub follow_clock
{
	my ($name) = @_;

	return $subscriber->create_query($name, windows_of('beats', '1 ms'),
		sources => "ARRAY[streaming.source('beats', 'ts', '0', idle_timeout => '10 ms')]", output_mode => "'append'");
}

# Writes two rows of one instant.  The second arrives at once; the first is in the open transaction that is returned.
sub begin_pair
{
	my $open = $primary->session;
	my $time = $open->query_safe('BEGIN; INSERT INTO beats VALUES (now()) RETURNING ts');

	$primary->sql("INSERT INTO beats VALUES ('$time')");
	$subscriber->wait_until("count(*) = 1 AND now() > timestamptz '$time' + interval '700 ms' FROM beats WHERE ts = '$time'");
	return $open;
}

sub closes_with_both
{
	my ($label) = @_;
	my $last = "FROM recent WHERE window_start = (SELECT date_trunc('milliseconds', max(ts)) FROM beats)";

	$subscriber->wait_until("true $last");
	return is($subscriber->sql("SELECT count $last"), 2, $label);
}

publish('beats', '(ts timestamptz)');
$primary->sql('CREATE ROLE replicator LOGIN REPLICATION; GRANT SELECT ON beats TO replicator');
$subscriber->sql("CREATE SUBSCRIPTION beats CONNECTION ${\ (connection_to($primary) =~ s/'$/ user=replicator'/r)} PUBLICATION beats");
await_ready($subscriber);
follow_clock('recent');

subtest 'the clock waits for a writer' => sub {
	my $open = begin_pair();

	$subscriber->call('process_all_available', qw(recent recent));
	$open->query_safe('COMMIT');
	$open->quit;
	closes_with_both("whose start the subscription's role may not see");

	$primary->sql('GRANT pg_read_all_stats TO replicator');
	$open = begin_pair();
	$open->query_safe("PREPARE TRANSACTION 'slow'");
	$open->quit;
	$subscriber->call('process_all_available', qw(recent recent));
	$primary->sql("COMMIT PREPARED 'slow'");
	closes_with_both('that is prepared');

	$primary->sql("ALTER SYSTEM SET wal_writer_delay = '10s'; SELECT pg_reload_conf()");
	$open = begin_pair();
	freeze($primary->sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"));
	$open->query_safe('SET LOCAL synchronous_commit = off; COMMIT');
	$subscriber->call('process_all_available', qw(recent recent));
	thaw();
	$open->query_safe('ALTER SYSTEM RESET wal_writer_delay; SELECT pg_reload_conf(); CREATE TABLE flushes ()');
	$open->quit;
	closes_with_both('whose commit is not flushed');
};

subtest 'a publisher that takes no connections' => sub {
	my $writer = $primary->session;
	my $offset = -s $subscriber->logfile;
	my $in_question = "count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'LibPQWalReceiverConnect' OR wait_event = 'LibpqwalreceiverConnect'";

	follow_clock('other');
	$subscriber->call('process_all_available', 'other');
	freeze((split /\n/, slurp_file($primary->data_dir . '/postmaster.pid'))[0]);
	$writer->query_safe('INSERT INTO beats VALUES (now())');
	$subscriber->wait_until($in_question);
	$subscriber->wait_until("count(*) = 1 FROM pg_locks WHERE classid = 'pg_subscription'::regclass AND NOT granted");
	pass('is asked by one query at a time');
	$subscriber->call('stop_query', 'other');
	unlike(slurp_file($subscriber->logfile, $offset), qr/no answer/, 'which can be stopped meanwhile');

	$subscriber->wait_for_log(qr/could not ask the publisher of subscription "beats" for its time: no answer/, $offset);
	thaw();
	$primary->wait_until("count(*) = 0 FROM pg_stat_activity WHERE application_name = 'streaming clock'");
	is($primary->sql("SELECT count(*) FROM pg_stat_replication WHERE application_name <> 'beats'"), 0, 'and keeps no sender for a question that was given up');
	$writer->quit;
	$subscriber->call('drop_query', qw(recent other));
};

subtest 'a restored subscription, which lists no tables' => sub {
	$primary->sql('INSERT INTO beats VALUES (now())');
	await_delivery($primary, 'beats');
	$subscriber->create_query('restored', windows_of('beats', '1 ms'), start => 'false',
		sources => "ARRAY[streaming.source('beats', 'ts', '0', idle_timeout => '10 ms')]", output_mode => "'append'");

	my ($dump) = run_command([ 'pg_dump', $subscriber->connstr('postgres') ]);

	$subscriber->new_database('restored');
	$subscriber->sql($dump);
	$subscriber->call($_, 'restored') for qw(start_query process_all_available);
	$subscriber->wait_for_status('restored', "$is_held OR watermark > (SELECT max(ts) FROM beats)");
	is($subscriber->status('restored', $is_held), 't', 'holds the clock');
	$subscriber->call('drop_query', 'restored');
	$subscriber->database('postgres');
	$subscriber->call('drop_query', 'restored');
};

subtest 'a copy whose subscription is gone' => sub {
	my $select = windows_of('copied', '1 minute');

	publish('copied', '(ts timestamptz)');
	$primary->sql('INSERT INTO copied SELECT to_timestamp(n) FROM generate_series(3000, 1, -1) n');
	subscribe($subscriber, $primary, 'copied', 'enabled = false');
	$subscriber->create_query('paced', $select, sources => "ARRAY[streaming.source('copied', 'ts', '0', max_rows_per_batch => 500)]");
	$subscriber->wait_for_status('paced', "status_message LIKE '%initial copy of copied'");
	$subscriber->call('stop_query', 'paced');
	unlike($subscriber->status('paced', 'status_message'), qr/initial copy/, 'a stopped query waits for nothing');

	$subscriber->sql('ALTER SUBSCRIPTION copied ENABLE');
	await_ready($subscriber);
	$subscriber->sql('DROP SUBSCRIPTION copied');
	$subscriber->call('start_query', 'paced');
	$subscriber->catches_up('paced', $select, 'is still history');
	$subscriber->call('drop_query', 'paced');
};

subtest 'a source that triggers fill' => sub {
	my $select = 'SELECT origin, count(*) FROM arrivals GROUP BY 1';

	$subscriber->sql(<<~'END');
		CREATE TABLE arrivals (origin text);
		CREATE FUNCTION note_arrival() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN INSERT INTO public.arrivals VALUES (TG_TABLE_NAME); RETURN NULL; END';
		END
	$subscriber->create_query('arrived', $select);
	for my $table (qw(east west))
	{
		publish($table, 'AS SELECT 1 AS n');
		$subscriber->sql("CREATE TRIGGER note AFTER INSERT ON $table FOR EACH ROW EXECUTE FUNCTION note_arrival(); ALTER TABLE $table ENABLE ALWAYS TRIGGER note");
		subscribe($subscriber, $primary, $table);
		await_ready($subscriber);
	}
	is($subscriber->error_of("SELECT streaming.process_all_available('arrived')"), '', 'is not copied twice by the copies of two tables');
	$subscriber->same_rows('TABLE arrived', $select, 'and has the rows of both');
};

$_->finish for $subscriber, $primary;
done_testing();
