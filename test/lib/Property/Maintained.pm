# Random SELECTs over tables that change.  Each part takes and gives the columns
# k int, s text, v int and n numeric, so that any can feed any other.
package Property::Maintained;

use strict;
use warnings;

use Exporter         qw(import);
use Property::Random qw(between chance pick some);

our @EXPORT_OK = qw(random_select @PARTS);

my @TABLES = qw(a a b b c c d e);

sub condition
{
	my ($x) = @_;
	return pick("$x.v > " . between(0, 5), "$x.v % 2 = 0", "$x.s <> 'b'", "$x.k IS NOT NULL", "($x.n < 2 OR $x.s IS NULL)", "$x.k IN (0, 1, 3)");
}

sub link_of
{
	return pick(('x.k = y.k') x 4, 'x.k = y.k AND x.s = y.s', 'x.k = y.k AND x.v < y.v', 'x.v = y.k::bigint', 'x.n = y.n',
		'x.k = y.k AND ' . condition('x'), 'x.k = y.k AND ' . condition('y'), 'x.v > y.v + 5', 'x.k IS NOT DISTINCT FROM y.k');
}

sub filter_of
{
	my ($x) = @_;
	return chance(0.25) ? ' FILTER (WHERE ' . condition($x) . ')' : '';
}

sub integer_aggregate
{
	my ($x) = @_;
	my $call = pick('count(*)', "count($x.s)", "sum($x.v)", "min($x.v)", "max($x.v)", "count(DISTINCT $x.v)", "sum(DISTINCT $x.v)",
		"count(DISTINCT $x.n)", "bit_or($x.v)", "percentile_disc(0.5) WITHIN GROUP (ORDER BY $x.v)");

	return '(' . $call . filter_of($x) . ' % 50)::int';
}

# Quarters add up exactly as floats, in any order.
sub numeric_aggregate
{
	my ($x) = @_;
	my $call = pick("sum($x.n)", "avg($x.n)", "avg($x.v)", "min($x.n)", "max($x.n)", "sum($x.v::float8 / 4)", "max($x.n::float8)", "var_pop($x.v)");

	return "round($call" . filter_of($x) . '::numeric, 2)';
}

sub text_aggregate
{
	my ($x) = @_;
	return 'left(' . pick("min($x.s)", "max($x.s)", "string_agg($x.s, '' ORDER BY $x.s)", "string_agg(DISTINCT $x.s, '')", "bool_or($x.v > 3)") . '::text, 6)';
}

sub group
{
	my ($input) = @_;
	my ($k, $s, $keys) = @{ pick(
			([ 'k', text_aggregate('x'), 'k' ]) x 3,
			[ 'k', 's', 'k, s' ],
			[ integer_aggregate('x'), 's', 's' ],
			[ 'v % 3', text_aggregate('x'), 'v % 3' ],
			[ 'k', 's', 'ROLLUP (k, s)' ],
			[ integer_aggregate('x'), text_aggregate('x'), '()' ]) };
	my $having = chance(0.3) ? ' HAVING ' . integer_aggregate('x') . ' > ' . between(0, 3) : '';

	return "SELECT $k AS k, $s AS s, " . integer_aggregate('x') . ' AS v, ' . numeric_aggregate('x') . ' AS n FROM ' . $input->() . ' x GROUP BY '
	  . ($keys =~ s/\b([ksv])\b/x.$1/gr) . $having;
}

sub window
{
	my ($input) = @_;
	my $time = "timestamp '2024-01-01' + v * interval '1 minute'";

	return 'SELECT extract(minute FROM window_start)::int AS k, ' . text_aggregate('x') . ' AS s, ' . integer_aggregate('x') . ' AS v, ' . numeric_aggregate('x')
	  . ' AS n FROM ' . $input->() . ' x, ' . pick("streaming.tumble($time, '3 minutes')", "streaming.hop($time, '4 minutes', '2 minutes')") . ' GROUP BY window_start';
}

sub stateless
{
	my ($input) = @_;
	my $from = $input->();

	return pick(
		"SELECT * FROM $from x WHERE " . condition('x'),
		"SELECT k % 2 AS k, s, 1 AS v, n FROM $from x",
		"SELECT v AS k, upper(s) AS s, k AS v, n * 2 AS n FROM $from x WHERE " . condition('x'),
		"SELECT k, s, g AS v, n FROM $from x, generate_series(1, v % 3) g",
		"SELECT k, name AS s, v, n FROM $from x LEFT JOIN (VALUES (1, 'a'), (1, 'b'), (2, 'c')) y (k, name) USING (k)");
}

sub join_of
{
	my ($input) = @_;
	my $type = pick(qw(INNER INNER LEFT LEFT RIGHT FULL));

	# PostgreSQL has no full join without an equality.
	my $link = $type eq 'FULL' ? 'x.k = y.k' . pick('', ' AND x.v < y.v') : link_of();

	return 'SELECT ' . pick('x.k', 'y.k', 'coalesce(x.k, y.k)') . ' AS k, y.s, ' . pick('x.v', 'x.v + y.v') . ' AS v, ' . pick(qw(x.n y.n)) . ' AS n FROM '
	  . $input->() . " x $type JOIN " . $input->() . " y ON $link" . (chance(0.2) ? ' WHERE ' . pick(condition('x'), 'y.v IS NULL') : '');
}

