# Processes that write to whichever server is the primary, at a modest pace, and carry on through outages.
#
# Each has a clock, which it sets one tick past the slowest in the transaction that writes rows of that
# tick.  So however they stall, and whatever a recovery cuts off, no row is over two ticks behind another.
package Soak::Writers;

use strict;
use warnings;

use Carp qw(croak);
use Connection;
use POSIX qw(WNOHANG);
use Time::HiRes qw(sleep);

my @COMMIT_MODES = qw(on local off); # a writer for each
my $MEAN_PAUSE_SECONDS = 0.08;

# More than a chunk holds, so that a rollback leaves a hole among the chunks' ids.
my $MANY_ROWS = 1100;

my $WRITING_LOCK = 1;

# Times repeat, and visitors come and go.
sub make_row
{
	my ($tick) = @_;
	my $seconds = $tick + int(rand 4) / 4;
	my $time = POSIX::strftime('%F %T', gmtime int $seconds) . sprintf('.%02d+00', 100 * ($seconds - int $seconds));

	return [ $time, 5 * int($tick / 4) + int rand 15, int rand 50, int rand 1000 ];
}

sub insert
{
	my ($db, $table, $tick, $count) = @_;
	my @rows = map { make_row($tick) } 1 .. $count;
	my $target = "$table (ts, visitor, page, amount)";

	return $db->query("COPY $target FROM STDIN", join '', map { join("\t", @$_) . "\n" } @rows) if rand() < 0.3;
	return $db->query("INSERT INTO $target VALUES " . join ', ', map { "('" . join("', '", @$_) . "')" } @rows);
}

sub use_savepoint
{
	my ($db, $tick) = @_;
	my $undone = rand() < 0.5;

	$db->query('SAVEPOINT part');
	insert($db, 'clicks', $tick, $undone && rand() < 0.2 ? $MANY_ROWS : 2);
	$db->query($undone ? 'ROLLBACK TO part' : 'RELEASE part');
	return insert($db, 'clicks', $tick, 1);
}

sub write_once
{
	my ($db, $writer) = @_;
	my $gid = "'writer $writer'";

	# It was left by the last turn, or found by a recovery.
	$db->query((rand() < 0.7 ? 'COMMIT' : 'ROLLBACK') . " PREPARED $gid")
	  if $db->query("SELECT true FROM pg_prepared_xacts WHERE gid = $gid");

	my $tick = $db->query(<<~"END");
		BEGIN;
		SET LOCAL synchronous_commit = '$COMMIT_MODES[$writer]';
		DO 'BEGIN PERFORM pg_advisory_xact_lock_shared($WRITING_LOCK); END';
		UPDATE clocks SET tick = (SELECT min(tick) + 1 FROM clocks) WHERE writer = $writer RETURNING tick
		END
	my $fate = rand;

	insert($db, 'clicks', $tick, rand() < ($fate < 0.1 ? 0.2 : 0.004) ? $MANY_ROWS : 1 + int rand 12);
	use_savepoint($db, $tick) if rand() < 0.2;
	insert($db, 'orders', $tick, 1 + int rand 2) if rand() < 0.6;
	return $db->query($fate < 0.1 ? 'ROLLBACK' : $fate < 0.25 ? "PREPARE TRANSACTION $gid" : 'COMMIT');
}

sub keep_writing
{
	my ($link, $writer, $seed, $parent) = @_;
	my $db = Connection->new($link);

	srand($seed * @COMMIT_MODES + $writer);
	while (getppid() == $parent)
	{
		eval { write_once($db, $writer); 1 } or Connection::is_outage($@) or croak $@;
		sleep(rand(2 * $MEAN_PAUSE_SECONDS));
	}
	return;
}

sub start
{
	my ($class, $node, $seed) = @_;
	my $self = bless { link => $node->host . '/primary', pids => [] }, $class;
	my $parent = $$;

	$node->sql("CREATE TABLE clocks AS SELECT writer, 0 AS tick FROM generate_series(0, $#COMMIT_MODES) writer");
	$self->point_at($node);
	for my $writer (0 .. $#COMMIT_MODES)
	{
		my $pid = fork // croak "could not fork: $!";

		if ($pid == 0)
		{
			# The handlers for signals and for the exit are the parent's, and would stop its servers.
			local @SIG{qw(TERM INT __DIE__)} = ('DEFAULT') x 3;
			eval { keep_writing($self->{link}, $writer, $seed, $parent); 1 } or print {*STDERR} "writer $writer: $@";
			POSIX::_exit(1);
		}
		push @{ $self->{pids} }, $pid;
	}
	return $self;
}

sub point_at
{
	my ($self, $node) = @_;

	unlink $self->{link};
	symlink $node->socket_path, $self->{link} or croak "could not link to the server's socket: $!";
	return;
}

sub check_alive
{
	my ($self) = @_;

	waitpid($_, WNOHANG) == 0 or die "a writer met an error; see the test's log\n" for @{ $self->{pids} };
	return;
}

# Waits for open and prepared transactions, and keeps writers out for as long as the connection returned lasts.
sub pause
{
	my ($self, $node) = @_;
	my $db = $node->connection;

	$db->query("SELECT pg_advisory_lock($WRITING_LOCK)");
	return $db;
}

# Adds a click on each page, on behalf of the first writer.
sub add_clicks
{
	my ($self, $db, @pages) = @_;

	return $db->query(<<~"END");
		INSERT INTO clicks (ts, visitor, page, amount)
		SELECT to_timestamp(tick), -1, page, 1
		FROM (SELECT tick FROM clocks WHERE writer = 0 FOR UPDATE) c, unnest(ARRAY[@{[ join ', ', @pages ]}]) page
		END
}

sub stop
{
	my ($self) = @_;

	kill 'KILL', @{ $self->{pids} };
	waitpid $_, 0 for @{ $self->{pids} };
	return;
}

1;
