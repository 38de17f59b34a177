# A connection to a test server, by the simple query protocol.
#
# Unlike psql it costs no process, and its caller can carry on after the server has crashed.
package Connection;

use strict;
use warnings;

use Carp qw(croak);
use IO::Select;
use IO::Socket::UNIX;
use Socket qw(MSG_NOSIGNAL);
use Time::HiRes qw(sleep time);

my $PROTOCOL = 3 << 16;
my $POLL_SECONDS = 0.01;
my $timeout = $ENV{PG_TEST_TIMEOUT_DEFAULT} || 180;

# It connects when it is first used, and again after it was lost.
sub new
{
	my ($class, $socket_path, $database) = @_;

	return bless { path => $socket_path, database => $database // 'postgres' }, $class;
}

# Whether an error means only that the server went, or is not yet back.
sub is_outage
{
	my ($error) = @_;

	return $error =~ /^(?:08006|57P0[123]):/;
}

sub _lose
{
	my ($self) = @_;

	delete $self->{socket};
	die "08006: no connection\n";
}

sub _write
{
	my ($self, $type, $body) = @_;
	my $bytes = $type . pack('N', 4 + length $body) . $body;

	while (length $bytes)
	{
		my $sent = send($self->{socket}, $bytes, MSG_NOSIGNAL) or $self->_lose;
		substr($bytes, 0, $sent, '');
	}
	return;
}

sub _read
{
	my ($self, $length) = @_;

	while (length $self->{input} < $length)
	{
		IO::Select->new($self->{socket})->can_read($timeout) or croak "timed out running: $self->{sql}";
		sysread($self->{socket}, $self->{input}, 65536, length $self->{input}) or $self->_lose;
	}
	return substr($self->{input}, 0, $length, '');
}

sub _format_row
{
	my ($body) = @_;
	my ($count, $rest) = unpack 'n a*', $body;
	my @values;

	for (1 .. $count)
	{
		my $length = unpack 'l>', substr($rest, 0, 4, '');
		push @values, $length < 0 ? '' : substr($rest, 0, $length, '');
	}
	return join '|', @values;
}

# Sends statements without waiting for them.
sub begin_query
{
	my ($self, $sql) = @_;

	$self->{sql} = $sql;
	if (!$self->{socket})
	{
		$self->{socket} = IO::Socket::UNIX->new(Peer => $self->{path}) or $self->_lose;
		$self->{input} = '';
		$self->_write('', pack('N (Z*)* x', $PROTOCOL, user => scalar getpwuid $>, database => $self->{database}));
		$self->end_query;
	}
	return $self->_write('Q', "$sql\0");
}

# Returns the rows as psql prints them, or dies with "SQLSTATE: message".  COPY FROM STDIN reads $copy_data.
sub end_query
{
	my ($self, $copy_data) = @_;
	my ($error, @rows);

	while (1)
	{
		my ($type, $length) = unpack 'a N', $self->_read(5);
		my $body = $self->_read($length - 4);

		last if $type eq 'Z';
		push @rows, _format_row($body) if $type eq 'D';
		push @{ $self->{notifications} }, [ unpack 'x4 Z* Z*', $body ] if $type eq 'A';
		if ($type eq 'G')
		{
			$self->_write('d', $copy_data);
			$self->_write('c', '');
		}
		if ($type eq 'E')
		{
			my %fields = map { unpack 'a a*' } split /\0/, $body;

			$error = "$fields{C}: $fields{M}, while running: $self->{sql}";
			$error .= "\nDETAIL: $fields{D}" if defined $fields{D};
			next if $fields{V} eq 'ERROR';
			delete $self->{socket};
			last;
		}
	}
	die "$error\n" if $error;
	return join "\n", @rows;
}

sub query
{
	my ($self, $sql, $copy_data) = @_;

	$self->begin_query($sql);
	return $self->end_query($copy_data);
}

# Returns once the backend has exited, so that nothing of the session is left.
sub disconnect
{
	my ($self) = @_;
	my $socket = delete $self->{socket} or return;

	send($socket, pack('a N', 'X', 4), MSG_NOSIGNAL);
	while (IO::Select->new($socket)->can_read($timeout))
	{
		sysread($socket, my $ignored, 65536) or return;
	}
	croak "timed out disconnecting after: $self->{sql}";
}

# Returns the channel and payload of each notification that has come since the last call.
sub notifications
{
	my ($self) = @_;

	$self->query('SELECT');
	return @{ delete $self->{notifications} // [] };
}

# Runs statements that an outage may cut short; returns whether they got through.
sub attempt
{
	my ($self, $sql) = @_;

	return 1 if eval { $self->query($sql); 1 };
	croak $@ if !is_outage($@);
	return 0;
}

# Calls a function until it returns something true, through any outage; returns that.
sub poll
{
	my ($awaited, $function) = @_;
	my $deadline = time + $timeout;

	while (time < $deadline)
	{
		my $result = eval { $function->() };

		return $result if $result;
		croak $@ if $@ && !is_outage($@);
		sleep $POLL_SECONDS;
	}
	croak "timed out waiting for: $awaited";
}

# Waits for a condition, which is a SELECT without its first word.
sub wait_until
{
	my ($self, $condition) = @_;

	return poll($condition, sub { $self->query("SELECT $condition") eq 't' });
}

# Waits until the server has ended this connection, as it does when any process crashes.
sub wait_until_lost
{
	my ($self) = @_;

	croak 'a connection that was never used cannot witness a crash' if !defined $self->{sql};
	return poll('a crash', sub { !$self->{socket} || !$self->query('SELECT true') });
}

1;
