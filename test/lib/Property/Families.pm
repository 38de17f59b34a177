# The families of queries.  Each returns a query and what its sink must hold:
#
#   sql      the SELECT, or a pair of it and its batch form
#   mode     the output mode
#   due      a condition, with the watermark as $1: these rows of the batch result must be in the sink
#   exact    and no others may be; otherwise any of the batch result may
#   pending  the sink is only known once the watermark is infinite
#   limit    the sink stops at this many rows
#   refused  create_query must refuse it
package Property::Families;

use strict;
use warnings;

use Exporter           qw(import);
use List::Util         qw(first);
use Property::Frames   qw(frames_stage closed_stage);
use Property::Grouping qw(random_window windowed results random_keys grouped_select session_select window_stage session_stage distinct_stage);
use Property::Joins    qw(stream_join stream_union window_join join_using);
use Property::Late     qw(late_windows late_sessions late_duplicates);
use Property::Random   qw(between chance pick some interval);
use Property::Ranking  qw(top_rows top_of_windows);
use Property::Scope    qw(source stage select_from select_list nested filtered static_join stateless);
use Property::Updating qw(over_updates over_updating_windows without_static_having);

our @EXPORT_OK = qw(@FAMILIES);

sub stream
{
	my ($case, $table) = @_;
	return stateless($case, source($case, $table), pick(0, 1, 2));
}

sub any_mode
{
	return pick(qw(append append update complete));
}

sub rows_of
{
	my ($scope) = @_;
	my $due = $scope->{timed} ? 'ts + ' . interval($scope->{lag}) . ' <= $1' : 'false';

	return {
		sql => select_from($scope, select_list($scope, 'ts', some(2, 5, qw(id k s v n)))),
		mode => 'append',
		$scope->{prompt} ? (due => 'true', exact => 1) : (due => $due),
	};
}

# For a query whose "window_end" is that of a window over the scope.
sub closing
{
	my ($scope, $mode) = @_;

	return (mode => $mode, due => 'true', exact => 1, pending => !$scope->{prompt}) if $mode ne 'append';
	return (mode => $mode, due => 'window_end + ' . interval($scope->{lag}) . ' <= $1', exact => $scope->{tight});
}

sub groups_of
{
	my ($case, $scope, $mode, %part) = @_;

	$case->{keeps_state} = 1;
	return { sql => grouped_select($scope, keys => [ random_keys($scope, 1) ], %part), closing($scope, $mode) };
}

sub windows_of
{
	my ($case, $input, $mode, %part) = @_;
	my $window = $part{window} // random_window($case);
	my $then_join = chance(0.1);
	my $scope = windowed($case, $input, $window, $then_join);
	my ($start, $end) = @$scope{qw(window_start window_end)};

	$scope = static_join($case, $scope) if $then_join;
	$scope->{where} = [ @{ $scope->{where} }, "$scope->{ts} > $start" ] if chance(0.1);
	$scope->{v} = "($scope->{v} + ($scope->{ts} + " . interval($case->{unit}) . " < $end)::int)" if chance(0.1);

	my ($always, $shown) = @{
		pick(
			[ [ $start, $end ], [ $start, $end ] ],
			[ [$end], [$end] ],
			[ [$start], [ "$start + " . interval($window->{size}) . ' AS window_end' ] ])
	};
	my @keys = random_keys($scope, $part{sets} ? 1 : 0);

	$case->{keeps_state} ||= !$scope->{timed};
	return { sql => grouped_select($scope, %part, keys => \@keys, always => $always, shown => $shown), closing($scope, $mode) };
}

sub instants_of
{
	my ($case, $scope, $mode) = @_;
	my @keys = random_keys($scope, 0);

	return { sql => grouped_select($scope, keys => \@keys, always => [ $scope->{ts} ], shown => ["$scope->{ts} AS window_end"]), closing($scope, $mode) };
}

# Some grouping sets lack the window, so their groups stay open.
sub rolled_up_windows
{
	my ($case) = @_;
	my $scope = windowed($case, stream($case), random_window($case));

	return groups_of($case, $scope, changing_mode(), sets => 1, keys => [ shuffled_pair($scope->{window_start}, $scope->{k}) ]);
}

