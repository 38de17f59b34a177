# What a later release has stored is refused as such, not as damage, and nothing is lost.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('later_formats');
my $select = 'SELECT k, count(*) FROM events GROUP BY k';
my $insert = 'INSERT INTO events SELECT i % 3 FROM generate_series(1, 10) i';
my @queries = qw(memory btree);

$node->sql("CREATE TABLE events (k integer); $insert");
$node->create_query($_, $select, options => qq{'{"state_provider": "$_", "partitions": 1}'}) for @queries;
$node->call('process_all_available', @queries);
$node->call('stop_query', @queries);
$node->sql($insert);

my $session = $node->session;
my $log = $session->query_safe('SELECT change_log FROM streaming.captured_tables');

sub crc32c
{
	my ($bytes) = @_;
	my $crc = 0xFFFFFFFF;

	for my $byte (unpack 'C*', $bytes)
	{
		$crc ^= $byte;
		$crc = ($crc >> 1) ^ ($crc & 1) * 0x82F63B78 for 1 .. 8;
	}
	return $crc ^ 0xFFFFFFFF;
}

# The bytes after a checksum, which also covers a key.  They start with the format.
sub sealed
{
	my ($key, $format, $rest) = @_;

	return pack('L', crc32c($key . $format . $rest)) . $format . $rest;
}

# Replaces the data of each row by what a function makes of it and of the further columns.
sub rewrite
{
	my ($table, $columns, $function) = @_;

	for my $row (split /\n/, $session->query_safe("SELECT ctid, encode(data, 'hex'), $columns FROM $table"))
	{
		my ($ctid, $hex, @values) = split /[|]/, $row;
		my $data = unpack 'H*', $function->(pack('H*', $hex), @values);

		$session->query_safe("UPDATE $table SET data = '\\x$data' WHERE ctid = '$ctid'");
	}
	return;
}

# Each of these stores a thing in the format that it is given.
sub set_chunks
{
	my ($format) = @_;

	return rewrite($log, 'id', sub { substr($_[0], 0, 4) . sealed('', pack('S', $format), substr $_[0], 10) });
}

sub set_pieces
{
	my ($format) = @_;

	return rewrite(
		'streaming.state_pieces',
		'store, operator_id, partition, version, kind, piece',
		sub { sealed(pack('q5', @_[ 2 .. 6 ]) . $_[1], pack('S', $format), substr $_[0], 6) });
}

sub set_blocks
{
	my ($format) = @_;

	return rewrite('streaming.state_blocks', "encode(address, 'hex')", sub { sealed(pack('H*', $_[1]), pack('L', $format), substr $_[0], 8) });
}

sub set_positions
{
	my ($format) = @_;

	for my $old (split /\n/, $session->query_safe('SELECT DISTINCT released FROM streaming.source_positions'))
	{
		my $text = $old =~ s/^v\d+(.*) crc=\w+$/v$format$1/r;
		my $new = sprintf '%s crc=%08x', $text, crc32c($text);

		$session->query_safe("UPDATE streaming.source_positions SET released = '$new' WHERE released = '$old'");
	}
	return;
}

sub set_column
{
	my ($table, $column, $value) = @_;

	return sub { $session->query_safe("UPDATE streaming.$table SET $column = " . sprintf $value, @_) };
}

my $set_definitions = set_column('query_definitions', 'format', '%d');
my @cases = (
	[ 'memory', 'a chunk of rows', 1, \&set_chunks ],
	[ 'memory', 'a piece of state', 1, \&set_pieces ],
	[ 'btree', 'a row of btree state', 1, \&set_blocks ],
	[ 'memory', 'a source position', 1, \&set_positions ],
	[ 'memory', 'a log entry', 1, set_column('batch_offsets', 'format', '%d') ],
	[ 'memory', 'a log entry', 1, set_column('batch_commits', 'format', '%d') ],
	[ 'memory', 'the definition of a streaming query', 1, $set_definitions ],
	[ 'memory', 'the fingerprint of a streaming query', 3, set_column('query_definitions', 'fingerprint', q{regexp_replace(fingerprint, '\d+', '%d')}) ]);

for my $case (@cases)
{
	my ($name, $what, $known, $set_format) = @$case;

	$set_format->(12);
	like(
		$node->error_of_start($name),
		qr/0A000.*cannot read $what in format 12.*reads format $known.*HINT:  Install the release/s,
		"$what is refused");
	is($node->status($name, 'state'), 'failed', 'the query fails, and is still listed');
	$node->call('stop_query', $name);
	$set_format->($known);
}

$node->call('start_query', @queries);
$node->catches_up($_, $select, "$_ has lost nothing") for @queries;
$node->call('stop_query', @queries);

$set_definitions->(12);
like($node->error_of("SELECT streaming.alter_query('memory', reset => true)"), qr/0A000.*in format 12/s, 'a later definition is not altered');
$node->call('drop_query', @queries);
is($node->sql('SELECT count(*) FROM streaming.queries'), 0, 'but can be dropped');

$session->quit;
$node->finish;
done_testing();
