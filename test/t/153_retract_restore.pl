# Restores of a retract source that come in parts, or bring only a partition.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $dump = $node->basedir . '/dump';
my $select = 'SELECT n % 3 AS key, count(*), sum(n) FROM numbers GROUP BY 1';
my $change = 'INSERT INTO numbers SELECT generate_series(1, 200); UPDATE numbers SET n = n + 50 WHERE n % 4 = 0; DELETE FROM numbers WHERE n % 7 = 0;';

# A dump has the triggers of "low" before its parent's, and those of "rest" after.
$node->new_database('original');
$node->sql(<<"END");
CREATE EXTENSION streaming;
CREATE TABLE numbers (n int) PARTITION BY RANGE (n);
CREATE TABLE low PARTITION OF numbers FOR VALUES FROM (0) TO (100);
CREATE TABLE rest PARTITION OF numbers DEFAULT;
SELECT streaming.create_query('inserted', 'SELECT count(*) FROM numbers');
SELECT streaming.materialize('totals', '$select');
$change
SELECT streaming.process_all_available(name), streaming.stop_query(name) FROM streaming.queries;
$change
END
$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', "--file=$dump", 'original' ], 'pg_dump');

sub script
{
	my (@options) = @_;

	PostgreSQL::Test::Utils::system_or_bail('pg_restore', "--file=$dump.sql", @options, $dump);
	return slurp_file("$dump.sql");
}

my %part = map { $_ => script("--section=$_") } qw(pre-data data post-data);

sub check_query
{
	my ($label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql("TRUNCATE low; $change TRUNCATE rest; $change");
	$node->call('start_query', 'totals');
	$node->catches_up('totals', $select, $label);
	return $node->call('stop_query', 'totals');
}

sub needs_reset
{
	my ($reason, $label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like($node->error_of_start('totals'),
		qr/ERROR:  55000: .*$reason.*reset => true/s, $label);
}

$node->new_database('sections');
$node->sql($part{$_}) for qw(pre-data data);
$node->sql($change);
$node->sql($part{'post-data'});
is($node->sql("SELECT count(*) FROM pg_trigger WHERE tgname ~ 'restoring'"), 0, 'no stand-in is left');
check_query('updates and deletes before the post-data section count');

subtest 'one partition, into the live table' => sub {
	$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', '--table=low', "--file=$dump.low", 'original' ], 'pg_dump');
	$node->command_ok([ 'pg_restore', '--exit-on-error', '--clean', '--dbname=sections', "$dump.low" ], 'pg_restore --clean');
	$node->call('start_query', 'totals');
	$node->catches_up('totals', $select, 'its rows replace the old ones');
	check_query('and it is covered');
};

for my $command ('TRUNCATE low', 'DROP TABLE rest')
{
	$node->new_database(lc $command =~ s/ .*//r);
	$node->sql($part{$_}) for qw(pre-data data);
	$node->sql($command);
	$node->psql($node->database, $part{'post-data'}, on_error_stop => 0, stderr => \my $errors);
	needs_reset('half restored', "$command before the post-data section needs a reset");
	$node->call($_, 'inserted') for qw(start_query process_all_available stop_query);
	cmp_ok($node->sql('TABLE inserted'), '>=', 400, 'but not for an insert-only query');
}

$node->new_database('data_later');
$node->sql(script('--schema-only'));
$node->sql(script('--data-only', '--disable-triggers'));
check_query('--schema-only and then --data-only');

$node->new_database('never_started');
$node->sql(script());
$node->sql('CREATE ROLE leaver; ALTER TABLE low OWNER TO leaver; DROP OWNED BY leaver');
needs_reset('may have been missed', 'a partition that goes unfollowed just after a restore is a gap');

$node->new_database('bare');
$node->sql(script('--schema-only') . 'SELECT streaming.remove_leftovers()');
is($node->sql("SELECT count(*) FROM pg_trigger WHERE tgname ~ 'capture|truncate'"), 0, 'leftovers include the TRUNCATE triggers');

$node->finish;
done_testing();
