# Queries on a subscriber, with their sinks published back, against the batch SELECT on the primary.
use strict;
use warnings;

use FindBin;
use IPC::Run ();
use Offload qw(launch_pair connection_to subscribe await_ready await_delivery kill_server);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my ($primary, $subscriber) = launch_pair();

subtest 'the example in the manual' => sub {
	my %nodes = (primary => $primary, subscriber => $subscriber);
	my $page = slurp_file("$FindBin::RealBin/../../docs/offload.md");

	while ($page =~ /^```sql (\w+)\n(.*?)^```\n(?:\s*```text\n(.*?)^```)?/msg)
	{
		my ($node, $sql, $output) = ($nodes{$1}, $2, $3);

		$sql =~ s{CONNECTION '([^']*)'}{'CONNECTION ' . connection_to($nodes{ $1 =~ s/^host=(\w+).*/$1/r })}ge;
		if (defined $output)
		{
			await_ready($_) for $subscriber, $primary;
			$subscriber->call('process_all_available', 'page_views');
			await_delivery($subscriber, 'results');
		}

		my $printed = $node->sql("\\pset format aligned\n\\pset tuples_only off\n$sql");
		is($printed =~ s/ +$//mgr =~ s/\n*\z/\n/r, $output, 'it prints what it says') if defined $output;
	}
	$primary->sql('DROP SUBSCRIPTION results');
	$subscriber->sql("DROP SUBSCRIPTION inputs; SELECT streaming.drop_query('page_views')");
};

my $tables = <<'END';
CREATE TABLE views (id int, ts timestamptz, page int, PRIMARY KEY (id, ts)) PARTITION BY RANGE (ts);
CREATE TABLE old_views PARTITION OF views FOR VALUES FROM (MINVALUE) TO ('2024-01-01 00:30');
CREATE TABLE new_views PARTITION OF views DEFAULT;
CREATE TABLE orders (id int PRIMARY KEY, ts timestamptz);
CREATE TABLE pages (page int PRIMARY KEY, section text);
CREATE TABLE accounts (id int PRIMARY KEY, branch int, balance numeric, note text);
END

sub timed
{
	my ($table, $batch_rows) = @_;

	return "streaming.source('$table', 'ts', '5 seconds', max_rows_per_batch => $batch_rows)";
}

# "key" is that of the sink's copy on the primary.
my %kinds = (
	windows => {
		select => "SELECT window_start, section, count(*) FROM views JOIN pages USING (page), streaming.tumble(ts, '1 minute') GROUP BY 1, 2",
		arguments => { output_mode => "'append'", sources => "ARRAY[${\ timed('views', 700)}]" } },
	joined => {
		select => "SELECT v.id, o.ts FROM views v LEFT JOIN orders o ON o.id = v.id AND o.ts BETWEEN v.ts AND v.ts + interval '3 s'",
		arguments => {
			output_mode => "'append'",
			sources => "ARRAY[${\ timed('views', 1500)}, ${\ timed('orders', 200)}]",
			options => q{'{"watermark_policy": "max"}'} } },
	sections => {
		select => 'SELECT section, count(*), max(id) FROM views JOIN pages USING (page) GROUP BY 1',
		arguments => { output_mode => "'update'", sources => "ARRAY[streaming.source('views')]" },
		key => 'section' },
	top => {
		select => 'SELECT page, sum(id) FROM views GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3',
		arguments => { output_mode => "'complete'" } },
	branches => {
		select => 'SELECT branch, sum(balance), min(balance), max(md5(note)) FROM accounts GROUP BY 1',
		arguments => { sources => "ARRAY[streaming.source('accounts', changes => 'retract')]" },
		key => 'branch' },
	rich => {
		select => 'SELECT nullif(branch, 0) AS branch FROM accounts WHERE balance > 50',
		arguments => { sources => "ARRAY[streaming.source('accounts', changes => 'retract')]" } });
my %queries;

sub create_queries
{
	my ($when, @kinds) = @_;

	for my $kind (@kinds)
	{
		$subscriber->create_query("${kind}_$when", $kinds{$kind}{select}, %{ $kinds{$kind}{arguments} });
		$queries{"${kind}_$when"} = $kinds{$kind};
	}
	return;
}

sub start_writer
{
	$primary->sql('DELETE FROM stop_writing');
	return IPC::Run::start([ 'psql', '-XqAt', '-d', $primary->connstr('postgres'), '-c', 'CALL write()' ], '<', \undef, '>&', \my $output);
}

# Waits until new rows have gone all the way round.
sub await_flow
{
	my $last = $primary->sql('SELECT max(id) FROM views');

	return $primary->wait_until("max(max) > $last FROM sections_before");
}

# The old rows are stored in no order of time.  The writer's are in order.
$primary->sql(<<"END");
$tables
CREATE FUNCTION time_of(id bigint) RETURNS timestamptz RETURN timestamptz '2024-01-01' + id * interval '1 second';
INSERT INTO pages SELECT n, 'section ' || n % 3 FROM generate_series(0, 9) n;
INSERT INTO views SELECT n, time_of(n), n % 10 FROM generate_series(1, 5000) n ORDER BY md5(n::text);
INSERT INTO orders SELECT n, time_of(n + 2) FROM generate_series(1, 5000, 3) n ORDER BY n DESC;
INSERT INTO accounts SELECT n, n % 5, n, CASE n WHEN 7 THEN (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i) END
FROM generate_series(0, 99) n;
CREATE PUBLICATION offloaded FOR TABLE views, orders, pages, accounts;
CREATE TABLE stop_writing ();
CREATE PROCEDURE write() LANGUAGE plpgsql AS \$\$
DECLARE
    n int := max(id) + 1 FROM views;
