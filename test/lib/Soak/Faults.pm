# What the soak does to its server.  Each fault returns once it has struck, with words for the log.
package Soak::Faults;

use strict;
use warnings;

use Carp qw(croak);
use Connection;
use Deadlock;
use PostgreSQL::Test::Utils qw(slurp_file);
use Time::HiRes qw(sleep);

my $LAUNCHER = "FROM pg_stat_activity WHERE backend_type = 'streaming launcher'";
my @CURABLE = qw(53100 53200 40001 40P01 58030);

sub pick
{
	my (@choices) = @_;

	return $choices[ rand @choices ];
}

sub new
{
	my ($class, $node, $writers, $queries) = @_;

	return bless { node => $node, db => $node->connection, writers => $writers, queries => $queries, servers => 0 }, $class;
}

# The primary, and a connection to it.
sub node { my ($self) = @_; return $self->{node}; }
sub db { my ($self) = @_; return $self->{db}; }

sub pid_of
{
	my ($self, $process) = @_;
	my $sql = $process eq 'launcher' ? "SELECT pid $LAUNCHER" : "SELECT pid FROM streaming.queries WHERE name = '$process'";

	return Connection::poll($sql, sub { $self->db->query($sql) });
}

sub terminate
{
	my ($self, $process) = @_;
	my $pid = $self->pid_of($process);

	$self->db->query("SELECT pg_terminate_backend($pid)");
	$self->db->wait_until("count(*) = 0 FROM pg_stat_activity WHERE pid = $pid");
	return $process;
}

# One that is in a batch.
sub end_partition_worker
{
	my ($self) = @_;
	my $function = pick(qw(pg_terminate_backend pg_cancel_backend));
	my $sql = "SELECT $function(pid) FROM pg_stat_activity WHERE backend_type = 'streaming partition worker' AND state = 'active' LIMIT 1";

	Connection::poll($sql, sub { $self->db->query($sql) eq 't' });
	return $function;
}

sub kill_outright
{
	my ($self, $process) = @_;

	# After an earlier fault, the process may be just about to exit.
	Connection::poll(
		"the death of $process",
		sub {
			my $pid = $self->pid_of($process);

			kill 'KILL', $pid;
			$self->db->wait_until("count(*) = 0 FROM pg_stat_activity WHERE pid = $pid");
			slurp_file($self->node->logfile, $self->{log_offset}) =~ /\(PID $pid\) was terminated by signal 9/;
		});
	return $process;
}

sub stop_immediately
{
	my ($self) = @_;

	$self->node->stop('immediate');
	$self->node->start;
	return '';
}

sub wait_for_writes
{
	my ($self) = @_;
	my $ticks = $self->db->query('SELECT sum(tick) FROM clocks');

	return $self->db->wait_until("sum(tick) > $ticks FROM clocks");
}

sub switch_to
{
	my ($self, $node) = @_;

	$self->node->finish;
	$self->node->clean_node;
	@$self{qw(node db)} = ($node, $node->connection);
	return $self->{writers}->point_at($node);
}

# The standby has whatever reached it.
sub promote_standby
{
	my ($self) = @_;
	my $standby = $self->node->clone('server' . ++$self->{servers});

	$standby->follow($self->node);
	$self->wait_for_writes;
	$self->node->stop('immediate');
	$standby->promote;
	$self->switch_to($standby);
	return '';
}

# The target is any byte of the WAL, so it may well be within a batch.
sub recover_to_point
{
	my ($self) = @_;
	my $copy = $self->node->clone('server' . ++$self->{servers});
	my $share = rand;
	my $start = $self->db->query('SELECT pg_current_wal_insert_lsn()');

	$self->wait_for_writes for 1 .. 2;
	my $target = $self->db->query("SELECT '$start'::pg_lsn + floor((pg_current_wal_insert_lsn() - '$start') * $share)");

	# Recovery must find a record after the target.
	$self->db->query("SELECT pg_logical_emit_message(true, 'soak', 'end')");
	$self->node->stop('immediate');
	$copy->recover_to($self->node, $target);
	$self->switch_to($copy);
	return "to $target";
}

sub wait_for_log
{
	my ($self, $pattern) = @_;

	return Connection::poll($pattern, sub { slurp_file($self->node->logfile, $self->{log_offset}) =~ $pattern });
}

# Every query fails, and some again when they are retried.
sub fill_disk
{
	my ($self) = @_;
	my $point = pick(qw(before_offset_commit after_sink after_state before_commit));
	my $errors = 3 + $self->{queries}->names;

	$self->node->arm($point, '53100', repeat => 1);
	Connection::poll("$errors errors",
		sub { $errors <= (() = slurp_file($self->node->logfile, $self->{log_offset}) =~ /ERROR:  fault at $point/g) });
	$self->node->disarm($point);
	return "at $point";
}

