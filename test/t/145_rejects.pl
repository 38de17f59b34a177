# Option rejects stores each late row once, through crashes and a restore.
use strict;
use warnings;

use Connection;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $stored = 'SELECT r.* FROM bad, jsonb_populate_record(NULL::events, data) r';
my $add_late_rows = "INSERT INTO events (ts) SELECT '2020-01-01' FROM generate_series(1, 5)";

sub has_late_rows
{
	my ($name) = @_;

	$node->call('process_all_available', 'counts');
	return $node->same_rows($stored, 'SELECT * FROM events WHERE id > 1', $name);
}

$node->sql('CREATE TABLE events (id serial, ts timestamptz)');
$node->create_query(
	'counts', q{SELECT window_start, count(*) FROM events, streaming.tumble(ts, '1 minute') GROUP BY 1},
	sources => "ARRAY[streaming.source('events', 'ts', '0')]",
	options => q{'{"rejects": "bad"}'});
$node->sql("INSERT INTO events (ts) VALUES ('2021-01-01')");
$node->call('process_all_available', 'counts');
$node->sql($add_late_rows);
has_late_rows('late rows are stored');

for my $point (grep { /^after_(?:read|sink|commit)$/ } $node->fault_points)
{
	my $db = $node->connection;

	$db->wait_until('true');
	$node->arm($point, 'crash');
	$node->connection->attempt($add_late_rows);
	$db->wait_until_lost;
	$db->wait_until('true');
	has_late_rows("each once after a crash $point");
}

$node->sql('ALTER TABLE bad ADD CONSTRAINT closed CHECK (false) NOT VALID');
$node->sql($add_late_rows);
$node->wait_for_status('counts', "state = 'failed'");
is($node->status('counts', 'error_sqlstate'), '23514', 'a table that refuses a row fails the query');
$node->sql('ALTER TABLE bad DROP CONSTRAINT closed');
$node->call('start_query', 'counts');
has_late_rows('and loses none');

my $dump = $node->basedir . '/dump.sql';

$node->call('stop_query', 'counts');
$node->sql($add_late_rows);
$node->command_ok([ 'pg_dump', '--no-sync', "--file=$dump", $node->connstr($node->database) ], 'pg_dump');
$node->new_database('restored');
$node->sql("\\i $dump");
$node->call('start_query', 'counts');
has_late_rows('a restored query goes on storing them');
like($node->error_of('DROP TABLE bad'), qr/streaming query "counts"/, 'and depends on the table');

$node->finish;
done_testing();
