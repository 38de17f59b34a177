# A fan-out over three servers gives the batch SELECT's answer, through kills, and leaves nothing behind.
use strict;
use warnings;

use FindBin;
use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $conf = <<'END';
wal_level = logical
max_wal_senders = 8
max_replication_slots = 8
max_logical_replication_workers = 6
max_worker_processes = 24
wal_retrieve_retry_interval = 20ms
wal_writer_delay = 10ms
autovacuum = off
END
my ($origin, @nodes) = map { StreamingNode->launch($_, conf => $conf) } qw(origin node1 node2);
my $has_fault_points = () = $origin->fault_points;

sub literal
{
	my ($text) = @_;

	return "'" . $text =~ s/'/''/gr . "'";
}

sub address
{
	my ($server) = @_;

	return $server->connstr($server->database);
}

# Arguments are SQL expressions, by name.
sub fan_out_call
{
	my ($name, $select, %arguments) = @_;

	$arguments{nodes} //= 'ARRAY[' . join(', ', map { literal(address($_)) } @nodes) . ']';
	return sprintf 'streaming.fan_out(%s, %s%s)', literal($name), literal($select), join '', map { ", $_ => $arguments{$_}" } sort keys %arguments;
}

sub fan_out
{
	my (@arguments) = @_;

	return $origin->sql('SELECT ' . fan_out_call(@arguments));
}

sub refuses
{
	my ($error, $label, $select, %arguments) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like($origin->error_of('SELECT ' . fan_out_call('refused', $select, %arguments)), $error, "refused: $label");
}

