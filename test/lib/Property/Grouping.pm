# Steps that group or deduplicate a scope.
package Property::Grouping;

use strict;
use warnings;

use Exporter         qw(import);
use Property::Random qw(between chance pick some interval);
use Property::Scope  qw(@COLUMNS alias stage select_from select_list nested condition);

our @EXPORT_OK = qw(random_window windowed results random_keys having grouped_select
  random_gap session_select window_stage session_stage distinct_stage);

sub random_window
{
	my ($case, $kind) = @_;
	my $size = between(1, 8);
	my %window = (size => $size * $case->{unit}, offset => 0);

	$window{slide} = between($size > 4 ? 2 : 1, $size) * $case->{unit} if ($kind // pick(qw(tumble hop))) eq 'hop';
	$window{offset} = pick(1, -1) * between(0, ($window{slide} // $window{size}) / $case->{unit} - 1) * $case->{unit} if chance(0.4);
	return \%window;
}

# Adds "window_start" and "window_end" to a scope.  Unless "joinable", no JOIN may follow.
sub windowed
{
	my ($case, $scope, $window, $joinable) = @_;
	my $w = alias($case, 'w');
	my @lengths = grep { $_ } @$window{qw(size slide offset)};
	my $call = ($window->{slide} ? 'hop' : 'tumble') . '(' . join(', ', $scope->{ts}, map { interval($_) } @lengths) . ')';

	return {
		%$scope,
		from => $scope->{from} . ($joinable || chance(0.3) ? ' CROSS JOIN LATERAL' : ',') . " streaming.$call AS $w",
		window_start => "$w.window_start",
		window_end => "$w.window_end",
	};
}

# None depends on the order of its input: the floats are quarters, whose sums are exact,
# and the precision of a mean does not follow which of 1.0 and 1.00 an earlier step kept.
sub random_aggregate
{
	my ($scope) = @_;
	my ($id, $ts, $k, $s, $v, $n) = @$scope{@COLUMNS};
	my $call = pick(
		'count(*)', 'count(*)', "count($v)", "sum($v)", "sum($id)", "sum($n)", "avg($v)", "avg($n + 0.000)",
		"min($v)", "max(${v}::smallint)", "min($n)", "max($s)", "min($ts)", "max($ts)",
		"sum(${v}::float8 / 4)", "avg(${v}::float8 / 4)", "max(${v}::float4)", "sum($v * interval '1 s')",
		"var_samp($v)", "bool_and($v > 0)", "bit_or($v)",
		"count(DISTINCT $k)", "count(DISTINCT $n)", "sum(DISTINCT $v)", "array_agg(DISTINCT $s)",
		"string_agg($s, ',' ORDER BY $v DESC, $s)", "array_agg($v ORDER BY $ts, $v NULLS FIRST)", "jsonb_agg($k ORDER BY $k)",
		"percentile_disc(0.5) WITHIN GROUP (ORDER BY $v)", "mode() WITHIN GROUP (ORDER BY $s)", "rank(3) WITHIN GROUP (ORDER BY $v)");

	return chance(0.2) ? "$call FILTER (WHERE " . condition($scope) . ')' : $call;
}

sub results
{
	my ($scope) = @_;
	return map { random_aggregate($scope) . " AS result_$_" } 1 .. between(1, 4);
}

sub random_keys
{
	my ($scope, $least) = @_;
	return some($least, 2, @$scope{qw(k s n)}, "($scope->{v} > 3)");
}

# Groups can cease to pass each of these but the first.
sub having
{
	my ($scope) = @_;
	return '' if chance(0.7);
	return ' HAVING ' . pick('count(*) > 1', 'count(*) % 2 = 1', "sum($scope->{v}) < 12", "min($scope->{v}) >= 0", 'count(*) NOT IN (SELECT k FROM u)');
}

sub grouping_sets
{
	my @keys = @_;
	my $list = join ', ', @keys;

	return pick("ROLLUP ($list)", "CUBE ($list)", "GROUPING SETS (($list), ($keys[0]), ($keys[-1]))", "GROUPING SETS (($keys[0]), ($list), ())");
}

# "always" are keys of every grouping set, and "shown" are further output columns.
sub grouped_select
{
	my ($scope, %part) = @_;
	my @keys = @{ $part{keys} };
	my @list = (@{ $part{shown} // [] }, map { chance(0.85) ? "$keys[$_] AS key_$_" : () } 0 .. $#keys);

	if ($part{sets})
	{
		push @list, 'GROUPING(' . join(', ', @keys) . ') AS level' if chance(0.5);
		@keys = grouping_sets(@keys);
	}
	unshift @keys, @{ $part{always} // [] };
	return select_from($scope, join ', ', @list, results($scope)) . (@keys ? ' GROUP BY ' . join(', ', @keys) : '') . having($scope);
}

# The six columns, over groups by "k" and a window.
sub summary
{
	my ($scope, $time) = @_;
	my ($id, $k, $s, $v, $n) = @$scope{qw(id k s v n)};

	return "count(*) AS id, $time AS ts, $k AS k, min($s) AS s, (sum($v) % 10)::int AS v, sum($n + $id) AS n";
}

sub window_stage
{
	my ($case, $input, $window, $bound) = @_;
	my $scope = windowed($case, $input, $window //= random_window($case));
	my $time = $scope->{ $bound //= pick(qw(window_start window_end)) };
	my $keys = pick($time, "$scope->{window_start}, $scope->{window_end}");

	$case->{has_groups} = 1;
	return stage(
		$case, select_from($scope, summary($scope, $time)) . " GROUP BY $keys, $scope->{k}" . having($scope), $scope,
		prompt => 0,
		ordered => 0,
		tight => 0,
		lag => $scope->{lag} + ($bound eq 'window_start' ? $window->{size} : 0));
}

sub random_gap
{
	my ($case, $scope) = @_;
	my ($short, $long) = map { interval($_ * $case->{unit}) } between(1, 3), between(4, 7);

	return pick($short, $long, "($scope->{v} % 6) * " . interval($case->{unit}), "CASE $scope->{k} WHEN 0 THEN $long WHEN 1 THEN $short ELSE $short * 2 END");
}

# A session begins at a row that no earlier one reaches.
sub sessions_in_batch
{
	my ($scope, $gap, @keys) = @_;
	my $key = 'ROW(' . join(', ', 0, map { $scope->{$_} } @keys) . ')';
	my $rows = select_from($scope, select_list($scope) . ", $scope->{ts} + $gap AS reach, dense_rank() OVER (ORDER BY $key) AS part");

	return <<~"SQL" =~ s/\n$//r;
		(SELECT *, min(ts) OVER session AS window_start, max(reach) OVER session AS window_end
		  FROM (SELECT *, count(*) FILTER (WHERE begins) OVER (PARTITION BY part ORDER BY ts) AS number
		    FROM (SELECT *, ts > max(reach) OVER (PARTITION BY part ORDER BY ts ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS begins
		      FROM ($rows) AS r WHERE isfinite(ts) AND reach > ts) AS r) AS r
		  WINDOW session AS (PARTITION BY part, number))
		SQL
}

# Returns the SELECT and its batch form.  "list" makes the output columns of a
# scope.  "model", if given, is a FROM item of the rows with their sessions' bounds.
sub session_select
{
	my ($case, $input, %part) = @_;
	my $scope = $input->{from} =~ /^\S+ AS \w+$/ && !grep({ $input->{$_} ne "$input->{alias}.$_" } @COLUMNS) ? $input : nested($case, $input);
	my $gap = $part{gap} // random_gap($case, $scope);
	my @keys = @{ $part{keys} };
	my $list = $part{list}->($scope);
	my $grouping = ' GROUP BY ' . join(', ', 'window_start', 'window_end', map { $scope->{$_} } @keys) . having($scope);

	return [
		select_from({ %$scope, from => "$scope->{from}, streaming.session($scope->{ts}, $gap)" }, $list) . $grouping,
		"SELECT $list FROM " . ($part{model} // sessions_in_batch($scope, $gap, @keys)) . " AS $scope->{alias}$grouping"
	];
}

sub session_stage
{
	my ($case, $scope) = @_;
	my $sql = session_select($case, $scope, keys => ['k'], list => sub { summary($_[0], 'window_end') });

	$case->{has_groups} = 1;
	return stage($case, $sql, $scope, prompt => 0, ordered => 0, tight => 0);
}

sub distinct_stage
{
	my ($case, $scope) = @_;

	if (!$scope->{ordered} || chance(0.3))
	{
		my $list = select_list({ %$scope, id => '0::bigint', chance(0.5) ? (v => '1', n => '1.0') : () });

		$case->{keeps_state} ||= !$scope->{timed};
		return stage($case, select_from($scope, "DISTINCT $list"), $scope, ordered => 0);
	}

	my $by_time = chance(0.6);
	my $keys = join ', ', @$scope{ some(1, 2, qw(k s v n)), $by_time ? 'ts' : () };
	my $sql = select_from($scope, "DISTINCT ON ($keys) " . select_list($scope));

	$case->{keeps_state} ||= !($by_time && $scope->{timed});
	return stage($case, [ $sql, "$sql ORDER BY $keys, $scope->{id}" ], $scope);
}

1;