# Stateless steps can drop or repeat the row of a group that changes.
sub after_groups
{
	my ($case, $grouping) = @_;
	my $mode = any_mode();
	my $query = rows_of(stateless($case, $grouping->($case, stream($case)), 3));

	return $mode eq 'append' ? { %$query, exact => 1 } : { %$query, mode => $mode, due => 'true', exact => 1 };
}

sub sessions_of
{
	my ($case, $scope, $mode) = @_;
	my @keys = some(0, 2, qw(k s));
	my $list = sub { join ', ', 'window_start', 'window_end', @{ $_[0] }{@keys}, results($_[0]) };

	return { sql => session_select($case, $scope, keys => \@keys, list => $list), closing($scope, $mode) };
}

sub random_join
{
	my ($case, $x, $y, @types) = @_;
	return stream_join($case, $x, $y, pick(@types ? @types : ('INNER', 'INNER', 'LEFT', 'RIGHT', 'FULL', 'EXISTS', 'NOT EXISTS')), 'both');
}

sub unbounded_join
{
	my ($case) = @_;

	$case->{large} = 0;
	return stream_join($case, stream($case), stream($case), pick(qw(INNER INNER EXISTS)), 'neither') if !$case->{watermark} || chance(0.3);
	return stream_join($case, stream($case), stream($case), pick('INNER', 'LEFT', 'EXISTS', 'NOT EXISTS'), 'left');
}

sub joined_windows
{
	my ($case) = @_;
	my @inputs = (stream($case), stream($case));
	my $scope = chance(0.5) ? window_join($case, @inputs) : join_using($case, pick(qw(INNER LEFT RIGHT FULL)), @inputs);

	return chance(0.5) ? rows_of($scope) : instants_of($case, nested($case, $scope), 'append');
}

sub windows_then_join
{
	my ($case) = @_;
	my $windows = windowed($case, stream($case), random_window($case));
	my $x = stage($case, select_from($windows, select_list($windows) . ', window_end'), $windows, ordered => 0);
	my $y = nested($case, stream($case));
	my $scope = random_join($case, $x, $y, 'INNER', 'LEFT', 'EXISTS', 'NOT EXISTS');

	# A join on equal windows has hidden that column.
	$scope->{ts} = "$x->{alias}.window_end" if $scope->{alias} eq $x->{alias};
	return instants_of($case, $scope, 'append');
}

sub random_union
{
	my ($case) = @_;
	return stream_union($case, chance(0.6), map { stream($case) } 1 .. between(2, 3));
}

# Up to "depth" stateful steps, whose rows are final and keep an event time.
sub chain
{
	my ($case, $depth) = @_;

	return stream($case) if $depth == 0;

	my $scope = chain($case, $depth - 1);
	my $step = pick(
		sub { distinct_stage($case, $scope) },
		sub { window_stage($case, $scope) },
		sub { session_stage($case, $scope) },
		sub { random_join($case, shuffled_pair($scope, chain($case, between(0, $depth - 1)))) },
		sub { stream_union($case, chance(0.6), shuffled_pair($scope, chain($case, between(0, $depth - 1)))) });

	return stateless($case, $step->(), 1);
}

# In update mode an aggregate's rows are taken back.  No static table may follow, and a time bound evicts nothing.
sub after_chain
{
	my ($case, $last_step, $depth, $mode) = @_;

	$case->{no_static_tables} = $mode eq 'update';

	my $query = $last_step->($case, chain($case, $depth), $mode);

	$case->{keeps_state} ||= $mode eq 'update' && $case->{has_groups};
	return $mode eq 'update' ? without_static_having($case, $query) : $query;
}

sub window_functions
{
	my ($case) = @_;
	my $input = chain($case, pick(0, 0, 1));

	return rows_of(frames_stage($case, $input, 1)) if chance(0.3);

	my $scope = chance(0.3) ? closed_stage($case, $input) : frames_stage($case, $input, 0);

	return chance(0.3) ? windows_of($case, $scope, 'append') : rows_of($scope);
}

sub shuffled_pair
{
	my @pair = @_;
	return chance(0.5) ? @pair : reverse @pair;
}

