# The guards see all DDL.  They spare what concerns no query, and are not put off by how a session is set up.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $db = $node->connection;
my $like_a_dump = "SET check_function_bodies = off; SELECT set_config('search_path', '', false);";
my %select = (
	whole => 'SELECT to_jsonb(e) FROM events e',
	by_row => 'SELECT count(*) FROM events JOIN dim USING (k) GROUP BY dim',
	by_cast => 'SELECT count(*) FROM events GROUP BY ARRAY[ROW(k, k)::shape]',
	by_column => 'SELECT count(*) FROM events JOIN boxed USING (k) GROUP BY box',
	labels => 'SELECT to_jsonb(carried)::text AS label, count(*) FROM events JOIN carried USING (k) GROUP BY 1');

sub outcome
{
	my ($sql) = @_;
	my $outcome = eval { $db->query("BEGIN; $sql"); 'ok' } // $@;

	$db->query('ROLLBACK');
	return $outcome;
}

$db->query(<<'END');
CREATE ROLE migrator;
GRANT ALL ON SCHEMA public TO migrator;
CREATE TABLE events (k int);
ALTER TABLE events OWNER TO migrator;
CREATE TABLE dim (k int, a int);
CREATE TABLE shape (a int, b int);
CREATE DOMAIN part AS int;
CREATE DOMAIN spare AS int;
CREATE TABLE carried (k int, a spare);
CREATE TABLE content (a int, b part);
CREATE TYPE wrapper AS (inside content);
CREATE TABLE boxes (k int, box wrapper);
CREATE VIEW boxed AS TABLE boxes;
CREATE TABLE unused (a int, b int);
CREATE TYPE unused_type AS (a int, b int);
INSERT INTO dim VALUES (1, 1), (1, 2);
END
$db->query("SELECT streaming.create_query('$_', '$select{$_}', ARRAY[streaming.source('events')])") for sort keys %select;

like(outcome("ALTER TABLE $_->[0] DROP a"), qr/^2BP01: .*streaming query "$_->[1]"/, "the row type of $_->[0] is a key")
  for [qw(dim by_row)], [qw(shape by_cast)], [qw(content by_column)];
is(outcome('ALTER TABLE carried DROP a'), 'ok', 'one that is not can lose a column');
is($db->query('BEGIN; DROP DOMAIN part, spare CASCADE; SELECT name FROM streaming.query_definitions ORDER BY 1; ROLLBACK'),
	"by_cast\nby_row\nlabels\nwhole", 'a CASCADE that reaches into a key drops its query, and no other');

my $holder = $node->connection;
$holder->query('BEGIN; LOCK events');
is(outcome("SET lock_timeout = '1s'; $_"), 'ok', "$_ does not wait for a source")
  for 'ALTER TYPE unused_type DROP ATTRIBUTE a', 'ALTER TABLE unused DROP a', 'DROP TABLE unused';
$holder->query('ROLLBACK');

like(outcome('CREATE TEMP TABLE events () INHERITS (events)'), qr/^0A000: cannot inherit/, 'a child that hides its source is refused');
like(outcome('CREATE SCHEMA other CREATE TABLE child () INHERITS (unused, public.events)'),
	qr/^0A000: cannot inherit/, 'and one in a new schema, with two parents');

like(outcome("$like_a_dump ALTER TABLE public.events ADD more int"),
	qr/^0A000: .*streaming query "whole"/, 'a migration with the settings of a dump cannot break a query');
like(outcome("SET SESSION AUTHORIZATION migrator; $like_a_dump DROP TRIGGER streaming_capture_1 ON public.events"),
	qr/^2BP01: /, 'nor can a role that could not restore one drop its trigger');

$db->query('INSERT INTO events VALUES (1), (1)');
$node->catches_up('whole', $select{whole}, 'capture goes on');

$db->query('SELECT streaming.stop_query(name) FROM streaming.queries');
for my $damage (
	'ALTER TABLE streaming.query_definitions ALTER options DROP NOT NULL; UPDATE streaming.query_definitions SET options = NULL',
	"UPDATE streaming.query_definitions SET sources = '{NULL}'",
	"UPDATE streaming.query_sources SET column_ids = '{NULL}'")
{
	is(outcome(<<~"END"), 'ok', "DDL goes on after $damage");
		$damage WHERE query = 1;
		ALTER TABLE unused ADD c int, DROP a;
		CREATE OR REPLACE VIEW boxed AS TABLE boxes;
		DROP TABLE unused
		END
}

$node->finish;
done_testing();