sub semi_join
{
	my ($input) = @_;
	my $inner = $input->();
	my $test = pick(("EXISTS (SELECT FROM $inner y WHERE " . link_of() . ')') x 2, "x.k IN (SELECT v FROM $inner y)");

	return 'SELECT * FROM ' . $input->() . ' x WHERE ' . pick('', 'NOT ') . $test;
}

sub subquery
{
	my ($input) = @_;
	my ($outer, $inner) = ($input->(), $input->());
	my $scalar = '(SELECT ' . integer_aggregate('y') . " FROM $inner y" . pick('', ' WHERE y.k = x.k', ' WHERE ' . link_of()) . ')';

	return pick(
		"SELECT k, s, $scalar AS v, n FROM $outer x",
		"SELECT * FROM $outer x WHERE v > $scalar",
		"SELECT * FROM $outer x WHERE v > 6 OR EXISTS (SELECT FROM $inner y WHERE y.k = x.k AND y.v > 4)",
		"SELECT k, (v IN (SELECT k FROM $inner y))::text AS s, v, n FROM $outer x",
		"SELECT * FROM $outer x WHERE v " . pick('>= ALL', '< ANY', '<> ALL') . " (SELECT k FROM $inner y WHERE y.v > 3)");
}

sub order_of
{
	my @columns = @_;

	return join ', ', map { $_ . pick('', ' DESC', ' NULLS FIRST') } @columns;
}

# Rows that tie under a LIMIT are equal in all columns, so the result is one.
sub limit
{
	my ($input) = @_;
	my $from = $input->();

	return "SELECT * FROM $from x ORDER BY " . order_of(some(1, 2, qw(k s v n))) . ' FETCH FIRST ' . between(1, 5) . ' ROWS WITH TIES' if chance(0.25);
	return "SELECT * FROM $from x ORDER BY " . order_of(some(4, 4, qw(k s v n))) . ' LIMIT ' . between(1, 12) . pick('', '', ' OFFSET ' . between(1, 4));
}

sub over
{
	my ($input) = @_;
	my $window = pick('PARTITION BY k', 'PARTITION BY k, s', '') . pick('', ' ORDER BY ' . order_of(some(1, 2, qw(v n))));
	my $call = pick('rank()', 'dense_rank()', 'count(*)', 'sum(v)', 'max(v)');
	my $sql = "SELECT k, s, ($call OVER ($window) % 50)::int AS v, n FROM " . $input->() . ' x';

	return chance(0.4) ? "SELECT * FROM ($sql) x WHERE v <= 2" : $sql;
}

sub lateral
{
	my ($input) = @_;
	my $rows = 'FROM ' . $input->() . ' y WHERE ' . link_of();
	my $select = pick("SELECT y.v, y.n $rows", "SELECT y.v, y.n $rows ORDER BY " . order_of(qw(y.v y.n)) . ' LIMIT 2',
		'SELECT ' . integer_aggregate('y') . ' AS v, ' . numeric_aggregate('y') . " AS n $rows");

	return 'SELECT x.k, x.s, z.v, z.n FROM ' . $input->() . ' x ' . pick('', 'LEFT ') . "JOIN LATERAL ($select) z ON true";
}

sub distinct
{
	my ($input) = @_;
	my $from = $input->();

	return pick(
		"SELECT DISTINCT * FROM $from x",
		"SELECT DISTINCT k, s, v % 2 AS v, 1.0 AS n FROM $from x",
		"SELECT DISTINCT ON (k) * FROM $from x ORDER BY k, " . order_of(some(3, 3, qw(s v n))));
}

sub set_operation
{
	my ($input) = @_;
	my $columns = pick('*', "k, 'a' AS s, v % 2 AS v, 1.0 AS n", 'k, s, 0 AS v, 1.0 AS n');
	my @branches = map { "SELECT $columns FROM " . $input->() . ' x' } 1 .. pick(2, 2, 3);
	my $sql = shift @branches;

	$sql .= ' ' . pick(qw(UNION INTERSECT EXCEPT)) . pick(' ', ' ALL ') . $_ for @branches;
	return $sql;
}

our @PARTS = (
	[ stateless => \&stateless ],
	[ group => \&group ],
	[ window => \&window ],
	[ join => \&join_of ],
	[ semi_join => \&semi_join ],
	[ subquery => \&subquery ],
	[ lateral => \&lateral ],
	[ over => \&over ],
	[ limit => \&limit ],
	[ distinct => \&distinct ],
	[ set_operation => \&set_operation ]);

# Returns a SELECT whose last step is the given part, and the tables that it reads.
sub random_select
{
	my ($last, @parts) = @_;
	my $budget = between(0, 3);
	my %tables;
	my $input;

	$input = sub {
		return '(' . pick(@parts)->[1]->($input) . ')' if chance(0.7) && $budget-- > 0;

		# The first table is one that changes.
		my $table = pick(grep { %tables || $_ ne 'e' } @TABLES);

		$tables{$table} = 1;
		return "(SELECT k, s, v, n FROM $table)";
	};

	my $sql = $last->[1]->($input);

	undef $input;
	return ($sql, sort keys %tables);
}

1;