# One stateful step that holds no row back, as complete mode needs.
sub prompt_step
{
	my ($case) = @_;
	return pick(
		sub { distinct_stage($case, stream($case)) },
		sub { random_join($case, stream($case), stream($case), qw(INNER EXISTS)) },
		\&random_union)->($case);
}

sub totals
{
	my ($case, $scope) = @_;
	my $list = "$scope->{k} AS k, $scope->{s} AS s, count(*) AS id, sum($scope->{v}) AS v";

	return stage($case, select_from($scope, $list) . ' GROUP BY 1, 2', $scope)->{from} =~ s/ AS .*//r;
}

sub over_totals
{
	my ($case) = @_;
	my $scope = stream($case);
	my $totals = totals($case, $scope);
	my $sql = pick(
		sub { "SELECT k, s, v FROM $totals t ORDER BY v DESC, k, s LIMIT " . between(1, 5) . pick('', ' OFFSET 1') },
		sub { "SELECT k, id FROM $totals t ORDER BY id DESC FETCH FIRST 2 ROWS WITH TIES" },
		sub { "SELECT k, s, rank() OVER (PARTITION BY k ORDER BY v), sum(id) OVER () FROM $totals t" },
		sub { "SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY s ORDER BY v, k) AS place FROM $totals t) r WHERE place <= 2" },
		sub { "SELECT DISTINCT ON (k) k, s, v FROM $totals t ORDER BY k, v DESC, s" },
		sub { "SELECT id, count(*), max(v) FROM $totals t GROUP BY id" },
		sub { "SELECT k, s, id FROM $totals t WHERE id >= (SELECT avg(id) FROM $totals u)" },
		sub { "SELECT k, t.s, t.v, u.id FROM $totals t FULL JOIN " . totals($case, stream($case)) . ' u USING (k)' },
		sub { "SELECT d.name, t.v FROM d LEFT JOIN $totals t USING (k)" },
		sub {
			select_from($scope, "$scope->{k} AS k, count(*), rank() OVER (ORDER BY sum($scope->{v}))") . ' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3';
		})->();

	return { sql => $sql, mode => 'complete', due => 'true', exact => 1 };
}

# Windows that nest in larger ones close in the same batch as those.
sub nested_windows
{
	my ($case) = @_;
	my $inner = random_window($case, 'tumble');
	my $scope = window_stage($case, stream($case), $inner, 'window_start');

	return windows_of($case, { %$scope, lag => 0, tight => 1 }, 'append', window => { %$inner, size => $inner->{size} * between(1, 3) });
}

sub limited
{
	my ($case) = @_;
	my $query = pick(sub { rows_of(stream($case)) }, sub { rows_of(chain($case, 1)) }, sub { windows_of($case, stream($case), 'append') })->();
	my $limit = pick(0, 1, between(2, 40), between(2, 40));

	$case->{keeps_state} = 1;
	return { %$query, sql => [ "$query->{sql} LIMIT $limit", $query->{sql} ], limit => $limit };
}

# Joins are where the order of arrival is most easily lost.
sub ordered_stream
{
	my ($case) = @_;
	my $input = filtered($case, source($case));
	my $joined = first { $_->{ordered} } map { static_join($case, $input) } 1 .. 2;

	return $joined // $input;
}

# LIMIT and OFFSET count rows in their order of arrival.
sub first_rows
{
	my ($case) = @_;
	my $scope = ordered_stream($case);
	my $sql = select_from($scope);
	my $limit = pick('LIMIT ' . between(1, 30), 'OFFSET ' . between(1, 10), 'LIMIT ' . between(1, 30) . ' OFFSET ' . between(1, 10));

	$case->{keeps_state} = 1;
	return stage($case, [ "$sql $limit", "$sql ORDER BY $scope->{id} $limit" ], $scope);
}

sub never_final
{
	my ($case) = @_;
	my $scope = stream($case);
	my $sql = pick(
		sub { grouped_select($scope, keys => [ random_keys($scope, 0) ]) },
		sub { select_from(stream_join($case, $scope, stream($case), pick('LEFT', 'RIGHT', 'FULL', 'NOT EXISTS'), 'neither'), '1 AS one') },
		sub { 'SELECT d.name FROM d LEFT JOIN (' . select_from($scope) . ') t ON t.k = d.k' },
		sub { select_from($scope) . ' ORDER BY v LIMIT 3' })->();

	return { sql => $sql, mode => 'append', refused => 1 };
}

