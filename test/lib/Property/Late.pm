# Families with rows that are really late.  Their batch forms read "arrivals",
# which has each row of stream "a" with the watermark that judged it.  Besides
# what Property::Families lists, they return
#
#   setup    SQL that the batch form needs
#   dropped  a query for the number of rows dropped as late
#   options  for create_query
package Property::Late;

use strict;
use warnings;

use Exporter           qw(import);
use Property::Grouping qw(random_window windowed results random_keys having random_gap session_select);
use Property::Random   qw(chance pick some);
use Property::Scope    qw(source select_from filtered);

our @EXPORT_OK = qw(late_stream arrivals late_windows late_sessions late_duplicates);

sub late_stream
{
	my ($case) = @_;
	my $scope = source($case, 'a');

	# The models take a step for each row.
	@$case{qw(late large)} = (1, 0);
	return chance(0.3) ? filtered($case, $scope) : $scope;
}

sub arrivals
{
	my ($scope, @conditions) = @_;
	return { %$scope, from => $scope->{from} =~ s/^a /arrivals /r, where => [ @{ $scope->{where} }, @conditions ] };
}

sub closing
{
	my ($mode) = @_;
	return (mode => $mode, due => $mode eq 'append' ? 'window_end <= $1' : 'true', exact => 1);
}

sub late_windows
{
	my ($case) = @_;
	my $mode = pick(qw(append append update update complete));
	my $window = random_window($case);
	my $scope = windowed($case, late_stream($case), $window);
	my $keys = join ', ', 'window_end', chance(0.5) ? 'window_start' : (), random_keys($scope, 0);
	my $list = join ', ', $keys, results($scope);
	my $grouping = " GROUP BY $keys" . having($scope);
	my $is_late = $mode eq 'complete' ? 'false' : 'window_end <= late_watermark';

	return {
		sql => [ map { select_from($_, $list) . $grouping } $scope, arrivals($scope, "NOT ($is_late)") ],
		dropped => select_from(arrivals($scope, $is_late), 'count(*)'),
		closing($mode),
	};
}

sub late_sessions
{
	my ($case) = @_;
	my $mode = pick(qw(append update));
	my $scope = late_stream($case);
	my $gap = random_gap($case, $scope);
	my $valid = arrivals($scope, 'isfinite(ts)', "ts + $gap > ts");
	my $sql = session_select(
		$case, $scope,
		keys => ['k'],
		gap => $gap,
		list => sub { join ', ', 'window_start', 'window_end', 'k', results($scope) },
		model => '(SELECT a.*, window_start, window_end FROM a JOIN replay_sessions() USING (id))');

	return {
		sql => $sql,
		setup => 'CREATE VIEW session_input AS ' . select_from($valid, "$scope->{alias}.*, ts + $gap AS reach"),
		dropped => 'SELECT count(*) FROM session_input WHERE reach <= late_watermark',
		closing($mode),
	};
}

sub late_duplicates
{
	my ($case) = @_;
	my $scope = late_stream($case);
	my $kind = pick('time in key', 'time selected', 'no time', 'within watermark');
	my $keys = join ', ', some(1, 2, qw(k s v)), $kind eq 'time in key' ? 'ts' : ();
	my $list = "DISTINCT ON ($keys) id, k, s, v" . ($kind eq 'no time' ? '' : ', ts');
	my $is_late = $kind eq 'no time' ? 'false' : 'ts <= late_watermark';
	my $timely = arrivals($scope, "($is_late) IS NOT TRUE");
	my %query = (mode => 'append', due => 'true', exact => 1, dropped => select_from(arrivals($scope, $is_late), 'count(*)'));

	if ($kind eq 'within watermark')
	{
		return {
			%query,
			sql => [ select_from($scope, $list), 'SELECT id, k, s, v, ts FROM a WHERE id IN (SELECT replay_duplicates(delay) FROM streams)' ],
			setup => 'CREATE VIEW duplicate_input AS ' . select_from($timely, "id, ts, evicted_to, ROW($keys)::text AS key"),
			options => { dedup_within_watermark => 'true' },
		};
	}
	$case->{keeps_state} = $kind ne 'time in key';
	return { %query, sql => [ select_from($scope, $list), select_from($timely, $list) . " ORDER BY $keys, id" ] };
}

1;