BEGIN
    WHILE NOT EXISTS (TABLE stop_writing) LOOP
        INSERT INTO views SELECT i, time_of(i), i % 10 FROM generate_series(n, n + 2) i;
        INSERT INTO orders VALUES (n, time_of(n + 2));
        UPDATE accounts SET balance = n * 7 % 101, branch = n % 5 WHERE id IN (7, n % 100);
        DELETE FROM accounts WHERE id = n * 13 % 100 AND id <> 7;
        INSERT INTO accounts VALUES (n * 17 % 100, n % 4, 60) ON CONFLICT DO NOTHING;
        COMMIT;
        n := n + 3;
        PERFORM pg_sleep(0.05);
    END LOOP;
END \$\$;
END

# The copy of a table fails, and is tried again, for as long as its name is in "closed".
$subscriber->sql(<<"END");
$tables
CREATE TABLE closed AS SELECT unnest('{old_views, orders, pages}'::name[]) AS name;
CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS \$\$
BEGIN
    ASSERT TG_TABLE_NAME NOT IN (TABLE public.closed);
    RETURN NULL;
END \$\$;
SELECT format('CREATE TRIGGER gate BEFORE INSERT ON %1\$s EXECUTE FUNCTION gate(); ALTER TABLE %1\$s ENABLE ALWAYS TRIGGER gate', name)
FROM closed \\gexec
END

sub await_table
{
	my ($table) = @_;

	$subscriber->sql("DELETE FROM closed WHERE name = '$table'");
	return $subscriber->wait_until("srsubstate = 'r' FROM pg_subscription_rel WHERE srrelid = '$table'::regclass");
}

sub awaits_copy
{
	my ($name, $table) = @_;

	$subscriber->wait_for_status($name, "status_message = 'Waiting for a subscription''s initial copy of $table' AND lag_rows > 0");
	return is($subscriber->status($name, 'total_input_rows'), 0, "$name waits for $table");
}

create_queries('before', sort keys %kinds);
$subscriber->create_query('at_once', $kinds{top}{select}, output_mode => "'complete'");
my $writer = start_writer();
subscribe($subscriber, $primary, 'offloaded');
await_table('new_views');
create_queries('during', qw(windows joined sections branches));
awaits_copy('windows_before', 'old_views');
$subscriber->wait_for_status('at_once', 'total_input_rows > 0');
pass('a query with no watermark and no static table does not wait');
like($subscriber->error_of("SELECT streaming.process_all_available('windows_during', '150 ms')"), qr/57014/, 'a caller waits with it');
$subscriber->call('drop_query', 'at_once');

await_table('old_views');
awaits_copy('joined_during', 'orders');
await_table('orders');
awaits_copy('sections_before', 'pages');

# This one finds the copy in its backlog only when all is over.
$subscriber->call('stop_query', 'windows_during');
await_table('pages');
$subscriber->call('start_query', 'windows_during');
create_queries('after', qw(windows joined rich));

for my $name (sort keys %queries)
{
	my $key = $queries{$name}{key};

	$primary->sql("CREATE TABLE $name AS $queries{$name}{select} WITH NO DATA;" . ($key ? "ALTER TABLE $name ADD PRIMARY KEY ($key)" : ''));
}
$subscriber->sql('CREATE PUBLICATION returned FOR TABLE ' . join ', ', sort keys %queries);
subscribe($primary, $subscriber, 'returned');
await_ready($primary);

await_flow();
kill_server($subscriber);
await_flow();

# The server takes that for a crash, and starts all its processes again.
my $apply_worker = $subscriber->sql('SELECT pid FROM pg_stat_subscription WHERE relid IS NULL');
kill 'KILL', $apply_worker or die "could not kill the apply worker: $!\n";
$subscriber->wait_until("pid <> $apply_worker FROM pg_stat_subscription WHERE relid IS NULL");
await_flow();

$primary->sql('TRUNCATE accounts');
kill_server($primary);
$writer->finish;
$writer = start_writer();
await_flow();
$primary->wait_until('bool_or(balance > 50) FROM accounts');
$primary->sql('INSERT INTO stop_writing DEFAULT VALUES');
ok($writer->finish, 'the writer has not failed');

await_delivery($primary, 'offloaded');
$subscriber->sql("SELECT streaming.advance_watermark(name, 'infinity') FROM streaming.queries WHERE name ~ '^(windows|joined)'");
$subscriber->call('process_all_available', sort keys %queries);
await_delivery($subscriber, 'returned');
$primary->same_rows("TABLE $_", $queries{$_}{select}, "$_ is right on the primary") for sort keys %queries;
is($subscriber->sql('SELECT sum(total_late_rows) FROM streaming.queries'), 0, 'no row was late');
is($primary->sql("SELECT count(*) FROM pg_trigger WHERE tgfoid = 'streaming.capture'::regproc"), 0, 'the primary captures nothing');

$_->finish for $subscriber, $primary;
done_testing();
