# Under concurrent writers, a query of each kind goes through faults of every kind, and stays exact.
#
# SOAK_FAULTS says how many: by default, each kind once.  SOAK_SEED fixes their order and victims, but not
# the moment at which they strike.
use strict;
use warnings;

use List::Util qw(shuffle);
use Soak::Faults;
use Soak::Queries;
use Soak::Writers;
use StreamingNode;
use Test::More;
use Time::HiRes qw(time);

my $CHECK_EVERY = 50;

# The share of faults that strike while the queries may still be recovering from the one before.
my $OVERLAP = 0.3;

my $seed = $ENV{SOAK_SEED} // 1;
die "SOAK_SEED and SOAK_FAULTS must be whole numbers\n" if grep { !/^\d+$/ } $seed, $ENV{SOAK_FAULTS} // 0;

my $first = StreamingNode->launch('server0', allows_streaming => 1, extra => ['--wal-segsize=1'], conf => <<'END');
max_worker_processes = 24
max_prepared_transactions = 5
shared_buffers = 32MB
wal_keep_size = 64MB
autovacuum_naptime = 5s
deadlock_timeout = 50ms
END
$first->fault_points or plan skip_all => 'the build has no fault points';

my $queries = Soak::Queries->create($first->connection, 10 * ($ENV{SOAK_FAULTS} || 20));
my $writers = Soak::Writers->start($first, $seed);
my $faults = Soak::Faults->new($first, $writers, $queries);
my @kinds = $faults->kinds;
my $count = $ENV{SOAK_FAULTS} || @kinds;
my $started = time;

srand($seed);
my @weighted = map { ($_) x $_->[1] } @kinds;
my @plan = (shuffle(@kinds), map { Soak::Faults::pick(@weighted) } @kinds + 1 .. $count);
my @seeds = map { int rand 2**31 } @plan;

sub check
{
	my ($number, $last) = @_;

	$faults->wait_for_queries;
	my $db = $writers->pause($faults->node);

	$db->query("ROLLBACK PREPARED 'long'") if $number <= $CHECK_EVERY;
	$writers->stop if $last;
	$queries->drain($db, $last);
	my $differences = $queries->differences($db, $last);

	die "$differences\n" if $differences ne '';
	pass("every sink equals its batch SELECT after $number faults");
	diag sprintf '%d faults, %d s, %d rows', $number, time - $started, $db->query('SELECT count(*) FROM clicks')
	  if $ENV{SOAK_FAULTS};
	return;
}

sub go_through
{
	my ($number) = @_;
	my $kind = $plan[ $number - 1 ];

	# The test modules draw random numbers too, and not always as many.
	srand($seeds[ $number - 1 ]);
	my $overlap = rand() < $OVERLAP;
	my $details = $faults->inflict($kind);

	note sprintf 'fault %d, at %.1f s: %s %s', $number, time - $started, $kind->[0], $details;
	return check($number, $number == $count) if $number % $CHECK_EVERY == 0 || $number == $count;
	return $overlap || $faults->wait_for_queries;
}

# Up to the first check, a long transaction keeps dead rows, and holes among the chunks' ids, from going the usual way.
$faults->db->query("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'long'");
$faults->wait_for_queries;
for my $number (1 .. $count)
{
	next if eval { go_through($number); 1 };
	diag "SOAK_SEED=$seed SOAK_FAULTS=$count failed at fault $number ($plan[$number - 1][0]):\n$@";
	fail("fault $number");
	$writers->stop;
	last;
}

$faults->node->finish;
done_testing();