sub matches
{
	my ($name, $select, $label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$origin->call('await_fan_out', $name);
	return $origin->same_rows("TABLE $name", $select, "$name: $label");
}

sub is_clean
{
	my ($label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $anywhere = <<~'END';
		SELECT slot_name FROM pg_replication_slots UNION ALL SELECT subname FROM pg_subscription UNION ALL SELECT pubname FROM pg_publication
		UNION ALL SELECT nspname FROM pg_namespace WHERE nspname ~ '^fan_out' UNION ALL SELECT name FROM streaming.queries
		UNION ALL SELECT name FROM streaming.fan_outs UNION ALL SELECT name FROM streaming.fan_out_copies
		UNION ALL SELECT objoid::regclass::text FROM pg_description WHERE description ~ '^a copy that'
		END

	return is(join('', map { $_->sql($anywhere) } $origin, @nodes), '', "nothing is left $label");
}

sub run_printed
{
	my ($call) = @_;

	return $origin->sql($origin->sql("SELECT psql FROM $call"));
}

subtest 'the examples in the docs' => sub {
	my $page = slurp_file("$FindBin::RealBin/../../docs/fan_out.md");
	my %servers = (primary => $origin, node1 => $nodes[0], node2 => $nodes[1]);

	refuses(qr/55000: .* "dblink".*\nHINT:  Run CREATE EXTENSION dblink/, 'no dblink', 'SELECT 1');
	$page =~ s/'host=(\w+) dbname=shop'/literal(address($servers{$1}))/ge;
	while ($page =~ /^```sql primary\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?/msg)
	{
		my ($sql, $expected) = ($1, $2 // '');
		my $output = $origin->sql("\\pset format aligned\n\\pset tuples_only off\n$sql") =~ s/ +$//mgr . "\n\n";

		like($output, qr/\Q$expected\E\n+\z/, 'an example prints what it says') if $expected ne '';
	}
	is_clean('of them');
	$origin->sql('DROP TABLE clicks');
};

$origin->sql(<<~'END');
	CREATE TABLE pages (page text PRIMARY KEY, section text);
	INSERT INTO pages SELECT 'p' || n, 's' || n % 3 FROM generate_series(0, 6) n;
	CREATE TABLE clicks (id int PRIMARY KEY, ts timestamptz, page text, visitor bigint, ms numeric) PARTITION BY HASH (id);
	CREATE TABLE clicks_0 PARTITION OF clicks FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE clicks_1 PARTITION OF clicks FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE TABLE orders (id int PRIMARY KEY, shop varchar(20), amount int);
	CREATE SEQUENCE ids;
	CREATE PROCEDURE write(count int) LANGUAGE sql AS $$
	    INSERT INTO clicks SELECT n, timestamptz '2024-01-01' + n * interval '1 second', 'p' || nullif(n % 8, 7), nullif(n % 23, 0), n % 97 / 4.0
	    FROM (SELECT nextval('ids') FROM generate_series(1, count)) ids (n);
	    INSERT INTO orders SELECT n, 'shop' || nullif(n % 5, 0), n % 31 FROM generate_series(currval('ids') - count + 1, currval('ids')) n;
	    UPDATE orders SET amount = amount + 1, shop = 'shop' || amount % 4 WHERE id % 50 = currval('ids') % 49;
	    UPDATE orders SET id = -id WHERE id = currval('ids') - 3;
	    DELETE FROM orders WHERE id = currval('ids') - 7 $$;
	CALL write(500);
	END
my $by_page = 'SELECT page, count(*), avg(ms), max(ts) FROM clicks GROUP BY page';

subtest 'what is refused makes nothing' => sub {
	my $first = literal(address($nodes[0]));
	my $retract = sub { return (sources => "ARRAY[streaming.source('$_[0]', changes => 'Retract')]") };

	$origin->sql(<<~'END');
		CREATE TYPE mood AS ENUM ('sad');
		CREATE TABLE moods (mood mood, n int);
		CREATE TABLE keyless (page text);
		CREATE TABLE documents (n int, body json);
		ALTER TABLE documents REPLICA IDENTITY FULL;
		CREATE TABLE essays (id int PRIMARY KEY, essay text);
		CREATE FUNCTION twice(numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2 * $1; END';
		CREATE ROLE plain LOGIN;
		GRANT USAGE ON SCHEMA streaming TO plain;
		END
	$nodes[1]->sql('CREATE ROLE plain LOGIN; CREATE TABLE orders AS SELECT 1 AS mine; CREATE DATABASE bare');

	refuses(qr/0A000/, 'a query that cannot be split', 'SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY ms) FROM clicks');
	refuses(qr/22023: .* from 1 to 64 nodes/, 'no nodes', $by_page, nodes => "'{}'");
	refuses(qr/22023: node 2 is not a connection string/, 'a host alone', $by_page, nodes => "ARRAY[$first, 'node2']");
	refuses(qr/22023: node 2 is the same database as node 1/, 'a node twice', $by_page, nodes => "ARRAY[$first, $first || ' sslmode=disable']");
	refuses(qr/22023: node 1 is the same database as the origin/, 'the origin as a node', $by_page, nodes => 'ARRAY[' . literal(address($origin)) . ']');
	refuses(qr/22023: .* origin leads to another database/, 'a node as the origin', $by_page, origin => $first);
	refuses(qr/\A(?!.*secret).*08001: on node 1: could not/s, 'no such database', $by_page, nodes => "ARRAY[$first || ' dbname=absent password=secret']");
	refuses(qr/55000: node 1 lacks the extension/, 'no extension', $by_page, nodes => 'ARRAY[' . literal($nodes[1]->connstr('bare')) . ']');
	refuses(qr/42501: .* node 1 is not a superuser's/, 'a plain role there', $by_page, nodes => 'ARRAY[' . literal(address($nodes[1]) . ' user=plain') . ']');
	refuses(qr/42883: on node 1: function .*twice.*\nHINT:  Each node needs/, 'a missing function', 'SELECT twice(ms) FROM clicks');
	refuses(qr/42704: on node 1: type .*mood.*\nHINT:  Each node needs/, 'a missing type', 'SELECT mood, count(*) FROM moods GROUP BY 1');
	refuses(qr/42P07: on node 2: .*"orders"/, 'a table in the way', 'TABLE orders');
	$origin->sql('CREATE TABLE refused ()');
	refuses(qr/42P07: on the origin: .*"refused"/, 'a sink in the way', $by_page);
	refuses(qr/0A000: .* by column "mood"\nDETAIL: .* built-in/, 'a column that no filter takes', 'TABLE moods', distribute_by => "'{mood}'");
	refuses(qr/0A000: .* by column "shop"\nDETAIL: .* replica identity/, 'a column outside the identity', 'TABLE orders', $retract->('orders'), distribute_by => "'{shop}'");
	refuses(qr/0A000: .*keyless to nodes\nDETAIL: .* no replica identity/, 'no identity', 'SELECT id FROM clicks JOIN keyless USING (page)', sources => "ARRAY[streaming.source('clicks')]");
	refuses(qr/0A000: .*clicks to nodes\nDETAIL: .* partition/, 'changes of partitions', $by_page, $retract->('clicks'));
	refuses(qr/0A000: .*essays to nodes\nDETAIL: .* long values/, 'long values that could come, and move', 'TABLE essays', $retract->('essays'));
	refuses(qr/0A000: .*documents to nodes\nDETAIL: .* no equality/, 'rows that cannot be found', 'SELECT n FROM documents', $retract->('documents'));
	refuses(qr/42P17: sink public.clicks_1 would make a cycle/, 'a sink that feeds the source', 'TABLE clicks', sink => "'clicks_1'");
	refuses(qr/0A000: .* must read the column "weight"/, 'a command that takes old rows for new', $by_page,
		options => q{'{"Foreach_Batch": "INSERT INTO keyless SELECT page FROM batch"}'});
	refuses(qr/0A000: .* trigger "Once"/, 'a trigger that ends', $by_page, trigger => "'Once'");
	like($origin->error_of('BEGIN; SELECT ' . fan_out_call('q', $by_page)), qr/25001/, 'refused: a transaction block');
	like($origin->error_of('SET ROLE plain; SELECT ' . fan_out_call('q', $by_page)), qr/42501: must be superuser/, 'refused: a plain role here');

	$nodes[0]->sql('SELECT count(pg_create_physical_replication_slot($$s$$ || n)) FROM generate_series(1, 7) n');
	refuses(qr/53400: .* of node 1 .*\nHINT:  Set at least max_replication_slots = 9 there/, 'too few slots', $by_page);
	$nodes[0]->sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');

	is($nodes[1]->sql('TABLE orders'), 1, "the node's own table stays");
	$nodes[1]->sql('DROP TABLE orders');
	$origin->sql('DROP TABLE refused');
	is_clean('of these');
};

# A transaction on the last node keeps its slot from being made, when all else is there.
subtest 'a call that fails half-way' => sub {
	my ($caller, $blocker) = ($origin->connection, $nodes[1]->connection);
	my $interrupt = sub {
		my ($signal) = @_;
		my $pid = $caller->query('SELECT pg_backend_pid()');

		$caller->begin_query('SELECT ' . fan_out_call('halted', $by_page));
		$nodes[1]->wait_until('count(*) = 1 FROM pg_replication_slots');
		$origin->sql("SELECT $signal($pid)");
		return eval { $caller->end_query } // $@;
	};

	$blocker->query('BEGIN; SELECT pg_current_xact_id()');
	like($interrupt->('pg_cancel_backend'), qr/^57014/, 'a cancel ends it');
	is_clean('after a cancel');

	like($interrupt->('pg_terminate_backend'), qr/^57P01/, 'so does the end of its session');
	like($origin->error_of("SELECT streaming.await_fan_out('halted')"), qr/55000: .* is incomplete/, 'which leaves it incomplete');
	$origin->sql("SELECT streaming.drop_fan_out('halted', drop_sink => true)");
	is_clean('after a drop');
	$blocker->disconnect;
};

my $clicks = "ARRAY[streaming.source('clicks')]";
my $orders = "ARRAY[streaming.source('orders', changes => 'retract')]";
my $windows = "SELECT window_start, page, count(*), sum(ms) FROM clicks, streaming.tumble(ts, '1 minute') GROUP BY 1, 2";
my @queries = (
	[ by_visitor => 'SELECT visitor, count(DISTINCT page) FROM clicks GROUP BY 1', distribute_by => "'{visitor}'" ],
	[ by_page => $by_page ],
	[ sections => 'SELECT id, section FROM clicks LEFT JOIN pages USING (page)', sources => $clicks ],
	[ top_pages => 'SELECT page, sum(ms) FROM clicks GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3', output_mode => "'complete'" ],
	[ windows => $windows, sources => "ARRAY[streaming.source('clicks', 'ts', '30 seconds')]", output_mode => "'append'" ],
	[ shops => 'SELECT shop, count(*), min(amount) FROM orders GROUP BY 1 HAVING sum(amount) > 10', sources => $orders ],
	[ large => 'SELECT shop, amount FROM orders WHERE amount > 25', sources => $orders ]);

sub all_match
{
	my ($label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $is_closed = "window_start + '1 minute' <= (SELECT min(watermark) FROM streaming.fan_out_status('windows') WHERE node > 0)";

	matches($_->[0], $_->[0] eq 'windows' ? "SELECT * FROM ($windows) w WHERE $is_closed" : $_->[1], $label) for @queries;
	return;
}

subtest 'fan-outs that share nodes, made under a writer' => sub {
	my $writer = $origin->connection;

	$origin->sql('CREATE TABLE pause ()');
	$writer->begin_query('DO $$ BEGIN WHILE NOT EXISTS (TABLE pause) LOOP CALL write(5); COMMIT; PERFORM pg_sleep(0.05); END LOOP; END $$');
	fan_out(@$_) for @queries;
	$origin->sql('INSERT INTO pause DEFAULT VALUES');
	$writer->end_query;
	all_match('old rows and new');

	is($origin->sql("SELECT string_agg(name || stages, ' ' ORDER BY created_at) FROM streaming.fan_outs"),
		'by_visitor1 by_page2 sections1 top_pages2 windows2 shops2 large1', 'in one stage or two');
	is($origin->sql('SELECT count(*) FROM pg_replication_slots WHERE slot_name ~ $$^fan_out$$'), 2, 'over one slot for each node');
	cmp_ok($_->sql('SELECT count(*) FROM clicks'), '>', 100, $_->name . ' has a share') for @nodes;
	is(fan_out(by_page => $by_page, if_not_exists => 'true'), '', 'if_not_exists');
	refuses(qr/0A000: .* in two ways\nDETAIL: .* by column "visitor"/, 'another column', $by_page, distribute_by => "'{page}'");
	refuses(qr/0A000: .* in two ways\nDETAIL: .* as a static table/, 'another kind of table', 'TABLE pages');
	refuses(qr/0A000: .* in two ways\nDETAIL: .* tree of partitions/, 'a partition of the table', 'TABLE clicks_0');
	refuses(qr/0A000: .*\nDETAIL: .* sink of a query that updates/, 'the inserts of a sink that is updated', 'TABLE by_page');
	is($origin->sql('SET ROLE plain; SELECT count(*) FROM streaming.fan_outs'), 0, 'other roles see none');

	$origin->sql("BEGIN; INSERT INTO pages VALUES ('new', 'fresh'); INSERT INTO clicks (id, page, ms) VALUES (0, 'new', 0); COMMIT");
	matches(@{ $queries[2] }[ 0, 1 ], 'a static table follows');
};

subtest 'one server cannot depart from the others' => sub {
	my $is_refused = sub {
		my ($server, $error, @commands) = @_;

		like($server->error_of("BEGIN; $_; ROLLBACK"), $error, "refused: $_") for @commands;
	};
	my $ddl = sub { my $detail = shift; $is_refused->($origin, qr/2BP01: cannot make this change .*\nDETAIL: .*$detail/, @_) };
	my $link = $origin->sql("SELECT links[1] FROM streaming.fan_out_definitions WHERE name = 'shops'");

	$ddl->('under that name', 'ALTER TABLE clicks RENAME TO taps', 'ALTER SCHEMA public RENAME TO private', 'DROP TABLE pages');
	$ddl->('column "\w+" as it was', 'ALTER TABLE clicks RENAME page TO url', 'ALTER TABLE clicks DROP ms CASCADE',
		'ALTER TABLE orders DROP amount, ADD amount int', 'ALTER TABLE orders ALTER shop TYPE varchar(30)',
		'ALTER TABLE pages OWNER TO plain; SET ROLE plain; ALTER TABLE pages DROP section');
	$ddl->('old values', 'ALTER TABLE orders ALTER amount TYPE int USING amount * 100');
	$ddl->('replica identity', 'ALTER TABLE pages DROP CONSTRAINT pages_pkey', 'ALTER TABLE orders REPLICA IDENTITY NOTHING');
	$ddl->('long values', 'ALTER TABLE orders ADD note text');
	$ddl->('inherit', 'CREATE TABLE more_pages () INHERITS (pages)');
	$ddl->('logged', 'ALTER TABLE clicks_0 SET UNLOGGED');
	$ddl->('publications', "ALTER PUBLICATION ${link}_changes DROP TABLE orders");
	is($origin->error_of(<<~'END'), '', 'harmless DDL passes');
		BEGIN;
		ALTER TABLE orders REPLICA IDENTITY FULL, ADD note text, ALTER amount SET NOT NULL, ALTER amount SET DEFAULT 0;
		CREATE INDEX spare ON pages (section);
		DROP INDEX spare;
		ALTER TABLE clicks DETACH PARTITION clicks_1;
		ROLLBACK
		END

	$is_refused->($_, qr/0A000: cannot .*\nDETAIL: .* one stage of a fan-out/, "SELECT streaming.alter_query('windows', reset => true)",
		q{SELECT streaming.alter_query('windows', options => '{"watermark_policy": "max"}')}) for $origin, $nodes[0];
	$is_refused->($nodes[0], qr/0A000: cannot redefine/, "SELECT streaming.alter_query('large', 'SELECT shop, amount FROM orders')");
	$is_refused->($origin, qr/0A000: .*HINT:  Use streaming.advance_fan_out/s, "SELECT streaming.advance_watermark('windows', 'infinity')");
	$is_refused->($origin, qr/0A000: .*HINT: .*drop_fan_out/s, "SELECT streaming.drop_query('windows')");
	$is_refused->($_, qr/2BP01: .* takes part in a fan-out/, 'DROP EXTENSION streaming CASCADE') for $origin, $nodes[0];
};

subtest 'long values move with their rows' => sub {
	my $select = 'SELECT id, md5(essay) FROM essays';
	my $write = "INSERT INTO essays SELECT id, string_agg(md5((id * n)::text), '') FROM generate_series(1, 9) id, generate_series(1, 500) n GROUP BY id";

	$origin->sql('ALTER TABLE essays REPLICA IDENTITY FULL');
	fan_out(digests => $select, sources => "ARRAY[streaming.source('essays', changes => 'retract')]");
	$origin->call('await_fan_out', 'digests');
	$origin->sql("$write; TRUNCATE essays; $write; UPDATE essays SET id = id + 100");
	matches('digests', $select, 'after a TRUNCATE and an update of keys');
	like($origin->error_of('ALTER TABLE essays REPLICA IDENTITY DEFAULT'), qr/2BP01: .*\nDETAIL: .* long values/, 'the identity must stay FULL');

	$origin->sql('ALTER EVENT TRIGGER streaming_guard_fan_outs DISABLE; ALTER TABLE essays REPLICA IDENTITY DEFAULT');
	$origin->sql('ALTER EVENT TRIGGER streaming_guard_fan_outs ENABLE ALWAYS');
	like($origin->error_of("SELECT streaming.await_fan_out('digests')"), qr/55000: .* has been altered/, 'a wait notices what passed the guard');
	$origin->call('drop_fan_out', 'digests');
};

subtest 'a query whose sink is fanned out' => sub {
	$origin->sql("SELECT streaming.create_query('upstream', 'SELECT n FROM moods')");
	fan_out(downstream => 'SELECT count(*) FROM upstream');
	like($origin->error_of("SELECT streaming.alter_query('upstream', reset => true)"), qr/0A000: .*\nDETAIL: .* count the rows twice/, 'cannot be reset');
	$origin->call('drop_fan_out', 'downstream');
	$origin->call('drop_query', 'upstream');
};

subtest 'kills' => sub {
	for my $point ($has_fault_points ? qw(after_sink after_commit) : ())
	{
		my $victim = $nodes[ $point eq 'after_sink' ? 0 : 1 ];
		my $witness = $victim->connection;

		$witness->query('SELECT');
		$victim->arm($point, 'crash', query => $point eq 'after_sink' ? 'windows' : 'shops');
		$origin->sql('CALL write(200)');
		$witness->wait_until_lost;
		$origin->sql('CALL write(100)');
		$victim->wait_until('true');
	}
	$origin->sql('CALL write(200)');
	$origin->stop('immediate');
	$origin->start;
	$origin->sql('CALL write(100)');
	all_match('after both nodes in mid-batch, and the origin');
};

subtest 'a slow node holds windows back' => sub {
	my $closed = 'SELECT count(*) FROM windows';
	my $before = $origin->sql($closed);
	my $status = "FROM streaming.fan_out_status('windows')";
	my $empty_parts = "SELECT format('TRUNCATE %s;', t) FROM streaming.queries, unnest(sources || sink) t WHERE name = 'windows' AND t::text ~ 'part_'";

	# Rows that have passed may be deleted from the parts, and the windows must be whole all the same.
	$_->sql($_->sql($empty_parts)) for $origin, @nodes;
	$nodes[1]->stop('immediate');
	$origin->sql('CALL write(600)');
	$origin->wait_until("watermark > (SELECT max(ts) - interval '1 minute' FROM clicks) $status WHERE node = 1");
	$origin->wait_until("return_lag_bytes = 0 $status WHERE node = 1");
	$origin->call('process_all_available', 'windows');
	cmp_ok($origin->sql("$closed WHERE window_start > (SELECT max(ts) - interval '10 minutes' FROM clicks)"), '==', 0, 'the other has passed them in vain');
	is($origin->sql("SELECT string_agg(concat_ws(' ', node, state, feed_state, return_state, feed_lag_bytes > 10000), ', ') $status WHERE node <> 1"),
		'0 active, 2 unreachable disconnected t', 'the status shows which');
	like($origin->error_of("SELECT streaming.await_fan_out('windows')"), qr/08001: on node 2/, 'and so does a wait');
	like($origin->error_of("SELECT streaming.drop_fan_out('windows')"), qr/08001: on node 2.*HINT: .* force => true/s, 'a drop needs the node');

	$nodes[1]->start;
	$origin->sql("SELECT streaming.advance_fan_out('windows', 'infinity')");
	matches('windows', $windows, 'all are whole once it is back');
	cmp_ok($origin->sql($closed), '>', $before, 'and there are more');

	$nodes[0]->call('stop_query', 'by_page');
	$origin->sql('CALL write(50)');
	like($origin->error_of("SELECT streaming.await_fan_out('by_page')"), qr/55000: on node 1: .*"by_page"/, "a wait raises a node's error");
	$nodes[0]->call('start_query', 'by_page');

	my $lock = $nodes[0]->hold_sink('clicks');
	$origin->sql('CALL write(50)');
	like($origin->error_of("SELECT streaming.await_fan_out('by_page', '100 ms')"), qr/57014: timed out waiting for node 1/, 'or times out');
	$lock->quit;
};

subtest 'a restored origin leaves the nodes alone' => sub {
	my $dump = PostgreSQL::Test::Utils::tempdir . '/origin.sql';

	system_or_bail('pg_dump', '--no-sync', "--file=$dump", address($origin));
	$origin->new_database('restored');
	$origin->sql(slurp_file($dump));
	like($origin->error_of("SELECT streaming.await_fan_out('shops')"), qr/55000: .*\nDETAIL: .* slot for node 1 is missing/, 'it cannot wait for them');
	$origin->sql('SELECT streaming.drop_fan_out(name) FROM streaming.fan_outs');
	is($origin->sql('SELECT count(*) FROM streaming.queries'), 0, 'it drops its own part');
	$origin->database('postgres');
	$origin->sql('DROP DATABASE restored WITH (FORCE)');
};

subtest 'dropping' => sub {
	$origin->sql('CALL write(50)');
	$origin->call('drop_fan_out', qw(sections large windows top_pages by_visitor));
	$origin->sql("CALL write(50); UPDATE pages SET section = 'moved'");
	matches(@$_[ 0, 1 ], 'goes on when others have gone') for @queries[ 1, 5 ];
	is($nodes[0]->sql("SELECT to_regclass('pages') IS NULL, count(*) FROM streaming.queries"), 't|2', 'what only they needed has gone');

	$origin->sql("ALTER TABLE clicks ADD COLUMN later int; CREATE TABLE expected AS $by_page");
	$origin->sql('UPDATE clicks SET visitor = 1; DELETE FROM clicks; INSERT INTO clicks (id, page) VALUES (1, $$again$$)');
	matches('by_page', "TABLE expected UNION ALL $by_page", 'a source of inserts can be altered, updated, emptied, and get a key again');

	$_->sql('ALTER TABLE clicks ADD COLUMN later int') for @nodes;
	refuses(qr/0A000: .* in two ways\nDETAIL: .* columns that were added/, 'a column that the nodes do not get', 'SELECT sum(later) FROM clicks');

	my $link = $origin->sql("SELECT link FROM streaming.fan_out_status('shops') WHERE node = 2");

	$nodes[1]->stop;
	my (undef, undef, $warnings) = $origin->psql('postgres', 'SELECT streaming.drop_fan_out(name, force => true) FROM streaming.fan_outs');
	like($warnings, qr/HINT: .* run SELECT streaming.drop_fan_out_link\('$link'\) on the node/, 'force says what to run on a lost node');
	$nodes[1]->start;
	$nodes[1]->sql("SELECT streaming.drop_fan_out_link('$link')");
	is_clean('after that');
};

subtest 'the printed SQL, with awkward names' => sub {
	my $name = q{It's "Größe" :x \ %s};
	my $table = q{"Shop's Data"."Käufe %I"};
	my $select = qq{SELECT "Tag\\", date_trunc('day', ts)::text AS day, sum("2 × n") FROM "Käufe %I" -- a comment\nGROUP BY 1, 2;};
	my $session = q{SET search_path = "Shop's Data"; SET timezone = 'Asia/Kolkata';};
	my $rows = "INSERT INTO $table SELECT 't' || n % 3, timestamptz '2024-01-01' + n * interval '1 hour', n FROM generate_series(1, 99) n;";
	my $label = q{ application_name='it\'s :x `a` \\\\ "b'};
	my $call = fan_out_call($name, $select, origin => literal(address($origin) . $label), sink => q{'"Summe"'}, distribute_by => q{ARRAY['"2 × n"']}, execute => 'false',
		sources => q{ARRAY[streaming.source('"Käufe %I"', start_from => 'Latest')]});

	$origin->sql(<<~"END");
		DROP EXTENSION dblink;
		CREATE SCHEMA "Shop's Data";
		CREATE TABLE $table (gone int, "Tag\\" varchar(9) COLLATE "C", ts timestamptz, n int, "2 × n" int GENERATED ALWAYS AS (2 * n) STORED);
		ALTER TABLE $table DROP COLUMN gone;
		INSERT INTO $table VALUES ('old', now(), 0);
		END
	my $script = $origin->sql("$session SELECT psql FROM $call");

	is_clean('of printing');
	is($origin->sql("$script\nSHOW application_name") =~ s/.*\n//sr, q{it's :x `a` \ "b}, 'psql gets a connection string as it was given');
	$origin->sql(qq{$rows CREATE EXTENSION dblink SCHEMA "Shop's Data"});
	$origin->sql('SELECT streaming.await_fan_out(' . literal($name) . ')');
	$origin->sql("DELETE FROM $table WHERE n = 0; $session CREATE TABLE public.expected_sums AS $select");
	$origin->same_rows(q{TABLE "Shop's Data"."Summe"}, 'TABLE expected_sums', "it runs with the caller's settings, from the latest rows");
	run_printed('streaming.drop_fan_out(' . literal($name) . ', execute => false)');
	is_clean('after the printed drop');
};

$_->finish for $origin, @nodes;
done_testing();
