# Window functions (OVER) over rows that are final.
package Property::Frames;

use strict;
use warnings;

use Exporter           qw(import);
use Property::Grouping qw(random_window windowed);
use Property::Random   qw(between chance pick some interval);
use Property::Scope    qw(stage select_from select_list);

our @EXPORT_OK = qw(frames_stage closed_stage);

# Rows that tie in these are alike, so their order does not show.
sub total_order
{
	my ($scope) = @_;
	return join ', ', (map { $scope->{$_} . pick('', '', ' DESC') } qw(id k s v n)), "$scope->{n}::text";
}

# A start and an end, from the earliest and the latest that they may be.
sub random_edges
{
	my ($most_back, $most_ahead, $length) = @_;
	my ($start, $end) = sort { $a <=> $b } between(-$most_back, $most_ahead), pick(0, between(-$most_back, $most_ahead));
	my @edges = map { $_ == 0 ? 'CURRENT ROW' : $length->(abs) . ($_ < 0 ? ' PRECEDING' : ' FOLLOWING') } $start, $end;

	$edges[0] = 'UNBOUNDED PRECEDING' if chance(0.2);
	return "BETWEEN $edges[0] AND $edges[1]";
}

sub aggregate_call
{
	my ($scope) = @_;
	my $v = $scope->{v};

	return pick('count(*)', "sum($v)", "min($v)", "max($v)", "count($scope->{s})", "bit_xor($v)") . (chance(0.2) ? " FILTER (WHERE $v > 1)" : '');
}

# An integer-valued call.  "reach" is how far it may look ahead, in units of time or in rows.
sub framed_call
{
	my ($case, $scope, $keys, %reach) = @_;
	my $by_time = "$keys ORDER BY $scope->{ts}";
	my $by_row = "$by_time, $scope->{order}";
	my $v = $scope->{v};
	my $rows = 'ROWS ' . random_edges(pick(3, 80), $reach{rows}, sub { $_[0] });
	my $range = 'RANGE ' . random_edges(pick(3, 30), $reach{time}, sub { interval($_[0] * $case->{unit}) });
	my $groups = 'GROUPS ' . random_edges(3, $reach{rows}, sub { $_[0] });

	return pick(
		aggregate_call($scope) . " OVER ($by_row $rows)",
		aggregate_call($scope) . " OVER ($by_time $range)",
		aggregate_call($scope) . " OVER ($by_time $range)",
		aggregate_call($scope) . " OVER ($by_time $groups)",
		pick("first_value($v)", "last_value($v)", "nth_value($v, 2)") . " OVER ($by_row $rows)",
		"hashtext(string_agg($scope->{s}, ',') OVER ($by_row $rows))",
		pick('rank()', 'dense_rank()') . " OVER ($by_time)",
		pick('row_number()', "lag($v)", "lag($v, 3, $scope->{k})", "lead($v, $reach{rows})") . " OVER ($by_row)");
}

sub results_stage
{
	my ($case, $scope, $calls, %changes) = @_;
	my $list = select_list({ %$scope, id => "($calls->[0])::bigint", v => "(($calls->[1]) % 1000)::int" });

	return stage($case, select_from($scope, $list), $scope, prompt => 0, ordered => 0, tight => 0, %changes);
}

# With "waits", rows may wait for later ones, and so the watermark does not bound them.
sub frames_stage
{
	my ($case, $input, $waits) = @_;
	my $scope = { %$input, order => total_order($input) };
	my @keys = @$scope{ some(0, 2, qw(k s)) };
	my $keys = @keys ? 'PARTITION BY ' . join(', ', @keys) : '';
	my %reach = (time => pick(0, between(1, 4)), rows => 0);
	my @calls = map { framed_call($case, $scope, $keys, %reach, rows => $_) } 0, $waits ? between(1, 3) : 0;

	$case->{keeps_state} = 1;
	return results_stage($case, $scope, \@calls, lag => $scope->{lag} + 2 * $reach{time} * $case->{unit}, timed => $scope->{timed} && !$waits);
}

# The event time of its rows is their window's end.
sub closed_stage
{
	my ($case, $input) = @_;
	my $scope = windowed($case, $input, random_window($case));
	my $keys = 'PARTITION BY ' . join(', ', $scope->{window_end}, @$scope{ some(0, 1, qw(k s)) });
	my $by_value = "$keys ORDER BY $scope->{v} DESC";
	my @calls = (
		pick(aggregate_call($scope) . " OVER ($keys)", "rank() OVER ($by_value)", "round(10 * cume_dist() OVER ($by_value))"),
		pick(aggregate_call($scope) . " OVER ($by_value)", framed_call($case, { %$scope, order => total_order($scope) }, $keys, time => 0, rows => 0)));

	return results_stage($case, { %$scope, ts => $scope->{window_end} }, \@calls, lag => 2 * $scope->{lag});
}

1;