sub deadlock
{
	my ($self) = @_;
	my @pages = (-3, -2, -1); # which no writer has
	my $change_all = sub { $self->{writers}->add_clicks($self->db, @pages) };

	$change_all->();
	$self->db->wait_until('count = (SELECT count(*) FROM clicks WHERE page = -1) FROM keyed WHERE page = -1');
	Deadlock::provoke($self->node, 'keyed', [ map { "page = $_" } @pages ], $change_all)->query('COMMIT');
	$self->wait_for_log(qr/ERROR:  deadlock detected/);
	return '';
}

sub shut_down_without_standby
{
	my ($self) = @_;

	$self->db->query("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
	$self->db->query('SELECT pg_reload_conf()');
	$self->db->wait_until("count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
	sleep(rand 0.2);
	$self->node->stop('fast');
	$self->node->reset_settings;
	$self->node->start;
	return '';
}

# Each query loads its state again at every turn.
sub run_short_of_workers
{
	my ($self) = @_;

	$self->db->query($_) for 'ALTER SYSTEM SET streaming.max_workers = 3', 'SELECT pg_reload_conf()';
	$self->db->wait_until("count(*) <= 3 FROM pg_stat_activity WHERE backend_type = 'streaming worker'");
	$self->wait_for_queries;
	$self->db->query($_) for 'ALTER SYSTEM RESET streaming.max_workers', 'SELECT pg_reload_conf()';
	return '';
}

sub strike_at
{
	my ($self, $point) = @_;
	my $action = pick(pick(@CURABLE), 'exit', 'crash');
	my $helper = $self->node->connection;
	my @names = $self->{queries}->names;
	my $name = pick(@names);

	# Not every query has state to recover.
	$name = pick(qw(keyed sessions outer_join chained)) if $point eq 'recovery_state';
	my $pid = $self->pid_of($name);

	$self->node->arm($point, $action, query => $name);
	$helper->attempt("SELECT pg_terminate_backend($pid)") if $point =~ /^recovery/;
	Connection::poll(
		$point,
		sub {
			# A caller need not wait for 32 batches to get a cleanup.
			$helper->attempt("SELECT streaming.process_all_available('$name')") if $point =~ /^cleanup/;
			!-e $self->node->fault_file($point);
		});
	$self->db->wait_until_lost if $action eq 'crash';
	return "$action in $name";
}

# Each with its name, its share of a long run, and a function.
sub kinds
{
	my ($self) = @_;
	my @names = $self->{queries}->names;
	my $has_crews = $ENV{PARTITIONS} && ($ENV{PARTITION_WORKERS} || 'on') eq 'on';

	return (
		[ 'terminate a worker', 10, sub { $self->terminate(pick(@names)) } ],
		[ 'kill a worker', 7, sub { $self->kill_outright(pick(@names)) } ],
		[ 'terminate the launcher', 4, sub { $self->terminate('launcher') } ],
		[ 'kill the launcher', 4, sub { $self->kill_outright('launcher') } ],
		[ 'stop immediately', 6, sub { $self->stop_immediately } ],
		[ 'promote a standby', 3, sub { $self->promote_standby } ],
		[ 'recover to a point in time', 3, sub { $self->recover_to_point } ],
		[ 'fill the disk', 4, sub { $self->fill_disk } ],
		[ 'deadlock with a reader', 4, sub { $self->deadlock } ],
		[ 'shut down with the synchronous standby down', 4, sub { $self->shut_down_without_standby } ],
		[ 'run short of workers', 2, sub { $self->run_short_of_workers } ],
		$has_crews ? [ 'end a partition worker', 10, sub { $self->end_partition_worker } ] : (),
		map { $self->point_kind($_) } $self->node->fault_points);
}

sub point_kind
{
	my ($self, $point) = @_;

	return [ "fault point $point", 4, sub { $self->strike_at($point) } ];
}

sub inflict
{
	my ($self, $kind) = @_;

	$self->db->wait_until('true');
	$self->{log_offset} = -s $self->node->logfile;
	return $kind->[2]->();
}

# Waits, without calling on them, until all queries have committed another batch.
sub wait_for_queries
{
	my ($self) = @_;
	my $now = Connection::poll('the server', sub { $self->db->query('SELECT now()') });
	my $behind = <<~"END";
		SELECT name, state, error_message FROM streaming.queries q
		WHERE NOT EXISTS (SELECT FROM streaming.commit_log c WHERE c.name = q.name AND batch_timestamp > '$now')
		END
	my $left = '';

	eval {
		Connection::poll(
			'the queries',
			sub {
				$self->{writers}->check_alive;
				$left = $self->db->query($behind);
				croak 'a query has ended' if $left =~ /\|(?:failed|stopped)\|/;
				$left eq '';
			});
	} or croak "$@These have not resumed:\n$left\n";
	return;
}

1;