sub changing_mode
{
	return pick(qw(update complete));
}

# A family's name, whether it needs a watermark, and its generator.
our @FAMILIES = (
	[ 'stateless', 0, sub { rows_of(stateless($_[0], source($_[0]), 5)) } ],
	[ 'static join', 0, sub { rows_of(stateless($_[0], static_join($_[0], stream($_[0])), 1)) } ],
	[ 'keyed aggregate', 0, sub { groups_of($_[0], stream($_[0]), changing_mode()) } ],
	[ 'global aggregate', 0, sub { groups_of($_[0], stream($_[0]), changing_mode(), keys => []) } ],
	[ 'grouping sets', 0, sub { groups_of($_[0], stream($_[0]), changing_mode(), sets => 1) } ],
	[ 'tumble', 1, sub { windows_of($_[0], stream($_[0]), any_mode(), window => random_window($_[0], 'tumble')) } ],
	[ 'hop', 1, sub { windows_of($_[0], stream($_[0]), any_mode(), window => random_window($_[0], 'hop')) } ],
	[ 'windowed grouping sets', 1, sub { windows_of($_[0], stream($_[0]), any_mode(), sets => 1) } ],
	[ 'rolled-up windows', 1, \&rolled_up_windows ],
	[ 'instants', 1, sub { instants_of($_[0], stream($_[0]), any_mode()) } ],
	[ 'after windows', 1, sub { after_groups($_[0], \&window_stage) } ],
	[ 'over aggregates', 0, \&over_totals ],
	[ 'late windows', 1, \&late_windows ],
	[ 'session', 1, sub { sessions_of($_[0], stream($_[0]), any_mode()) } ],
	[ 'after sessions', 1, sub { after_groups($_[0], \&session_stage) } ],
	[ 'late sessions', 1, \&late_sessions ],
	[ 'distinct', 0, sub { rows_of(distinct_stage($_[0], pick(\&stream, \&ordered_stream)->($_[0]))) } ],
	[ 'late duplicates', 1, \&late_duplicates ],
	[ 'inner join', 1, sub { rows_of(random_join($_[0], stream($_[0]), stream($_[0]), qw(INNER))) } ],
	[ 'outer join', 1, sub { rows_of(random_join($_[0], stream($_[0]), stream($_[0]), qw(LEFT RIGHT FULL))) } ],
	[ 'exists', 1, sub { rows_of(random_join($_[0], stream($_[0]), stream($_[0]), 'EXISTS', 'NOT EXISTS')) } ],
	[ 'unbounded join', 0, sub { rows_of(unbounded_join($_[0])) } ],
	[ 'join on windows', 1, \&joined_windows ],
	[ 'windows, then join', 1, \&windows_then_join ],
	[ 'three streams', 1, sub { rows_of(random_join($_[0], shuffled_pair(random_join($_[0], stream($_[0]), stream($_[0])), stream($_[0])))) } ],
	[ 'union', 0, sub { rows_of(random_union($_[0])) } ],
	[ 'limit', 1, \&limited ],
	[ 'first rows', 1, sub { chance(0.5) ? rows_of(first_rows($_[0])) : windows_of($_[0], first_rows($_[0]), any_mode()) } ],
	[ 'nested windows', 1, \&nested_windows ],
	[ 'chain', 1, sub { rows_of(chain($_[0], between(2, 3))) } ],
	[ 'chain, then windows', 1, sub { after_chain($_[0], \&windows_of, between(1, 2), pick(qw(append append append update))) } ],
	[ 'chain, then sessions', 1, sub { after_chain($_[0], \&sessions_of, 1, pick(qw(append append append update))) } ],
	[ 'chain, then groups', 1, sub { chance(0.5) ? groups_of($_[0], prompt_step($_[0]), 'complete') : after_chain($_[0], \&groups_of, 1, 'update') } ],
	[ 'over updates', 0, \&over_updates ],
	[ 'over updating windows', 1, \&over_updating_windows ],
	[ 'top rows', 0, \&top_rows ],
	[ 'top of windows', 1, \&top_of_windows ],
	[ 'window functions', 1, \&window_functions ],
	[ 'never final', 1, \&never_final ],);

1;
