# A restored or cloned database has its queries stopped, and they resume where they were.
# With OLD_BINDIR, the dumps go from the oldest major to the one under test.
use strict;
use warnings;

use OldNode;
use SampleDatabase qw(create_sample identities resume_all check_sinks drop_everything);
use StreamingNode;
use Test::More;

my $origin = OldNode->launch('origin');
my $target = StreamingNode->launch('target');
my $dump = $target->basedir . '/dump';

create_sample($origin, 'sample');
$origin->drop_unknown_options('sample');
my $before = identities($origin);

sub dump_origin
{
	my (@options) = @_;

	return $target->command_ok([ 'pg_dump', '--no-sync', @options, $origin->connstr('sample') ], "pg_dump $options[0]");
}

sub restore
{
	my ($database, @options) = @_;

	$target->new_database($database);
	return $target->command_ok([ 'pg_restore', '--exit-on-error', "--dbname=$database", @options ], 'pg_restore');
}

sub check_copy
{
	my ($node, $identities) = @_;

	is($node->sql('SELECT DISTINCT state, pid FROM streaming.queries'), 'stopped|', 'queries are stopped');
	is(identities($node), $identities, 'they keep their ids, owners, positions and backlogs') if defined $identities;
	$node->sql('SELECT add_rows(100)');
	resume_all($node);
	check_sinks($node, 'they resume');
	return drop_everything($node);
}

subtest 'pg_dumpall' => sub {
	$target->command_ok([ 'pg_dumpall', '--no-sync', '--exclude-database=postgres', "--file=$dump.all", '--dbname=' . $origin->connstr ],
		'pg_dumpall');

	# The role that made the cluster is there already.
	$target->sql(PostgreSQL::Test::Utils::slurp_file("$dump.all") =~ s/^CREATE ROLE (?!analyst).*//mr);
	$target->database('sample');
	check_copy($target, $before);
};

subtest 'a plain dump, in one transaction, and then rows from the same session' => sub {
	dump_origin('--format=plain', "--file=$dump.sql");
	$target->new_database('plain');
	$target->sql('ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC');
	$target->sql("BEGIN;\n\\i $dump.sql\nSELECT public.add_rows(100); COMMIT");
	is($target->sql(q{SELECT count(*), count(relacl) FROM pg_class WHERE relname ~ '^(change_log_\d+|source_\d+_\d+)$'}),
		'30|0', 'default privileges do not reach logs and views');
	check_copy($target);
};

subtest 'no owners, more renames, and a second dump' => sub {
	dump_origin('--format=custom', "--file=$dump");
	restore('unowned', '--no-owner', $dump);
	is($target->sql('SELECT DISTINCT owner = current_user FROM streaming.queries'), 't', 'queries belong to whoever restored them');
	$target->sql(<<~'END');
		SELECT add_rows(100);
		ALTER TYPE mood RENAME VALUE 'sad' TO 'merry';
		ALTER TYPE mood RENAME VALUE 'fine' TO 'sad';
		ALTER TYPE mood ADD VALUE 'fine';
		ALTER TYPE tag RENAME ATTRIBUTE feeling TO parity;
		SELECT add_rows(100);
		CREATE TABLE unused (a int);
		ALTER TABLE unused RENAME a TO b;
		END
	$target->command_ok([ 'pg_dump', '--no-sync', '--inserts', '--exclude-table=unused', "--file=$dump.2", 'unowned' ], 'pg_dump');
	$target->new_database('second');
	$target->sql("\\i $dump.2");
	check_copy($target);
};

subtest 'over a live database' => sub {
	restore('live', '--single-transaction', $dump);
	for my $options ([], [ '--if-exists', '--single-transaction' ], [ '--if-exists', '--jobs=3' ])
	{
		resume_all($target);
		$target->sql('SELECT add_rows(10)');
		$target->command_ok([ 'pg_restore', '--exit-on-error', '--clean', @$options, '--dbname=live', $dump ], "--clean @$options");
	}
	$target->wait_until("NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'streaming worker')");
	check_copy($target, $before);
};

subtest 'in parallel, under writers and batches' => sub {
	my $writer = $origin->session;
	my $open = $origin->session;

	# The ids of these chunks are drawn, but they are in no dump.
	$origin->sql('CREATE TABLE finished (); BEGIN; SELECT add_rows(2100); ROLLBACK');
	$open->query_safe('BEGIN; SELECT add_rows(2100)');
	$writer->query_until(qr/writing/, <<~'END');
		\echo writing
		DO $$ BEGIN WHILE NOT EXISTS (TABLE finished) LOOP PERFORM add_rows(3), change_rows(), pg_sleep(0.02); COMMIT; END LOOP; END $$;
		END
	$origin->wait_for_status('copied', 'total_input_rows > 300');
	dump_origin('--format=directory', '--jobs=2', '--exclude-table=finished', "--file=$dump.d");
	$origin->sql('INSERT INTO finished DEFAULT VALUES');
	$_->quit for $writer, $open;

	restore('parallel', '--jobs=4', "$dump.d");
	$target->restart;
	check_copy($target);
};

subtest 'a clone' => sub {
	$origin->sql(<<~'END');
		SELECT streaming.process_all_available(name) FROM streaming.queries WHERE state <> 'stopped' ORDER BY name = 'stock_top';
		SELECT streaming.stop_query(name) FROM streaming.queries;
		END
	$before = identities($origin);
	$origin->safe_psql('postgres', 'CREATE DATABASE clone TEMPLATE sample');
	$origin->database('clone');
	check_copy($origin, $before);
};

$_->finish for $origin, $target;
done_testing();
