# A sink's schema is renamed in the middle of a batch, which no lock prevents.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $holder = $node->session;

# A further column sends the rows through a statement, which names the table.
$node->sql(<<'END');
CREATE TABLE t (n int);
CREATE TABLE gate ();
CREATE FUNCTION gated(n int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN PERFORM FROM public.gate; RETURN n; END';
CREATE SCHEMA a CREATE TABLE result (n int, at timestamptz DEFAULT now());
CREATE SCHEMA b CREATE TABLE result (n int, at timestamptz DEFAULT now());
END
$node->create_query('q', 'SELECT gated(n) AS n FROM t', sink => q{'a.result'});

for my $case (
	[ 'another table takes its name', 'b', 'ALTER SCHEMA a RENAME TO x; ALTER SCHEMA b RENAME TO a; ALTER SCHEMA x RENAME TO b' ],
	[ 'its name is gone', 'c', 'ALTER SCHEMA b RENAME TO c' ])
{
	my ($label, $schema, $renames) = @$case;

	$node->call('process_all_available', 'q');
	$holder->query_safe('BEGIN; LOCK gate');
	$node->sql('INSERT INTO t VALUES (1)');
	$node->wait_until_held('q');
	$holder->query_safe("$renames; COMMIT");
	$node->call('process_all_available', 'q');
	$node->same_rows("SELECT n FROM $schema.result", 'TABLE t', "the sink gets its rows when $label");
}
is($node->sql('SELECT count(*) FROM a.result'), 0, 'the other table gets none');

$holder->quit;
$node->finish;
done_testing();
