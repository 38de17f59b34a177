# The rows of a stream, in the order of their arrival, which "id" numbers.
#
# Times lie on the case's grid or just beside it, as do the bounds of windows
# and joins, so that rows often fall exactly on a boundary.
package Property::Rows;

use strict;
use warnings;

use Exporter         qw(import);
use List::Util       qw(max shuffle);
use Property::Random qw(between chance pick time_text);

our @EXPORT_OK = qw(random_rows mark_of);

sub mark_of
{
	my ($greatest, $delay) = @_;
	return $greatest - $greatest % 1000 - $delay;
}

sub or_null
{
	my ($value) = @_;
	return chance(0.1) ? 'NULL' : $value;
}

sub random_values
{
	my ($case) = @_;
	return join ', ',
	  or_null(between(0, $case->{keys})),
	  or_null(pick("'a'", "'b'", "'ab'", "'B'", "''", "repeat('long ', 30)")),
	  or_null(between(-2, 9)),
	  or_null(pick('1', '1.0', '1.00', '-0.5', '2.25', '1e20', between(-999, 999) / 100));
}

sub random_time
{
	my ($case, $clock, $delay) = @_;
	my $reach = $delay / $case->{unit} + ($case->{late} && chance(0.4) ? pick(4, 12, 30) : 0);
	my $beside = chance(0.7) ? 0 : pick(1, -1, 999, 1000, -1000, between(0, $case->{unit}));

	return $clock - between(0, $reach) * $case->{unit} + $beside;
}

# Each row is {time, sql}; "time" is undefined if it is NULL or infinite.
sub random_rows
{
	my ($case, $delay, $count, $history) = @_;
	my $clock = $case->{epoch};
	my ($greatest, @rows);

	for (1 .. $count)
	{
		$clock += $case->{unit} * pick(1, 1, 1, 2, 3, 9) if chance($case->{pace});

		my $time = random_time($case, $clock, $delay);
		my $values = random_values($case);

		($time, $values) = @{ $rows[ -between(1, @rows > 3 ? 3 : 1) ] }{qw(time values)} if @rows && chance(0.2);
		$time = undef if chance(0.04);
		if (defined $time)
		{
			$time = max($time, mark_of($greatest, $delay) + 1) if defined $greatest && !$case->{late};
			$greatest = max($time, $greatest // $time);
		}
		push @rows, { time => $time, values => $values };
	}

	# History is never late, whatever its order.
	@rows[ 0 .. $history - 1 ] = shuffle @rows[ 0 .. $history - 1 ] if chance(0.7);

	my $id = 0;
	for my $row (@rows)
	{
		my $time = defined $row->{time} ? time_text($row->{time}) : pick('NULL', 'NULL', $case->{finite} ? () : "'infinity'");

		$row->{sql} = '(' . ++$id . ", $time, $row->{values})";
	}
	return \@rows;
}

1;
