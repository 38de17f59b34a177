# A Citus coordinator and its workers, each a StreamingNode.  They reach each other through their sockets.
package CitusCluster;

use strict;
use warnings;

use PostgreSQL::Test::Utils ();
use StreamingNode;
use Test::More;

sub skip_all_without_citus
{
	my ($sharedir) = PostgreSQL::Test::Utils::run_command([ 'pg_config', '--sharedir' ]);

	plan skip_all => 'Citus is not installed' if !-e "$sharedir/extension/citus.control";
	return;
}

# Starts a server that has both extensions, and is not yet part of the cluster.
sub _launch_node
{
	my ($self, $name) = @_;
	my $node = StreamingNode->new($name);

	$node->init(allows_streaming => 'logical');
	$node->configure(<<~"END", 'citus');
		max_connections = 60
		max_prepared_transactions = 60
		max_wal_senders = 10
		max_replication_slots = 10
		max_worker_processes = 32
		log_replication_commands = off
		citus.enable_statistics_collection = off
		citus.local_hostname = '@{[ $node->host ]}'
		citus.node_conninfo = 'sslmode=disable'
		citus.shard_count = 4
		$self->{conf}
		END
	$node->start;
	$node->sql('CREATE EXTENSION citus');
	return $node;
}

# "workers" says how many, 2 by default.  "conf" adds settings to every node.
sub launch
{
	my ($class, %params) = @_;
	my $self = bless { conf => $params{conf} // '', workers => [] }, $class;
	my $coordinator = $self->{coordinator} = $self->_launch_node('coordinator');

	$coordinator->sql(sprintf "SELECT citus_set_coordinator_host('%s', %d)", $coordinator->host, $coordinator->port);
	$self->add_worker for 1 .. $params{workers} // 2;
	$coordinator->sql('CREATE EXTENSION streaming');
	return $self;
}

sub add_worker
{
	my ($self) = @_;
	my $worker = $self->_launch_node('worker' . (1 + @{ $self->{workers} }));

	$self->{coordinator}->sql(sprintf "SELECT citus_add_node('%s', %d)", $worker->host, $worker->port);
	push @{ $self->{workers} }, $worker;
	return $worker;
}

sub coordinator
{
	my ($self) = @_;

	return $self->{coordinator};
}

sub workers
{
	my ($self) = @_;

	return @{ $self->{workers} };
}

sub nodes
{
	my ($self) = @_;

	return ($self->coordinator, $self->workers);
}

# The id of a table's first shard on a node.
sub shard_on
{
	my ($self, $table, $node) = @_;

	return $self->coordinator->sql("SELECT min(shardid) FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) "
		  . "JOIN pg_dist_node USING (groupid) WHERE logicalrelid = '$table'::regclass AND nodeport = @{[ $node->port ]}");
}

# The mode is "block_writes" or "force_logical".
sub move_command
{
	my ($shard, $from, $to, $mode) = @_;

	return sprintf "SELECT citus_move_shard_placement(%d, '%s', %d, '%s', %d, '%s')", $shard, $from->host, $from->port, $to->host, $to->port, $mode;
}

sub move_shard
{
	my ($self, @arguments) = @_;

	return $self->coordinator->sql(move_command(@arguments));
}

# Lets a query of citus_create_query catch up, and compares its sink with a batch SELECT.  Citus cannot run
# every SELECT, so that reads copies of the tables.
sub catches_up
{
	my ($self, $sink, $select, %params) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $name = $params{name} // $sink;
	my $session = $self->coordinator->connection;

	$session->query("SELECT streaming.citus_process_all_available('$name')");
	$session->query("CREATE TEMP TABLE $_ AS SELECT * FROM public.$_") for grep { $select =~ /\b$_\b/ } split /\n/,
	  $session->query('SELECT logicalrelid FROM pg_dist_partition');
	$session->query("CREATE TEMP TABLE expected AS $select");

	my $columns = $session->query(q{SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'expected'::regclass AND attnum > 0});
	my ($actual, $expected) = map { [ sort split /\n/, $session->query("SELECT $columns FROM $_") ] } $sink, 'expected';

	$session->disconnect;
	return is_deeply($actual, @$expected ? $expected : ['some rows'], $params{label} // "$name equals its batch SELECT");
}

sub finish
{
	my ($self) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$_->finish for $self->nodes;
	return;
}

1;
