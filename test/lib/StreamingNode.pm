# A PostgreSQL::Test::Cluster with the extension, and the checks that tests share.
#
# Methods work in the node's current database, which new_database() changes.
package StreamingNode;

use strict;
use warnings;
use parent 'PostgreSQL::Test::Cluster';

use Carp qw(croak);
use Connection;
use InitdbTemplate;
use PostgreSQL::Test::Utils (); # Its functions would hide methods of the same names.
use Test::More;
use Time::HiRes ();

my $timeout = $PostgreSQL::Test::Utils::timeout_default;

# These two as in test/server.
my $libraries = ($ENV{STATE_PROVIDER} // '') eq 'rocksdb' ? 'streaming, streaming_rocksdb' : 'streaming';

sub default_settings
{
	my %settings = (default_state_provider => $ENV{STATE_PROVIDER}, state_cache_size => $ENV{STATE_CACHE_SIZE});

	@settings{qw(default_partitions debug_partition_workers)} = ($ENV{PARTITIONS}, $ENV{PARTITION_WORKERS} || 'on') if $ENV{PARTITIONS};

	return join "\n", map { "streaming.$_ = $settings{$_}" } grep { $settings{$_} } sort keys %settings;
}

sub init
{
	my ($self, %params) = @_;
	my $init = sub { $self->SUPER::init(%params) };
	my $is_plain = !$self->install_path && !grep { !/^(?:allows_streaming|has_archiving)$/ } keys %params;

	return $is_plain ? InitdbTemplate::reuse_in($self->data_dir, $init) : $init->();
}

# Writes the settings that tests share, and then "conf".  Other libraries are preloaded before ours.
sub configure
{
	my ($self, $conf, @other_libraries) = @_;

	return $self->append_conf('postgresql.conf', <<~"END");
		shared_preload_libraries = '@{[ join ', ', @other_libraries, $libraries ]}'
		shared_buffers = 64MB
		max_connections = 20
		max_worker_processes = 16
		restart_after_crash = on
		log_statement = none
		statement_timeout = ${timeout}s
		timezone = 'UTC'
		@{[ default_settings() ]}
		$conf
		END
}

# Starts a server.  "conf" adds settings; other parameters go to init().
sub launch
{
	my ($class, $name, %params) = @_;
	my $conf = delete $params{conf} // '';
	my $self = $class->new($name);

	$self->init(%params);
	$self->configure($conf);
	$self->start;
	$self->sql('CREATE EXTENSION streaming');
	return $self;
}

# Stops the server, and checks that nothing crashed or leaked but what a test killed.
sub finish
{
	my ($self) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$self->stop;
	my @trouble = grep { /TRAP:|PANIC:|terminated by signal (?!9:)|\bleak(s|ed)?\b|still active/ }
	  split /\n/, PostgreSQL::Test::Utils::slurp_file($self->logfile);
	return is(join("\n", @trouble), '', 'no crash or leak in the log of ' . $self->name);
}

sub database
{
	my ($self, $name) = @_;

	$self->{database} = $name if defined $name;
	return $self->{database} // 'postgres';
}

sub new_database
{
	my ($self, $name) = @_;

	$self->safe_psql('postgres', "CREATE DATABASE $name");
	return $self->database($name);
}

# Whether psql would do more than pass on one statement, and print its rows.
sub _needs_psql
{
	my ($sql) = @_;

	return $sql =~ /;\s*\S|\\|\bCOPY\b|[^[:ascii:]]/i || grep { $ENV{$_} } qw(PGOPTIONS PGUSER PGCLIENTENCODING);
}

# Runs a script in a session of its own.  Starting psql costs more than most statements do.
sub sql
{
	my ($self, $sql) = @_;

	if (!_needs_psql($sql))
	{
		my $connection = $self->connection;
		my $rows = eval { $connection->query($sql) };
		my $error = $@;

		$connection->disconnect;
		return $rows // croak $error;
	}

	my ($status, $output, $errors) = $self->psql($self->database, $sql);

	croak "$errors\nwhile running: $sql" if $status != 0;
	return $output;
}

# What a failing script prints, with its SQLSTATE; empty if it succeeds.
sub error_of
{
	my ($self, $sql) = @_;
	my ($status, undef, $errors) = $self->psql($self->database, "\\set VERBOSITY verbose\n$sql");

	return $status != 0 ? $errors : '';
}

sub session
{
	my ($self) = @_;
	my $session = $self->background_psql($self->database);

	$session->set_query_timer_restart;
	$session->query_safe('SET client_min_messages = warning');
	return $session;
}

sub socket_path
{
	my ($self) = @_;

	return $self->host . '/.s.PGSQL.' . $self->port;
}

sub connection
{
	my ($self) = @_;

	return Connection->new($self->socket_path, $self->database);
}

# Waits for a condition, which is a SELECT without its first word.
sub wait_until
{
	my ($self, $condition) = @_;
	my $deadline = time + $timeout;
	my $pause = 0.02;

	# An error may pass too: the server may be restarting, or a table yet to come.
	while ((my $answer = eval { $self->sql("SELECT $condition") } // $@) ne 't')
	{
		croak "timed out waiting for: $condition\nlast answer: $answer" if time > $deadline;
		Time::HiRes::sleep($pause);
		$pause += 0.02 if $pause < 0.1;
	}
	return;
}

# Arguments are SQL expressions, by name.
sub create_query
{
	my ($self, $name, $select, %arguments) = @_;
	my $rest = join '', map { ", $_ => $arguments{$_}" } sort keys %arguments;

	return $self->sql("SELECT streaming.create_query('$name', \$query\$$select\$query\$$rest)");
}

# Calls a function of the extension on each of the queries.
sub call
{
	my ($self, $function, @names) = @_;

	return $self->sql(join '', map { "SELECT streaming.$function('$_');" } @names);
}

# The error with which a query fails once it is started.
sub error_of_start
{
	my ($self, $name) = @_;

	return $self->error_of("SELECT streaming.start_query('$name'); SELECT streaming.process_all_available('$name')");
}

# Expressions over the query's row of streaming.queries.
sub status
{
	my ($self, $name, $columns) = @_;

	return $self->sql("SELECT $columns FROM streaming.queries WHERE name = '$name'");
}

sub wait_for_status
{
	my ($self, $name, $condition) = @_;

	return $self->wait_until("$condition FROM streaming.queries WHERE name = '$name'");
}

# Checks that two SELECTs give the same rows, equally often, and that there are some.
sub same_rows
{
	my ($self, $actual, $expected, $label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is($self->sql(<<~"END"), '', $label);
		WITH actual AS ($actual), expected AS ($expected)
		(SELECT 'missing ' || r::text FROM (TABLE expected EXCEPT ALL TABLE actual) r LIMIT 5) UNION ALL
		(SELECT 'extra ' || r::text FROM (TABLE actual EXCEPT ALL TABLE expected) r LIMIT 5) UNION ALL
		SELECT 'nothing to compare' WHERE NOT EXISTS (TABLE expected)
		END
}

# Lets a query catch up, and compares the sink of its name with a batch SELECT.
sub catches_up
{
	my ($self, $name, $select, $label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$self->call('process_all_available', $name);
	return $self->same_rows("TABLE $name", $select, $label);
}

# Makes batches wait as they write to this sink, until the session returned quits.
sub hold_sink
{
	my ($self, $sink) = @_;
	my $session = $self->session;

	$session->query_safe("BEGIN; LOCK TABLE $sink IN SHARE MODE");
	return $session;
}

sub wait_until_held
{
	my ($self, $name) = @_;

	return $self->wait_for_status($name, "pg_blocking_pids(pid) <> '{}'");
}

# Copies a running server, which needs allows_streaming.  The copy is not started.
sub clone
{
	my ($self, $name) = @_;
	my $copy = StreamingNode->new($name);

	PostgreSQL::Test::Utils::system_or_bail('pg_basebackup', '--no-sync', '--no-manifest', '--checkpoint=fast',
		'--pgdata=' . $copy->data_dir, '--dbname=' . $self->connstr('postgres'));
	$copy->append_conf('postgresql.conf', 'port = ' . $copy->port);
	$copy->reset_settings;
	$copy->database($self->database);
	return $copy;
}

# Undoes every ALTER SYSTEM, from the next start on.
sub reset_settings
{
	my ($self) = @_;

	truncate $self->data_dir . '/postgresql.auto.conf', 0 or croak "could not reset the settings: $!";
	return;
}

# Starts a clone as a standby.
sub follow
{
	my ($self, $primary) = @_;

	$self->append_conf('postgresql.auto.conf',
		"primary_conninfo = '" . $primary->connstr . ' application_name=' . $self->name . "'");
	$self->set_standby_mode;
	return $self->start;
}

# Starts a clone, which replays the WAL that its origin has kept up to a position, and then opens for writing.
sub recover_to
{
	my ($self, $origin, $lsn) = @_;

	$self->append_conf('postgresql.auto.conf', <<~"END");
		restore_command = 'cp "@{[ $origin->data_dir ]}/pg_wal/%f" "%p" 2>/dev/null'
		recovery_target_lsn = '$lsn'
		recovery_target_action = promote
		END
	$self->set_recovery_mode;
	$self->start;
	return $self->wait_until('NOT pg_is_in_recovery()');
}

# The names of the fault points; none in an ordinary build.  Those of partition workers come only with "partition", and then alone.
sub fault_points
{
	my ($self, %options) = @_;
	my (undef, $names, $errors) = $self->psql($self->database, <<~'END');
		CREATE FUNCTION pg_temp.points() RETURNS text LANGUAGE c AS 'streaming', 'streaming_fault_points';
		SELECT pg_temp.points();
		END

	croak $errors if $errors ne '' && $errors !~ /could not find function "streaming_fault_points"/;
	return grep { $options{partition} ? /^partition_/ : !/^partition_/ } split ' ', $names;
}

sub fault_file
{
	my ($self, $point) = @_;

	return $self->data_dir . "/streaming_fault.$point";
}

# The action is a SQLSTATE, "exit", "crash" or "pause".  It strikes once, or with "repeat", until disarm().
# With "query", a name, other queries pass.
sub arm
{
	my ($self, $point, $action, %options) = @_;
	my $query = $options{query} ? $self->sql("SELECT query FROM streaming.query_definitions WHERE name = '$options{query}'") : 0;
	my $repeat = $options{repeat} || $action eq 'pause' ? 1 : 0;
	my $file = $self->fault_file($point);

	PostgreSQL::Test::Utils::append_to_file("$file.new", "$action $query $repeat");
	rename "$file.new", $file or croak "could not arm $point: $!";
	return;
}

sub disarm
{
	my ($self, $point) = @_;

	unlink $self->fault_file($point) or croak "could not disarm $point: $!";
	return;
}

1;
