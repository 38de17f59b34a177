# Scopes, from which queries are composed, and the stateless steps over them.
#
# A scope is a FROM clause, its conditions, and an expression for each of the
# same six columns, so that any step can follow any other.  It also says what
# the rules promise of its rows:
#
#   prompt   they come out in the batch that brings their input
#   timed    the watermark bounds "ts": a row is out once ts + lag reaches it
#   tight    and an operator that follows has no reason to wait a different time
#   ordered  "id" is unique, and is their order of arrival
#
# A finished SELECT is a stage, which SQL refers to as #N until it is rendered.
package Property::Scope;

use strict;
use warnings;

use Exporter         qw(import);
use Property::Random qw(between pick);

our @EXPORT_OK = qw(@COLUMNS alias source stage select_from select_list from_item nested
  condition filtered projected static_join stateless render_stream render_batch);

our @COLUMNS = qw(id ts k s v n);

sub alias
{
	my ($case, $letter) = @_;
	return $letter . ++$case->{aliases};
}

sub scope_over
{
	my ($case, $item, %promises) = @_;
	my $alias = alias($case, 't');

	return { %promises, from => "$item AS $alias", alias => $alias, where => [], map { $_ => "$alias.$_" } @COLUMNS };
}

sub source
{
	my ($case, $table) = @_;

	$table //= pick(qw(a b c));
	$case->{streams}{$table} = 1;
	return scope_over($case, $table, prompt => 1, timed => $case->{watermark}, lag => 0, tight => 1, ordered => 1);
}

# "sql" is a SELECT, or a pair of it and its batch form.
sub stage
{
	my ($case, $sql, $like, %changes) = @_;
	my ($stream, $batch) = ref $sql ? @$sql : ($sql, $sql);

	push @{ $case->{stages} }, { stream => $stream, batch => $batch, form => pick(qw(subquery subquery subquery view view with materialized)) };
	return scope_over($case, "#$#{ $case->{stages} }", %$like{qw(prompt timed lag tight ordered)}, %changes);
}

sub select_list
{
	my ($scope, @names) = @_;
	return join ', ', map { "$scope->{$_} AS $_" } @names ? @names : @COLUMNS;
}

