# Families whose operators read results that update.  They return what
# Property::Families lists, and their sinks equal the batch result at all times.
package Property::Updating;

use strict;
use warnings;

use Exporter             qw(import);
use Property::Grouping   qw(random_window windowed results having window_stage session_stage);
use Property::Maintained qw(random_select @PARTS);
use Property::Random     qw(between chance pick);
use Property::Scope      qw(source stage select_from select_list nested stateless render_batch);

our @EXPORT_OK = qw(over_updates over_updating_windows without_static_having);

# A HAVING comes after its aggregate, whose rows are taken back.
sub without_static_having
{
	my ($case, $query) = @_;

	for my $sql ((map { \(@$_{qw(stream batch)}) } @{ $case->{stages} }), ref $query->{sql} ? \(@{ $query->{sql} }) : \$query->{sql})
	{
		$$sql =~ s/NOT IN \(SELECT k FROM u\)/NOT IN (2, 3)/g;
	}
	return $query;
}

sub always_exact
{
	my ($case, $sql) = @_;
	return without_static_having($case, { sql => $sql, mode => 'update', due => 'true', exact => 1 });
}

# Static tables are joined here, before the first retraction.
sub inserts
{
	my ($case) = @_;
	return nested($case, stateless($case, source($case), pick(0, 0, 2)));
}

sub updates
{
	my ($case) = @_;
	my ($x, $y) = map { inserts($case) } 1 .. 2;
	my $keys = "$x->{k}, $x->{s}";

	return pick(
		sub { stage($case, select_from($x, "$keys, (sum($x->{v}) % 7)::int AS v, max($x->{n}) AS n") . " GROUP BY $keys" . having($x), $x) },
		sub { session_stage($case, $x) },
		sub { window_stage($case, $x) },
		sub {
			stage($case, "SELECT $x->{k}, $y->{s}, $x->{v}, $y->{n} FROM $x->{from} LEFT JOIN $y->{from} ON $x->{id} = $y->{id} + $y->{v}", $x);
		})->();
}

# The SELECTs of maintained queries, over streams and over results that update.
sub over_updates
{
	my ($case) = @_;
	my ($sql) = random_select(pick(@PARTS), @PARTS);
	my $has_window_function = $sql =~ /\bOVER\b/;

	@$case{qw(large keeps_state)} = (0, 1);
	$sql =~ s/\(SELECT k, s, v, n FROM [a-e]\)/'(SELECT k, s, v, n FROM ' . ($has_window_function || chance(0.5) ? updates($case) : inserts($case))->{from} . ')'/ge;

	# Only the sources that are read may be listed.
	$case->{streams} = { map { $_ => 1 } render_batch($case, $sql) =~ /\b([abc]) AS t\d/g };
	return always_exact($case, $sql);
}

sub window_groups
{
	my ($case, $window) = @_;
	my $scope = windowed($case, inserts($case), $window);
	my $list = "count(*) AS id, $scope->{window_start} AS ts, $scope->{k}, $scope->{s}, (sum($scope->{v}) % 5)::int AS v, max($scope->{n}) AS n";

	return stage($case, select_from($scope, $list) . " GROUP BY 2, 3, 4" . having($scope), $scope);
}

sub window_rows
{
	my ($case, $window) = @_;
	my $scope = windowed($case, inserts($case), $window);

	return stage($case, select_from($scope, select_list({ %$scope, ts => $scope->{window_start} })), $scope);
}

# A step whose key has the window, which stays in "ts".
sub step_by_window
{
	my ($case, $x, $window) = @_;
	my $all = select_from($x);
	my $other = sub { pick(\&window_groups, \&window_rows)->($case, $window) };
	my $sql = pick(
		sub { select_from($x, "count(*) AS id, ts, k, min(s) AS s, count(DISTINCT v)::int AS v, sum(n) AS n") . ' GROUP BY ts, k' },
		sub { select_from($x, 'DISTINCT 0::bigint AS id, ts, k, s, v % 2 AS v, 1.0 AS n') },
		sub { select_from($x, 'DISTINCT ON (ts, k) *') . ' ORDER BY ts, k, id DESC, s, v, n' },
		sub { select_from($x, 'rank() OVER (PARTITION BY ts ORDER BY v) AS id, ts, k, s, v, n') },
		sub { "$all " . pick('UNION ALL', 'UNION', 'EXCEPT ALL', 'INTERSECT') . ' ' . select_from($other->()) },
		sub {
			my $y = $other->();

			"$all WHERE " . pick('', 'NOT ') . "EXISTS (SELECT FROM $y->{from} WHERE $y->{ts} = $x->{ts} AND $y->{v} > $x->{v})";
		},
		sub {
			my $y = $other->();
			my $type = pick(qw(INNER LEFT FULL));
			my $time = $type eq 'FULL' ? "coalesce($x->{ts}, $y->{ts})" : $x->{ts};

			"SELECT $x->{id}, $time AS ts, $y->{k}, $x->{s}, $y->{v}, $x->{n} FROM $x->{from} $type JOIN $y->{from} ON $x->{ts} = $y->{ts} AND $x->{k} = $y->{k}";
		})->();

	return stage($case, $sql, $x);
}

# All their state goes with the watermark.
sub over_updating_windows
{
	my ($case) = @_;
	my $window = random_window($case);
	my $scope = window_groups($case, $window);

	$scope = step_by_window($case, $scope, $window) for 1 .. between(1, 2);
	return always_exact($case, chance(0.5) ? select_from($scope) : select_from($scope, join ', ', 'ts', results($scope)) . ' GROUP BY ts');
}

1;
