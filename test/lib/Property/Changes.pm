# Turns a seed into psql scripts that change tables under maintained queries, and
# raise an error if a sink differs from its SELECT.  The server crashes between two scripts.
package Property::Changes;

use strict;
use warnings;

use Exporter             qw(import);
use Property::Maintained qw(random_select @PARTS);
use Property::Random     qw(reseed between chance pick);
use Property::Script     qw(sql_file);

our @EXPORT_OK = qw(scripts_for);

my @QUERIES = qw(q1 q2 q3);

# Table e is an insert-only stream.
my @CHANGING = qw(a b c d);

sub value
{
	my ($column) = @_;
	my %choices = (k => [ 0 .. 4 ], s => [ "'a'", "'b'", "'é'", "''" ], v => [ 0 .. 9 ], n => [ 0.25, 1, 1.5, '1.50', 2, 7.75, -3 ]);

	return chance(0.1) ? 'NULL' : pick(@{ $choices{$column} });
}

sub insert
{
	my ($table, $count) = @_;
	my $rows = join ', ', map {
		'(' . join(', ', map { value($_) } qw(k s v n)) . ')'
	} 1 .. $count;
	my $copies = pick(1, 1, 1, 2);

	return "INSERT INTO $table (k, s, v, n) SELECT k::int, s, v::int, n::numeric FROM (VALUES $rows) r (k, s, v, n), generate_series(1, $copies);";
}

sub change
{
	my $table = pick(@CHANGING);
	my $column = pick(qw(k k s v v n));
	my $where = pick('id % ' . between(2, 7) . ' = 1', 'k = ' . between(0, 4), 'v > ' . between(3, 8), "v = (SELECT min(v) FROM $table)", 'n IS NULL');

	return "TRUNCATE " . pick('a CASCADE', qw(b c c_low d)) . ';' if chance(0.04);
	return pick(
		(insert(pick(@CHANGING, 'e'), between(1, 8))) x 4,
		("UPDATE $table SET $column = " . value($column) . " WHERE $where;") x 2,
		"UPDATE $table SET " . pick('v = (v + 1) % 10', 'k = (k + 1) % 5', 'unread = id') . ';',
		("DELETE FROM $table WHERE $where;") x 2);
}

sub transaction
{
	my @changes = map { change() } 1 .. between(1, 4);

	splice @changes, between(0, scalar @changes), 0, 'SAVEPOINT s;', change(), pick('ROLLBACK TO s;', 'RELEASE s;') if chance(0.3);
	return ('BEGIN;', @changes, chance(0.15) ? 'ROLLBACK;' : 'COMMIT;');
}

sub create_query
{
	my ($name, $last, @parts) = @_;
	my ($sql, @tables) = random_select($last, @parts);
	my $limit = pick('NULL', 'NULL', between(3, 20));
	my $sources = join ', ', map { "streaming.source('$_', changes => '" . ($_ eq 'e' ? 'inserts' : 'retract') . "', max_rows_per_batch => $limit)" } @tables;

	return (
		"CREATE VIEW ${name}_batch AS $sql;",
		'SET streaming.vectorize = ' . pick(qw(on on off)) . ';',
		"SELECT streaming.create_query('$name', \$\$$sql\$\$, ARRAY[$sources], trigger => '" . pick('on_commit', '1 hour') . "');");
}

sub round
{
	my $query = pick(@QUERIES);
	my @changes = map { transaction() } 1 .. between(1, 3);

	@changes = ("SELECT streaming.stop_query('$query');", @changes, "SELECT streaming.start_query('$query');") if chance(0.3);
	return @changes;
}

# The pattern chooses the parts that queries are made of.
sub scripts_for
{
	my ($seed, $pattern) = @_;
	my @parts = grep { $_->[0] =~ /$pattern/ } @PARTS;
	my @check = map { "CALL expect_batch_result('$_');" } @QUERIES;
	my $session = "\\set ON_ERROR_STOP on\nSET client_min_messages = error; SET jit = off; SET search_path = changes;";

	reseed($seed);

	my @first = (
		"-- Seed $seed", $session, sql_file('changes.sql'),
		(map { insert($_, between(4, 16)) } grep { chance(0.9) } @CHANGING, 'e'),
		(map { create_query($QUERIES[$_], $parts[ ($seed * @QUERIES + $_) % @parts ], @parts) } 0 .. $#QUERIES),
		(map { (round(), @check) } 1 .. 3), round());
	my @second = ($session, map { (round(), @check) } 1 .. 2);

	return map { join "\n", @$_, '' } $seed % 10 == 9 ? (\@first, \@second) : [ @first, @second ];
}

1;