sub select_from
{
	my ($scope, $list) = @_;
	my @where = @{ $scope->{where} };

	return 'SELECT ' . ($list // select_list($scope)) . " FROM $scope->{from}" . (@where ? ' WHERE ' . join(' AND ', @where) : '');
}

# The FROM clause, fit to stand on the right of a JOIN.
sub from_item
{
	my ($scope) = @_;
	return $scope->{from} =~ / JOIN / ? "($scope->{from})" : $scope->{from};
}

sub nested
{
	my ($case, $scope) = @_;
	return stage($case, select_from($scope), $scope);
}

sub condition
{
	my ($scope) = @_;
	my ($ts, $k, $s, $v, $n) = @$scope{qw(ts k s v n)};

	return pick(
		"$v > " . between(-1, 3),
		"$k IS NOT NULL",
		"$k IS DISTINCT FROM 1",
		"($v % 2 = 0 OR $s = 'a')",
		"NOT ($v < 2 AND $k = 0)",
		"$s IN ('a', 'ab', '', NULL)",
		"$s NOT LIKE 'a_'",
		"$v NOT IN (3, 4)",
		"$n BETWEEN -5 AND 5",
		"coalesce($v, 0) <> coalesce($k, 1)",
		"CASE WHEN $v = 0 THEN true ELSE 12 / $v > 1 END",
		"(${v}::float8 / 4 < 1.5) IS NOT FALSE",
		"($ts IS NULL OR $k < $v)");
}

sub filtered
{
	my ($case, $scope) = @_;
	return { %$scope, where => [ @{ $scope->{where} }, condition($scope) ] };
}

sub projected
{
	my ($case, $scope) = @_;
	my ($k, $s, $v, $n) = @$scope{qw(k s v n)};

	return {
		%$scope,
		k => pick($k, $k, "($k % 2)", "coalesce($k, 0)", "nullif($k, 2)"),
		s => pick($s, "lower($s)", "($s || $k)", "(jsonb_build_object('s', $s) ->> 's')", "CASE WHEN $v > 4 THEN 'b' ELSE $s END"),
		v => pick($v, "($v + $k)", "(- $v)", "greatest($v, $k)", "($v * 3 % 10)", "(length($s) % 7)"),
		n => pick($n, "($n * 2)", "($n + $v)", "${v}::numeric"),
	};
}

# Table d has repeated keys and NULL ones; u has a primary key.
sub static_join
{
	my ($case, $scope) = @_;

	return $scope if $case->{no_static_tables};

	my $table = pick(qw(d d d u u), '(SELECT k, min(name) AS name, max(low) AS low FROM d GROUP BY k)');
	my $d = alias($case, 'd');
	my ($k, $s, $v) = @$scope{qw(k s v)};
	my $on = pick(
		"$d.k = $k", "$k = $d.k",
		"$d.k = $k AND $d.name = $s",
		"$d.k::bigint = $k + 1",
		"$d.k = $k AND $v >= $d.low",
		"$d.k = $k AND $d.low > 1",
		"$d.k = $k AND $v > 2",
		"$d.k IS NOT DISTINCT FROM $k",
		"$v BETWEEN $d.low AND $d.low + 1");
	my $test = pick(
		"EXISTS (SELECT FROM $table $d WHERE $on)",
		"NOT EXISTS (SELECT FROM $table $d WHERE $on)",
		"$k IN (SELECT k FROM $table $d)",
		"$v NOT IN (SELECT low FROM $table $d WHERE k = 1)");
	my $item = from_item($scope);
	my $repeats = $table eq 'd' || $on =~ /BETWEEN/;
	my %joined = (%$scope, ordered => $scope->{ordered} && !$repeats, s => pick($s, "$d.name"), v => pick("$d.low", "($v + coalesce($d.low, 1))"));

	return pick(
		{ %joined, from => "$scope->{from} JOIN $table $d ON $on" },
		{ %joined, from => "$scope->{from} LEFT JOIN $table $d ON $on" },
		{ %joined, from => "$table $d RIGHT JOIN $item ON $on" },
		{ %joined, from => "$table $d CROSS JOIN $item", where => [ @{ $scope->{where} }, $on ] },
		{ %joined, from => "$scope->{from} LEFT JOIN LATERAL (SELECT * FROM $table $d WHERE $on ORDER BY $d.low, $d.name LIMIT 1) $d ON true" },
		({ %$scope, where => [ @{ $scope->{where} }, $test ] }) x 2,
		{ %$scope, v => "(SELECT max($d.low) FROM $table $d WHERE $on)" });
}

# Subqueries whose columns are not simply a list of expressions.
sub reshaped
{
	my ($case, $input) = @_;
	my $scope = nested($case, $input);

	return $scope if $case->{no_static_tables};

	my ($from, $t) = @$scope{qw(from alias)};
	my $using = pick('JOIN', 'LEFT JOIN') . ' d USING (k)';
	my ($sql, $ordered) = @{
		pick(
			[ "SELECT * FROM $from", 1 ],
			[ "SELECT n, v, s, 'unused' AS unused, k, ts, id FROM $from", 1 ],
			[ "SELECT id, ts, k, to_jsonb($t) ->> 's' AS s, v, n FROM $from", 1 ],
			[ "SELECT id, ts, k, s, unnest(ARRAY[v, k]) AS v, n FROM $from", 0 ],
			[ "SELECT id, ts, k, name AS s, v, n FROM $from $using", 0 ],
			[ "SELECT j.* FROM ($from $using) AS j", 0 ])
	};

	return stage($case, $sql, $scope, ordered => $ordered && $scope->{ordered});
}

sub repeated
{
	my ($case, $scope) = @_;
	my $g = alias($case, 'g');
	my $function = pick("generate_series(1, $scope->{v} % 3)", "unnest(ARRAY[$scope->{k}, $scope->{v}])");

	return { %$scope, ordered => 0, from => "$scope->{from} CROSS JOIN LATERAL $function AS $g (i)", v => "$g.i" };
}

# Adds up to "most" random stateless steps.
sub stateless
{
	my ($case, $scope, $most) = @_;

	for (1 .. between(0, $most))
	{
		$scope = pick(\&filtered, \&filtered, \&projected, \&projected, \&nested, \&nested, \&static_join, \&static_join, \&reshaped, \&repeated)->($case, $scope);
	}
	return $scope;
}

sub reference
{
	my ($case, $number, $views, $with) = @_;
	my $stage = $case->{stages}[$number];

	if ($stage->{form} eq 'view')
	{
		$views->{$number} //= render_stream($case, $stage->{stream}, $views);
		return "view_$number";
	}

	my $sql = $stage->{stream} =~ s/#(\d+)/reference($case, $1, $views, $with)/ger;

	return "($sql)" if $stage->{form} eq 'subquery';
	$with->{$number} = ($stage->{form} eq 'materialized' ? 'MATERIALIZED ' : '') . "($sql)";
	return "with_$number";
}

# Fills in "views" with the text of each view that the result needs, by number.
sub render_stream
{
	my ($case, $sql, $views) = @_;
	my %with;

	$sql =~ s/#(\d+)/reference($case, $1, $views, \%with)/ge;
	return $sql unless %with;
	return 'WITH ' . join(",\n  ", map { "with_$_ AS $with{$_}" } sort { $a <=> $b } keys %with) . "\n$sql";
}

sub render_batch
{
	my ($case, $sql) = @_;
	return $sql =~ s/#(\d+)/'(' . render_batch($case, $case->{stages}[$1]{batch}) . ')'/ger;
}

1;
