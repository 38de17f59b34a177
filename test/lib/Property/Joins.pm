# Steps that combine two streams.
package Property::Joins;

use strict;
use warnings;

use Exporter           qw(import);
use List::Util         qw(max shuffle);
use Property::Grouping qw(random_window windowed);
use Property::Random   qw(between chance pick some interval);
use Property::Scope    qw(stage select_from select_list from_item nested);

our @EXPORT_OK = qw(stream_join stream_union window_join join_using);

sub shifted
{
	my ($time, $length) = @_;
	return $time if $length == 0;
	return "$time - " . interval(-$length) if $length < 0;
	return pick("$time + " . interval($length), "$time + " . interval($length), interval($length) . " + $time");
}

# Some way to write that "early" is before "late" + "length", or not after it.
sub precedes
{
	my ($case, $early, $late, $length) = @_;
	my $equal = pick('', '=');
	my ($lesser, $greater) = @{ pick([ $early, shifted($late, $length) ], [ shifted($early, -$length), $late ]) };

	if (chance(0.15))
	{
		# Infinite times cannot be subtracted.
		$case->{finite} = 1;
		($lesser, $greater) = @{ pick([ "$early - $late", interval($length) ], [ interval(-$length), "$late - $early" ]) };
	}
	return pick("$lesser <$equal $greater", "$greater >$equal $lesser");
}

# Returns how far apart the times of a pair can be, and the conditions.
sub time_bounds
{
	my ($case, $x, $y) = @_;
	my $low = between(-5, 2) * $case->{unit};
	my $high = $low + between(1, 7) * $case->{unit};
	my $reach = max(abs $low, abs $high);

	return (0, "$x = $y") if chance(0.08);
	return ($reach, "$y BETWEEN " . shifted($x, $low) . ' AND ' . shifted($x, $high)) if chance(0.25);
	return ($reach, "$x BETWEEN " . shifted($y, -$high) . ' AND ' . shifted($y, -$low)) if chance(0.2);
	return ($reach, precedes($case, $y, $x, $high), precedes($case, $x, $y, -$low));
}

# Makes "ts" a bound of the row's window.
sub by_window
{
	my ($case, $input, $window, $bound) = @_;
	my $scope = windowed($case, $input, $window);

	return stage(
		$case, select_from({ %$scope, ts => $scope->{$bound} }), $scope,
		lag => $scope->{lag} + $window->{size},
		tight => 0,
		ordered => 0);
}

sub other_conditions
{
	my ($x, $y, $needs_key) = @_;
	my @keys = ("$x->{k} = $y->{k}", "$y->{k} = $x->{k}", "$x->{k} = $y->{k} AND $x->{s} = $y->{s}", "$x->{k}::bigint = $y->{v}");

	return (
		$needs_key || chance(0.9) ? pick(@keys) : (),
		chance(0.3) ? pick("$x->{v} <= $y->{v}", "$x->{id} <> $y->{id}", "$x->{v} > 1", "$y->{v} > 1", "($x->{v} > 4 OR $y->{s} = 'a')") : ());
}

# The columns show which two rows were paired.
sub paired
{
	my ($x, $y, $type) = @_;
	my $side = pick($x, $y, $type eq 'LEFT' ? ($x, $x) : $type eq 'RIGHT' ? ($y, $y) : ());

	return (
		id => "(coalesce($x->{id}, -1) * 101 + coalesce($y->{id}, -1))",
		ts => chance($type eq 'FULL' ? 0.5 : 0.1) ? "coalesce($x->{ts}, $y->{ts})" : $side->{ts},
		k => pick($side->{k}, "coalesce($x->{k}, $y->{k})"),
		s => $x->{s},
		v => $y->{v},
		n => pick($x->{n}, $y->{n}));
}

