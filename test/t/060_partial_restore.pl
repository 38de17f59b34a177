# Restores that stop half way, come in parts, or bring only some of a database.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $dump = $node->basedir . '/dump';
my %select = (
	copied => 'TABLE numbers',
	total => 'SELECT count(*), sum(n) FROM numbers',
	words => 'SELECT word, count(*) FROM zoo.words GROUP BY word');
my @queries = sort keys %select;
my $add_rows = "INSERT INTO numbers SELECT generate_series(1, 100); INSERT INTO zoo.words VALUES ('é'), ('b'), ('b');";

# A dump has the data of public before ours, and that of zoo after.
$node->new_database('original');
$node->sql(<<"END");
CREATE EXTENSION streaming;
CREATE TABLE numbers (n int) PARTITION BY HASH (n);
CREATE TABLE numbers_0 PARTITION OF numbers FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE SCHEMA zoo CREATE TABLE words (word text);
$add_rows
END
$node->create_query($_, $select{$_}) for @queries;
$node->sql($add_rows);
$node->call($_, @queries) for qw(process_all_available stop_query);
$node->sql($add_rows);
$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', "--file=$dump", 'original' ], 'pg_dump');

# Part of the dump, as a script.
sub script
{
	my (@options) = @_;

	PostgreSQL::Test::Utils::system_or_bail('pg_restore', "--file=$dump.sql", @options, $dump);
	return slurp_file("$dump.sql");
}

my %part = map { $_ => script("--section=$_") } qw(pre-data data post-data);
my $schema = script('--schema-only');

sub check_queries
{
	my ($label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql(<<~"END");
		SELECT streaming.start_query(name) FROM streaming.queries;
		$add_rows
		SELECT streaming.process_all_available(name) FROM streaming.queries;
		SELECT streaming.stop_query(name) FROM streaming.queries;
		END
	return $node->same_rows(join(' UNION ALL ', map { "SELECT r::text FROM $_ r" } @queries),
		join(' UNION ALL ', map { "SELECT r::text FROM ($select{$_}) r" } @queries), $label);
}

sub needs_reset
{
	my ($name, $reason) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like($node->error_of_start($name),
		qr/ERROR:  55000: .*$reason.*reset => true/s, "$name needs a reset");
}

subtest 'a restore in sections' => sub {
	$node->new_database('sections');
	$node->sql($part{$_}) for qw(pre-data data);
	is($node->sql('SELECT DISTINCT state, pid FROM streaming.queries'), 'stopped|', 'no query runs');
	like($node->error_of("SELECT streaming.$_"), qr/ERROR:  55000: .* only half restored/, "it refuses $_")
	  for "start_query('total')", "create_query('other', 'TABLE numbers')", "alter_query('total', reset => true)";
	$node->sql(<<~'END');
		SELECT 'streaming_restoring_0' || 'streaming.source_3_0'::regclass::oid AS alias \gset
		CREATE TRIGGER :alias AFTER INSERT ON zoo.words FOR EACH ROW EXECUTE FUNCTION streaming.stand_in();
		END
	$node->sql($add_rows);
	$node->sql($part{'post-data'});
	is($node->sql("SELECT count(*) FROM pg_trigger WHERE tgname ~ 'restoring'"), 0, 'no stand-in is left');
	check_queries('rows that were written meanwhile count once');
};

subtest 'writes before the data is there' => sub {
	$node->new_database('early');
	$node->sql($part{'pre-data'});
	is($node->error_of("INSERT INTO zoo.words VALUES ('early')"), '', 'a writer goes on');
	$node->sql($part{data} . $part{'post-data'});
	needs_reset('words', 'while the database was half restored');
	$node->sql("SELECT streaming.alter_query('words', reset => true)");
	check_queries('and then has the row; the others need none');
};

subtest 'triggers before data, as in a parallel restore' => sub {
	$node->new_database('parallel');
	$node->sql($part{'pre-data'});

	my $restore = $node->session;
	my $writer = $node->session;

	$restore->query_safe($part{'post-data'});
	like($node->error_of('INSERT INTO numbers VALUES (1)'), qr/ERROR:  55000: .* being restored/, 'a writer is refused');
	$node->sql(script('--data-only', '--schema=streaming'));
	like($node->error_of("SELECT streaming.start_query('total')"), qr/ERROR:  55000: .* being restored/, 'and so is a start');
	$writer->query_safe($add_rows);
	$node->sql(script('--data-only', '--schema=public', '--schema=zoo'));
	$_->quit for $restore, $writer;
	check_queries('restored rows are not captured again');
};

for my $way ([ 'plain', '' ], [ 'disabled', '', '--disable-triggers' ], [ 'replica', 'SET session_replication_role = replica;' ])
{
	my ($name, $setting, @options) = @$way;

	$node->new_database($name);
	$node->sql($schema);

	my $writer = $node->session;

	$writer->query_safe("BEGIN; $add_rows ROLLBACK");
	$node->sql($setting . script('--data-only', @options));
	$writer->query_safe($add_rows);
	$writer->quit;
	check_queries("--schema-only and then --data-only: $name");
}

subtest 'data over live queries' => sub {
	my (undef, undef, $errors) = $node->psql($node->database, script('--data-only', '--schema=streaming'), on_error_stop => 0);

	like($errors, qr/cannot restore streaming queries into a database that has some/, 'ours is refused');
	$node->sql(script('--data-only', '--table=numbers_0', '--schema=public'));
	check_queries('that of a source is new rows');
};

subtest 'a whole dump over queries that it does not have' => sub {
	$node->new_database('newer');
	$node->sql(<<~"END");
		CREATE EXTENSION streaming;
		SELECT setval('streaming.query_numbers', 10), setval('streaming.capture_numbers', 10);
		CREATE SCHEMA zoo CREATE TABLE words (word text);
		END
	$node->create_query('live', $select{words});

	my (undef, undef, $errors) = $node->psql($node->database, script(), on_error_stop => 0);

	like($errors, qr/cannot restore streaming queries into a database that has some/, 'its queries are refused');
	$node->catches_up('live', $select{words}, 'and its rows are new ones');
};

subtest 'a session that goes on with the settings of a dump' => sub {
	my $seed = $add_rows =~ s/INTO numbers/INTO public.numbers/r;

	$node->new_database('seeded');
	$node->sql($schema . script('--data-only') . "SELECT streaming.start_query(name) FROM streaming.queries; $seed");
	$node->call('stop_query', @queries);
	check_queries('its rows are captured once it has started a query');

	$node->new_database('migrated');
	$node->sql(<<~"END");
		$part{'pre-data'}
		SELECT streaming.remove_leftovers();
		SELECT streaming.create_query('live', '$select{words}', sink => 'public.words');
		SELECT streaming.process_all_available('live');
		$seed
		SELECT streaming.process_all_available('live');
		END
	$node->same_rows('TABLE public.words', $select{words}, 'or has created one');
};

subtest '--clean with only the sources' => sub {
	my @restore = ('pg_restore', '--clean', '--dbname=cleaned', "$dump.sources");

	$node->new_database('cleaned');
	$node->sql(script());
	check_queries('the queries run');
	$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', '--table=zoo.words', '--table=numbers*', "--file=$dump.sources", 'cleaned' ],
		'pg_dump');
	$node->command_fails_like([ @restore, '--exit-on-error' ], qr/cannot drop table .*streaming query "words"/, 'a table is not dropped');
	check_queries('and is still captured');

	$node->sql("UPDATE pg_trigger SET tgenabled = 'A' WHERE tgrelid = 'zoo.words'::regclass");
	$node->command_fails([ @restore, '--exit-on-error' ], 'the same after a gap');
	needs_reset('words', 'may have been missed');
};

