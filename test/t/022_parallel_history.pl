# A large history is copied by several processes, in the table's order, whatever befalls them.
use strict;
use warnings FATAL => 'all';

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', conf => "min_parallel_table_scan_size = 1MB\nautovacuum = off");
my $select = 'SELECT id, mood, md5(note) AS note, added FROM events';
my $helpers = "FROM pg_stat_activity WHERE backend_type = 'parallel worker'";

# Each 256 pages of the first partition have a value that is stored out of line; one is larger than a queue.
# The others have their columns in another order, no page, and pages without a row.
$node->sql(<<~'END');
	CREATE ROLE analyst;
	GRANT CREATE ON SCHEMA public TO analyst;
	GRANT USAGE ON SCHEMA streaming TO analyst;
	CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TABLE events (id int, padding char(200), mood mood, note text) PARTITION BY RANGE (id);
	ALTER TABLE events ALTER note SET STORAGE EXTERNAL;
	CREATE TABLE early PARTITION OF events FOR VALUES FROM (1) TO (3001) WITH (fillfactor = 10);
	CREATE TABLE empty PARTITION OF events FOR VALUES FROM (3001) TO (3002);
	CREATE TABLE late (note text, mood mood, padding char(200), id int) WITH (fillfactor = 10);
	ALTER TABLE events ATTACH PARTITION late DEFAULT;
	INSERT INTO events
	SELECT n, '', (ARRAY['sad', 'glad']::mood[])[n % 3],
	       repeat('x', CASE WHEN n = 2000 THEN 5000000 WHEN n % 100 = 0 THEN 9000 ELSE nullif(n % 9, 0) END)
	FROM generate_series(1, 6000) n WHERE n <> 3001;
	ALTER TABLE events ADD added int DEFAULT 7;
	INSERT INTO events SELECT n, '', 'sad', 'new', n FROM generate_series(6001, 6500) n;
	DELETE FROM events WHERE id BETWEEN 3500 AND 5500 OR id % 7 = 0;
	GRANT SELECT, TRIGGER ON events TO analyst;
	END

sub create
{
	my ($name) = @_;

	return $node->sql(<<~"END");
		SET ROLE analyst;
		CREATE TABLE $name (id int, mood mood, note text, added int, arrival serial);
		SELECT streaming.create_query('$name', '$select', sink => '$name', start => false);
		END
}

sub is_copied_in_order
{
	my ($name, $label) = @_;
	my $in_order = "SELECT id, mood, md5(note), added, row_number() OVER (ORDER BY id = 7000, id > 3000, ctid) FROM events";

	$node->call('process_all_available', $name);
	$node->same_rows("SELECT id, mood, note, added, row_number() OVER (ORDER BY arrival) FROM $name", $in_order, $label);
	return $node->call('drop_query', $name);
}

# Starts a query whose processes each stop in a stretch of their own, until the session returned quits.
sub start_held
{
	my ($name) = @_;
	my $index = $node->sql("SELECT indexrelid::regclass FROM pg_index JOIN pg_class ON indrelid = reltoastrelid WHERE relname = 'early'");
	my $session = $node->session;

	create($name);
	$session->query_safe("BEGIN; REINDEX INDEX $index");
	$node->call('start_query', $name);
	$node->wait_until("count(*) = 2 $helpers AND wait_event_type = 'Lock'");
	return $session;
}

my $session = start_held('shared');
$node->sql("INSERT INTO events VALUES (7000, '', 'glad', 'meanwhile', 0)");
$session->quit;
is_copied_in_order('shared', 'three processes copy each row once, in order');
$node->sql('DELETE FROM events WHERE id = 7000');

$session = start_held('lost');
my $victim = $node->sql("SELECT min(pid) $helpers");
$node->sql("SELECT pg_terminate_backend($victim)");
$node->wait_until("count(*) = 2 $helpers AND wait_event_type = 'Lock' AND pid <> $victim");
$session->quit;
is_copied_in_order('lost', 'the loss of a parallel worker begins the copy again');

$session = start_held('stopped');
$node->call('stop_query', 'stopped');
is($node->sql("SELECT count(*) $helpers"), 0, 'a stop ends the parallel workers');
$session->quit;

$node->sql('ALTER DATABASE postgres SET max_parallel_workers = 0');
$node->call('start_query', 'stopped');
is_copied_in_order('stopped', 'the worker copies alone if the server has no other to give');

$node->finish;
done_testing();