# "type" is INNER, LEFT, RIGHT, FULL, EXISTS or NOT EXISTS.  "expiring" says whose
# rows the time conditions let go: those of both, left or neither.
sub stream_join
{
	my ($case, $x, $y, $type, $expiring) = @_;
	my $bounded = $expiring eq 'both';
	my ($reach, @on) = (0);

	# Only the condition of an inner join may hold a subquery.
	($x, $y) = map { $type ne 'INNER' && $_->{v} =~ /SELECT/ ? nested($case, $_) : $_ } $x, $y;

	if ($bounded && chance(0.2))
	{
		my @window = (random_window($case, pick(qw(tumble tumble hop))), pick(qw(window_start window_end)));

		($x, $y) = map { by_window($case, $_, @window) } $x, $y;
		@on = ("$x->{ts} = $y->{ts}");
	}
	else
	{
		# A WHERE clause would come after the outer join, and not before it.
		$x = nested($case, $x) if @{ $x->{where} } && $type =~ /RIGHT|FULL/;
		$y = nested($case, $y) if @{ $y->{where} } && $type =~ /LEFT|FULL/;
		($reach, @on) = time_bounds($case, $x->{ts}, $y->{ts}) if $bounded;
		@on = precedes($case, $y->{ts}, $x->{ts}, $reach = between(0, 4) * $case->{unit}) if $expiring eq 'left';
	}

	# PostgreSQL runs a full join only if it has an equality.
	@on = shuffle @on, other_conditions($x, $y, !$bounded || $case->{large} || $type eq 'FULL');
	$case->{keeps_state} ||= !$bounded;

	my $prompt = $x->{prompt} && $y->{prompt} && ($type eq 'INNER' || $type eq 'EXISTS');
	my %scope = (%$x, prompt => $prompt, timed => $bounded, tight => 0, ordered => 0, lag => $x->{lag} + $y->{lag} + $reach + 1000);
	my @where = (@{ $x->{where} }, @{ $y->{where} });

	if ($type =~ /EXISTS/)
	{
		my $test = "$type (" . select_from({ %$y, where => [ @{ $y->{where} }, @on ] }, pick('1', '*', $y->{v})) . ')';

		$test = "($x->{k}, $x->{s}) IN (" . select_from($y, "$y->{k}, $y->{s}") . ')' if $type eq 'EXISTS' && $expiring eq 'neither' && chance(0.5);

		return { %scope, where => [ @{ $x->{where} }, $test ] };
	}
	push @where, splice @on, between(0, scalar @on) if $type eq 'INNER';

	my $join = @on ? "$type JOIN " . from_item($y) . ' ON ' . join(' AND ', @on) : 'CROSS JOIN ' . from_item($y);

	return { %scope, paired($x, $y, $type), from => "$x->{from} $join", where => \@where };
}

# Both streams and their windows in one FROM clause.
sub window_join
{
	my ($case, @inputs) = @_;
	my $window = random_window($case);
	my ($x, $y) = map { windowed($case, $_, $window) } @inputs;
	my @bounds = some(1, 2, qw(window_start window_end));
	my @on = shuffle((map { "$x->{$_} = $y->{$_}" } @bounds), other_conditions($x, $y, 1));

	return {
		%$x, paired($x, $y, 'INNER'),
		from => "$x->{from}, $y->{from}",
		where => [ @{ $x->{where} }, @{ $y->{where} }, @on ],
		ts => pick($x, $y)->{ pick(@bounds) },
		lag => 2 * $window->{size} + 1000,
		tight => 0,
		ordered => 0,
	};
}

# Equal windows, as merged columns.
sub join_using
{
	my ($case, $type, @inputs) = @_;
	my $window = random_window($case);
	my ($x, $y) = map { windowed($case, $_, $window) } @inputs;

	($x, $y) = map { stage($case, select_from($_, select_list($_) . ', window_start, window_end'), $_) } $x, $y;
	return {
		%$x, paired($x, $y, $type),
		from => "$x->{from} $type JOIN $y->{from} USING (" . join(', ', shuffle 'k', 'window_end', chance(0.5) ? 'window_start' : ()) . ')',
		k => 'k',
		ts => 'window_end',
		prompt => $type eq 'INNER',
		lag => 1000,
		tight => 0,
		ordered => 0,
	};
}

sub stream_union
{
	my ($case, $all, @scopes) = @_;
	my %promises = (ordered => 0, lag => max map { $_->{lag} } @scopes);
	my @selects = map { select_from({ %$_, $all ? () : (id => '0::bigint'), chance(0.2) ? (n => $_->{v}) : () }) } @scopes;

	for my $promise (qw(prompt timed tight))
	{
		$promises{$promise} = !grep { !$_->{$promise} } @scopes;
	}
	$case->{keeps_state} ||= !$all && !$promises{timed};

	# A last UNION also removes the duplicates of those before it.
	my $sql = shift @selects;

	while (my $select = shift @selects)
	{
		$sql .= ($all || (@selects && chance(0.5)) ? ' UNION ALL ' : ' UNION ') . $select;
	}
	return stage($case, $sql, \%promises);
}

1;