subtest 'a schema without data' => sub {
	$node->new_database('bare');
	$node->sql($schema);
	$node->sql($add_rows);
	is($node->sql('SELECT count(*) FROM streaming.queries'), 0, 'it has no queries');
	is($node->sql('SELECT count(*) FROM streaming.change_log_1'), 0, 'and captures nothing');

	$node->create_query($_, $select{$_}, sink => "'$_'") for @queries;
	check_queries('they can be created again');
	is($node->sql('SELECT count(*) FROM streaming.remove_leftovers()'), 13, 'nine views, two triggers and two logs are left over');
	check_queries('the new ones do without those');
	$node->call('drop_query', @queries);
	is($node->error_of('DROP TABLE numbers, zoo.words, total; DROP EXTENSION streaming'), '', 'nothing else is');
};

subtest 'only the pre-data section' => sub {
	$node->new_database('first_part');
	$node->sql($part{'pre-data'});
	$node->sql("$add_rows SELECT streaming.remove_leftovers()");
	$node->create_query($_, $select{$_}, sink => "'$_'") for @queries;
	check_queries('queries can be created once the leftovers are gone');
};

subtest 'one table' => sub {
	$node->command_ok([ 'pg_dump', '--no-sync', '--table=zoo.words', "--file=$dump.table", 'original' ], 'pg_dump');
	$node->new_database('elsewhere');
	$node->sql('CREATE EXTENSION streaming; CREATE SCHEMA zoo; CREATE TABLE numbers (n int)');
	$node->create_query($_, $select{$_}) for qw(copied total);
	$node->sql("\\i $dump.table");
	$node->sql($add_rows);
	$node->create_query('words', $select{words});
	check_queries('its old trigger is harmless');

	$node->new_database('without_extension');
	$node->sql('CREATE SCHEMA zoo');
	$node->psql($node->database, "\\i $dump.table", on_error_stop => 0, stderr => \my $errors);
	like($errors, qr/schema "streaming" does not exist/, 'without the extension the trigger fails');
	is($node->sql("INSERT INTO zoo.words VALUES ('c'); SELECT count(*) FROM zoo.words"), 10, 'and the table works');
};

subtest 'a query that was dropped while pg_dump ran' => sub {
	$node->new_database('raced');
	$node->sql($part{'pre-data'} . ($part{data} =~ s/\tstreaming\.(?:query_2|query_2_sink|source_2_0)(?=\t)/\t1259/gr) . $part{'post-data'});
	check_queries('gets its views back, whatever their old OIDs now mean');
};

subtest 'another encoding' => sub {
	$node->safe_psql('postgres', "CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'");
	$node->database('latin');
	$node->sql(join '', @part{qw(pre-data data post-data)});
	needs_reset('words', 'another encoding');
	$node->sql('SELECT streaming.alter_query(name, reset => true) FROM streaming.queries');
	check_queries('and then they work');
};

$node->finish;
done_testing();
