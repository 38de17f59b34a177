# A PostgreSQL::Test::Cluster with the extension, and the checks that tests share.
#
# Methods work in the node's current database, which new_database() changes.
package StreamingNode;

use strict;
use warnings;
use parent 'PostgreSQL::Test::Cluster';

use Carp qw(croak);
use PostgreSQL::Test::Utils (); # Its functions would hide methods of the same names.
use Test::More;

my $timeout = $PostgreSQL::Test::Utils::timeout_default;

# Starts a server.  "conf" adds settings; other parameters go to init().
sub launch
{
	my ($class, $name, %params) = @_;
	my $conf = delete $params{conf} // '';
	my $self = $class->new($name);

	$self->init(%params);
	$self->append_conf('postgresql.conf', <<~"END");
		shared_preload_libraries = 'streaming'
		shared_buffers = 64MB
		max_connections = 20
		max_worker_processes = 16
		restart_after_crash = on
		log_statement = none
		statement_timeout = ${timeout}s
		timezone = 'UTC'
		$conf
		END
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

sub sql
{
	my ($self, $sql) = @_;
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

# Waits for a condition, which is a SELECT without its first word.
sub wait_until
{
	my ($self, $condition) = @_;

	$self->poll_query_until($self->database, "SELECT $condition") or croak "timed out waiting for: $condition";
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

1;
