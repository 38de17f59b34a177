# Drops that reach queries, or the extension, leave nothing behind and harm no writer.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $select = 'SELECT k, sum(app.twice(v)) FROM app.events JOIN app.dim USING (k) WHERE NULL::app.mood IS NULL GROUP BY k';
my $insert = 'INSERT INTO app.events VALUES (1, 1), (2, 2)';

$node->sql(slurp_file('sql/include/ddl_check.sql') . <<'END');
CREATE ROLE keeper; CREATE ROLE maker; CREATE ROLE heir; CREATE ROLE admin SUPERUSER; CREATE ROLE next_admin SUPERUSER;
GRANT ALL ON DATABASE postgres TO keeper;
GRANT ALL ON SCHEMA public TO maker, heir;
END

# One role keeps the tables, and another has a running query and a stopped one with a backlog.
sub prepare
{
	return $node->sql(<<~"END");
		DROP SCHEMA IF EXISTS app CASCADE;
		DROP TABLE IF EXISTS running, paused;
		SET ROLE admin;
		CREATE EXTENSION IF NOT EXISTS streaming;
		GRANT USAGE ON SCHEMA streaming TO maker, heir;
		GRANT ALL ON SCHEMA public TO maker, heir;
		SET ROLE keeper;
		CREATE SCHEMA app;
		CREATE TYPE app.mood AS ENUM ();
		CREATE FUNCTION app.twice(int) RETURNS int IMMUTABLE RETURN 2 * \$1;
		CREATE TABLE app.events (k int, v int) PARTITION BY LIST (k);
		CREATE TABLE app.events_all PARTITION OF app.events DEFAULT;
		CREATE TABLE app.dim AS SELECT generate_series(1, 2) AS k;
		GRANT USAGE ON SCHEMA app TO maker, heir;
		GRANT ALL ON app.events, app.dim TO maker, heir;
		$insert;
		SET ROLE maker;
		SELECT streaming.create_query(name, '$select', ARRAY[streaming.source('app.events')]) FROM unnest('{running, paused}'::text[]) name;
		SELECT streaming.process_all_available('running'), streaming.process_all_available('paused');
		SELECT streaming.stop_query('paused');
		$insert;
		END
}

sub leaves_nothing
{
	my ($label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->wait_until("NOT EXISTS (SELECT FROM leftovers() l WHERE l LIKE 'worker%')");
	return is($node->sql("SELECT leftovers(); SELECT '$insert' WHERE to_regclass('app.events') IS NOT NULL AND "
			  . "EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass('app.events') AND attname = 'v') \\gexec"),
		'', "$label leaves nothing");
}

for my $drop (
	(map { "SET ROLE keeper; $_ CASCADE" } 'DROP TABLE app.events', 'DROP TABLE app.dim', 'ALTER TABLE app.events DROP v',
		'DROP FUNCTION app.twice', 'DROP TYPE app.mood', 'DROP SCHEMA app', 'DROP OWNED BY keeper'),
	'DROP TABLE running, paused CASCADE',
	'DROP OWNED BY maker',
	"SELECT 'DROP TABLE ' || change_log || ' CASCADE' FROM streaming.captured_tables \\gexec",
	"SELECT 'CREATE VIEW hung AS TABLE ' || sink_view FROM streaming.query_definitions LIMIT 1 \\gexec\nDROP TABLE app.dim CASCADE",
	'DROP EXTENSION streaming CASCADE',
	'DROP SCHEMA streaming CASCADE',
	'DROP OWNED BY admin CASCADE')
{
	$node->sql('GRANT ALL ON DATABASE postgres TO keeper');
	prepare();
	$node->sql($drop);
	leaves_nothing($drop =~ s/\n/ /r);
}

prepare();
like($node->error_of('DROP EXTENSION streaming'), qr/2BP01.*"running"/, 'without CASCADE the extension stays');
like($node->error_of('SET ROLE maker; DROP EXTENSION streaming CASCADE'), qr/42501/, 'and so it does for a plain role');
like($node->error_of('DROP ROLE maker'), qr/2BP01.*"running"/, 'the owner of a query cannot be dropped');
$node->sql("BEGIN; DROP EXTENSION streaming CASCADE; $insert; ROLLBACK; BEGIN; DROP TABLE app.dim CASCADE; ROLLBACK; $insert");
$node->catches_up('running', $select, 'a query goes on after drops that were refused or rolled back');

my $owners = 'SELECT string_agg(DISTINCT relowner::regrole::text, \',\') FROM pg_class WHERE relname ~ ';
$node->sql(<<"END");
ALTER TABLE running ADD writer name DEFAULT current_user;
REASSIGN OWNED BY maker TO heir; DROP OWNED BY maker; DROP ROLE maker;
REASSIGN OWNED BY admin TO next_admin; DROP OWNED BY admin; DROP ROLE admin;
INSERT INTO app.dim VALUES (3); INSERT INTO app.events VALUES (3, 3);
SELECT streaming.start_query('paused');
END
is($node->sql('SELECT verdict()'), '2 right', 'queries outlive their first owner, and the extension\'s');
is($node->sql('SELECT writer FROM running WHERE k = 3'), 'heir', 'and run as the new one');
is($node->sql("$owners '^(query|source)_\\d'; $owners '^change_log_'"), "heir\nnext_admin", 'views and logs have moved');

$node->sql(<<"END");
CREATE ROLE maker; CREATE ROLE admin SUPERUSER;
SELECT 'ALTER VIEW ' || definition || ' OWNER TO admin' FROM streaming.query_definitions \\gexec
END
is($node->sql("$owners '^(query|source)_\\d'"), 'admin', 'a query\'s views change hands together');

# The writer needs the change log at its commit, and the worker our tables at the end of its batch.
prepare();
my $holder = $node->session;
my $writer = $node->session;
my $dropper = $node->session;
$node->call('process_all_available', 'running');
$holder->query_safe('BEGIN; SELECT FROM running FOR UPDATE');
$node->sql($insert);
$node->wait_until_held('running');
$writer->query_safe("BEGIN; $insert");
$dropper->query_until(qr/sent/, "\\echo sent\nDROP EXTENSION streaming CASCADE;\n");
$node->wait_until("EXISTS (SELECT FROM pg_locks WHERE relation = 'app.events'::regclass AND NOT granted)");
$writer->query_safe("COMMIT; $insert");
is($dropper->query_safe("SELECT count(*) FROM pg_extension WHERE extname = 'streaming'"), '0', 'the extension goes, past a stuck worker and an open writer');
$holder->quit;
leaves_nothing('that drop');

prepare();
$writer->query_safe($insert);
$node->catches_up('running', $select, 'the extension can be created again, under a writer that knew the old one');
$_->quit for $writer, $dropper;

$node->finish;
done_testing();
