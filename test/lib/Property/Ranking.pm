# Families that take the first rows in some order.  See Property::Families for what they return.
package Property::Ranking;

use strict;
use warnings;

use Exporter           qw(import);
use Property::Grouping qw(random_window windowed);
use Property::Late     qw(late_stream arrivals);
use Property::Random   qw(between chance pick some);
use Property::Scope    qw(@COLUMNS source stage select_from select_list filtered stateless);

our @EXPORT_OK = qw(top_rows top_of_windows);

# With "is_total", only rows that are the same tie.
sub random_order
{
	my ($scope, $is_total, @keys) = @_;
	my @sorts = map { $scope->{$_} . pick('', ' DESC', ' DESC NULLS LAST', ' NULLS FIRST') } some(1, 2, qw(ts s v n));

	return join ', ', @keys, @sorts, $is_total ? @$scope{@COLUMNS} : ();
}

sub place_filter
{
	my $count = pick(1, 2, 3, 5, 150);
	return pick("place <= $count", "place < $count + 1", "$count >= place", 'place = 1', "place BETWEEN 2 AND $count + 1", 'place IN (1, 3)');
}

# Returns a function that gives the SELECT for a scope with the same expressions.
sub ranking
{
	my ($scope, $list, @keys) = @_;
	my $function = pick(qw(row_number row_number rank dense_rank), @keys ? 'distinct' : 'limit');
	my $order = random_order($scope, $function !~ /rank/ ? 1 : 0, $function eq 'distinct' ? @keys : ());
	my $keys = join ', ', @keys;
	my $limit = 'LIMIT ' . between(1, 9) . pick('', ' OFFSET 2');
	my $filter = place_filter();
	my $columns = join ', ', ($list =~ /AS (\w+)(?=, |$)/g), chance(0.6) ? 'place' : ();

	return sub { select_from($_[0], "DISTINCT ON ($keys) $list") . " ORDER BY $order" } if $function eq 'distinct';
	return sub { select_from($_[0], $list) . " ORDER BY $order $limit" } if $function eq 'limit';

	my $call = "$function() OVER (" . (@keys ? "PARTITION BY $keys " : '') . "ORDER BY $order) AS place";

	return sub { "SELECT $columns FROM (" . select_from($_[0], "$list, $call") . ") ranked WHERE $filter" };
}

sub ranked_stage
{
	my ($case, $scope) = @_;
	return stage($case, ranking($scope, select_list($scope), @$scope{ some(0, 2, qw(k s)) })->($scope), $scope, timed => 0);
}

sub earliest_rows
{
	my ($scope) = @_;
	my $keys = join ', ', @$scope{ some(1, 2, qw(k s v)) };
	my $sql = select_from($scope, "DISTINCT ON ($keys) " . select_list($scope)) . " ORDER BY $keys, " . join(', ', @$scope{ 'ts', @COLUMNS });

	return { sql => $sql, mode => 'append', due => 'ts <= $1', exact => 1 };
}

sub top_rows
{
	my ($case) = @_;
	my $input = stateless($case, source($case), pick(0, 1));
	my %query = (mode => 'update', due => 'true', exact => 1);

	$case->{keeps_state} = 1;
	return earliest_rows($input) if $case->{watermark} && chance(0.3);
	return { %query, sql => ranking($input, select_list($input), @$input{ some(0, 2, qw(k s)) })->($input) } if chance(0.5);

	my $scope = ranked_stage($case, $input);

	$scope = filtered($case, $scope) if chance(0.5);
	$scope = ranked_stage($case, $scope) if chance(0.5);
	return { %query, sql => pick(select_from($scope), select_from($scope, "$scope->{s} AS s, count(*), sum($scope->{v})") . ' GROUP BY 1') };
}

sub top_of_windows
{
	my ($case) = @_;
	my $mode = pick(qw(append update));
	my $is_late = chance(0.5);
	my $scope = windowed($case, $is_late ? late_stream($case) : stateless($case, source($case), 1), random_window($case));
	my @keys = ($scope->{ pick(qw(window_start window_end)) }, @$scope{ some(0, 1, qw(k s)) });
	my $select = ranking($scope, select_list($scope, 'window_end', @COLUMNS), @keys);
	my %query = (mode => $mode, due => $mode eq 'append' ? 'window_end <= $1' : 'true', exact => 1);

	return { %query, sql => $select->($scope) } unless $is_late;
	return {
		%query,
		sql => [ map { $select->($_) } $scope, arrivals($scope, 'NOT (window_end <= late_watermark)') ],
		dropped => select_from(arrivals($scope, 'window_end <= late_watermark'), 'count(*)'),
	};
}

1;
