# A node's query over its shards of a table of Citus.  The nodes' results together must be the batch SELECT's.
use strict;
use warnings;

use CitusCluster;
use PostgreSQL::Test::Utils;
use Test::More;

CitusCluster::skip_all_without_citus();

my $cluster = CitusCluster->launch(conf => 'citus.defer_shard_delete_interval = -1');
my $coordinator = $cluster->coordinator;
my @workers = $cluster->workers;
my ($one, $two) = @workers;
my $moved = qr/55000: shards of a source of streaming query "\w+" have changed/;
my $clean_up = 'CALL citus_cleanup_orphaned_resources()';

sub create_on_workers
{
	my ($name, $select, $shards, $source, %arguments) = @_;

	$_->create_query($name, $select, options => "'{\"shards\": \"$shards\"}'", sources => "ARRAY[streaming.source($source)]", %arguments) for @workers;
	return;
}

sub on_workers
{
	my ($function, @names) = @_;

	$_->call($function, @names) for @workers;
	return;
}

sub drop_on_workers
{
	my (@names) = @_;

	$_->sql(join '', map { "SELECT streaming.drop_query('$_', drop_sink => true);" } @names) for @workers;
	return;
}

sub agrees
{
	my ($name, $select, $label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @expected = sort split /\n/, $coordinator->sql($select);

	on_workers('process_all_available', $name);
	return is_deeply([ sort map { split /\n/, $_->sql("TABLE $name") } @workers ], @expected ? \@expected : ['some rows'], $label);
}

sub failure_of
{
	my ($node, $name) = @_;

	return $node->error_of("SELECT streaming.process_all_available('$name')");
}

sub start_failure_of
{
	my ($node, $name) = @_;

	return $node->error_of("SELECT streaming.start_query('$name'); SELECT streaming.process_all_available('$name')");
}

sub mark
{
	my ($table) = @_;

	return $coordinator->sql("SET citus.enable_unsafe_triggers = on; "
		  . "CREATE TRIGGER streaming_follow_shards AFTER DELETE ON $table EXECUTE FUNCTION streaming.follow_shards()");
}

sub add_rows
{
	my ($table) = @_;

	return $coordinator->sql("INSERT INTO $table (k, v) SELECT i, i % 7 FROM generate_series(1, 60) i");
}

sub under_writer
{
	my ($action) = @_;
	my $writer = $coordinator->session;

	$coordinator->sql('CREATE TABLE enough ()');
	$writer->query_until(qr/started/, <<~'END');
		\echo started
		DO $$ BEGIN
			WHILE NOT EXISTS (SELECT FROM enough) LOOP
				INSERT INTO events VALUES ((random() * 100)::int, 1);
				COMMIT;
				PERFORM pg_sleep(0.002);
			END LOOP;
		END $$;
		END
	$action->();
	$coordinator->sql('INSERT INTO enough DEFAULT VALUES');
	$writer->query_safe('DROP TABLE enough');
	return $writer->quit;
}

# The shards' columns are numbered unlike the table's on the coordinator.
$coordinator->sql(<<'END');
CREATE TABLE events (k int, junk int, v int, spare int, note text DEFAULT 'none');
ALTER TABLE events DROP junk;
SELECT create_distributed_table('events', 'k');
ALTER TABLE events DROP spare, REPLICA IDENTITY FULL;
CREATE TABLE names (junk int, v int PRIMARY KEY, name text);
ALTER TABLE names DROP junk;
SELECT create_reference_table('names');
INSERT INTO names SELECT i, 'name ' || i FROM generate_series(0, 5) i;
CREATE TABLE users (id int PRIMARY KEY, junk int, town text, age int);
SELECT create_distributed_table('users', 'id');
ALTER TABLE users DROP junk;
INSERT INTO users SELECT i, 'town ' || i % 3, i FROM generate_series(1, 40) i;
END
add_rows('events');

my $rows = 'SELECT k, v, note FROM events';
my $sums = 'SELECT k, sum(v), max(note) FROM events GROUP BY k';

subtest 'every way to write' => sub {
	create_on_workers('copied', $rows, 'fixed', "'events'");
	create_on_workers('sums', $sums, 'fixed', "'events', changes => 'retract'");
	agrees('copied', $rows, 'history');
	$coordinator->sql(<<~'END');
		INSERT INTO events VALUES (1, 1), (2, 2), (3, 3);
		INSERT INTO events VALUES (4, 4, repeat('long', 5000));
		COPY events FROM stdin CSV;
		5,5,copied
		6,6,copied
		\.
		INSERT INTO events SELECT k, v + 1 FROM events WHERE v = 1;
		INSERT INTO events SELECT v, k FROM events WHERE v = 2;
		MERGE INTO events e USING users u ON e.k = u.id AND e.v = -1 WHEN NOT MATCHED THEN INSERT VALUES (u.id, u.age, 'merged');
		BEGIN; INSERT INTO events VALUES (7, 7); SAVEPOINT s; INSERT INTO events VALUES (7, 8), (8, 8); ROLLBACK TO s; COMMIT;
		BEGIN; INSERT INTO events SELECT i, i FROM generate_series(1, 20) i; ROLLBACK;
		END
	add_rows('events');
	$one->sql('SET session_replication_role = replica; BEGIN; INSERT INTO events SELECT i, 9 FROM generate_series(1, 20) i; COMMIT');
	agrees('copied', $rows, 'inserts');

	$coordinator->sql("UPDATE events SET v = v + 10, note = 'changed' WHERE k % 3 = 0; DELETE FROM events WHERE k % 5 = 0");
	agrees('sums', $sums, 'updates and deletes');
	$coordinator->sql('BEGIN; TRUNCATE events; INSERT INTO events SELECT i, 1 FROM generate_series(1, 9) i; COMMIT');
	agrees('sums', $sums, 'TRUNCATE');

	$one->stop('immediate');
	$one->start;
	add_rows('events');
	agrees('sums', $sums, 'after a crash');
	like($one->error_of("SELECT streaming.verify_query('sums')"), qr/0A000: cannot verify.*only the shards/s, 'a part is not verified');
};

subtest 'DDL' => sub {
	$coordinator->sql(<<~'END');
		BEGIN;
		ALTER TABLE events RENAME v TO old_v;
		ALTER TABLE events ADD v text;
		INSERT INTO events (k, old_v, v) SELECT i, i, 'new' FROM generate_series(1, 30) i;
		ALTER TABLE events DROP v;
		ALTER TABLE events RENAME old_v TO v;
		COMMIT;
		ALTER TABLE events RENAME TO "Ünusual name, and so long that Citus must shorten its shards";
		INSERT INTO "Ünusual name, and so long that Citus must shorten its shards" SELECT i, i FROM generate_series(1, 30) i;
		ALTER TABLE "Ünusual name, and so long that Citus must shorten its shards" RENAME TO events;
		SET citus.enable_unsafe_triggers = on;
		ALTER TABLE events DISABLE TRIGGER USER;
		INSERT INTO events SELECT i, i FROM generate_series(1, 30) i;
		ALTER TABLE events ENABLE TRIGGER USER;
		VACUUM FULL events;
		ALTER TABLE events ADD later int;
		END
	agrees('sums', $sums, 'writes amid renames and switched triggers');
	create_on_workers('later', 'SELECT k, later FROM events WHERE later > 0', 'fixed', "'events'");
	$coordinator->sql('INSERT INTO events (k, later) SELECT i, i FROM generate_series(1, 30) i');
	agrees('later', 'SELECT k, later FROM events WHERE later > 0', 'a column that was added after the capture');
	like($coordinator->error_of('ALTER TABLE events DROP later'), qr/streaming query "later"/, 'a node keeps its column');

	my $shard = 'events_' . $cluster->shard_on('events', $one);
	my $trigger = $one->sql("SELECT min(tgname::text) FROM pg_trigger WHERE tgrelid = '$shard'::regclass");
	my $by_hand = 'SET citus.enable_manual_changes_to_shards = on;';

	like($one->error_of("$by_hand DROP TRIGGER $trigger ON $shard"), qr/cannot change trigger/, "a shard's trigger is guarded");
	$one->sql("UPDATE pg_trigger SET tgenabled = 'A' WHERE tgrelid = '$shard'::regclass AND tgname = '$trigger'");
	like(failure_of($one, 'later'), qr/has a gap in its capture/, 'and sealed');
	$one->sql("SELECT streaming.alter_query('later', reset => true)");
	agrees('later', 'SELECT k, later FROM events WHERE later > 0', 'a reset mends it');

	drop_on_workers(qw(copied sums));
	$coordinator->sql('ALTER TABLE events DROP later CASCADE');
	add_rows('events');
	$_->sql('DROP TABLE later; SELECT streaming.remove_leftovers()') for @workers;
	is($one->sql("SELECT count(*) FROM pg_trigger WHERE tgname ~ '^streaming_(capture|truncate)'"), 0, 'no trigger is left');
	is($one->sql('SELECT FROM streaming.captured_shards UNION SELECT FROM streaming.sharded_sources; SELECT count(*) FROM streaming.queries'), 0, 'nor a query');
};

subtest 'static tables' => sub {
	my %selects = (
		by_reference => 'SELECT k, name FROM events LEFT JOIN names USING (v)',
		by_range => 'SELECT k, n::text FROM events e JOIN names n ON n.v > e.v + 3',
		by_user => 'SELECT k, town FROM events JOIN users ON id = v',
		by_outer => 'SELECT k, a.age, b.town FROM events LEFT JOIN users a ON k = a.id AND a.age > 9 LEFT JOIN users b ON b.id = a.age',
		by_text => 'SELECT k, id FROM users RIGHT JOIN events ON note = town',
		by_absence => 'SELECT k FROM events WHERE NOT EXISTS (SELECT FROM users WHERE id = k)',
		by_both => 'SELECT k, u::text, (SELECT max(name) FROM names WHERE v < age) FROM events JOIN users u ON id < k AND id > k - 3',
		by_using => 'SELECT k, age FROM events JOIN (SELECT id AS k, age FROM users) u USING (k) WHERE v IN (SELECT v FROM names)');

	create_on_workers($_, $selects{$_}, 'fixed', "'events'") for sort keys %selects;
	add_rows('events');
	$coordinator->sql("INSERT INTO events VALUES (1, NULL, 'town 1'), (2, 2, NULL), (3, 3, 'town 2')");

	# Citus itself cannot run them all.
	$coordinator->sql('CREATE SCHEMA plain; ' . join '', map { "CREATE TABLE plain.$_ AS TABLE $_;" } qw(events names users));
	agrees($_, "SET search_path = plain; $selects{$_}", $_) for sort keys %selects;
	on_workers('stop_query', grep { $_ ne 'by_user' } keys %selects);

	my $offset = -s $two->logfile;

	$two->sql('ALTER SYSTEM SET log_statement = "all"; SELECT pg_reload_conf()');
	$two->wait_until("current_setting('log_statement') = 'all'");
	$coordinator->sql('INSERT INTO events SELECT i, id FROM generate_series(1, 9) i, plain.users');
	on_workers('process_all_available', 'by_user');
	like(slurp_file($two->logfile, $offset), qr/FROM public\.users_\d+ users WHERE .* ANY /, 'a batch asks only for its keys');
	$two->sql('ALTER SYSTEM RESET log_statement; SELECT pg_reload_conf()');
	drop_on_workers(keys %selects);
};

subtest 'an ordinary owner' => sub {
	$coordinator->sql(<<~'END');
		CREATE ROLE analyst LOGIN;
		GRANT USAGE ON SCHEMA streaming TO analyst;
		GRANT SELECT, TRIGGER ON events TO analyst;
		GRANT SELECT ON names, users TO analyst;
		ALTER TABLE names ENABLE ROW LEVEL SECURITY;
		ALTER TABLE users ENABLE ROW LEVEL SECURITY;
		CREATE POLICY odd ON names USING (v % 2 = 1);
		CREATE POLICY young ON users USING (age < 4);
		GRANT CREATE ON SCHEMA public TO analyst;
		END

	my $select = 'SELECT k, name, town FROM events LEFT JOIN names USING (v) LEFT JOIN users ON id = k';

	$_->sql(<<~"END") for @workers;
		SET ROLE analyst;
		SELECT streaming.create_query('secured', '$select', ARRAY[streaming.source('events')], options => '{"shards": "fixed", "partitions": 2}');
		END
	add_rows('events');
	agrees('secured', "SET ROLE analyst; $select", 'sees what the policies of static tables allow');
	$coordinator->sql('REVOKE SELECT ON names FROM analyst');
	add_rows('events');
	like(failure_of($one, 'secured'), qr/42501: permission denied for table names/, 'and needs its rights');
	drop_on_workers('secured');
};

subtest 'queries of one node' => sub {
	$coordinator->sql(<<~'END');
		CREATE TABLE near (k int, v int REFERENCES names);
		CREATE TABLE alone (k int, v int);
		CREATE TABLE totals (k int, v int);
		CREATE TABLE lookup (v int);
		CREATE TABLE ranged (k int);
		SELECT create_distributed_table('ranged', 'k', 'range');
		SET citus.shard_replication_factor = 2;
		CREATE TABLE twice (k int);
		SELECT create_distributed_table('twice', 'k');
		INSERT INTO near VALUES (1, 1), (2, 1);
		END

	my $select = 'SELECT name, count(*) FROM near JOIN names USING (v) GROUP BY name';

	$coordinator->sql("SELECT streaming.materialize('whole', '$select')");
	$coordinator->sql("INSERT INTO near VALUES (3, 2), (4, 3); UPDATE names SET name = 'other' WHERE v = 1; DELETE FROM near WHERE k = 4");
	$coordinator->call('process_all_available', 'whole');
	is($coordinator->sql('TABLE whole ORDER BY 1'), "name 2|1\nother|2", 'reference and local tables are whole on the coordinator');
	is($coordinator->sql("SELECT count(*) FROM streaming.verify_query('whole')"), 0, 'and can be verified');

	my $shard = 'events_' . $cluster->shard_on('events', $one);
	my $fixed = q(options => '{"shards": "fixed"}');

	for my $case (
		[ $coordinator, "create_query('q', 'TABLE events')", qr/0A000.*on other nodes.*citus_create_query/s ],
		[ $one, "materialize('q', 'TABLE events')", qr/0A000.*on other nodes/s ],
		[ $one, "create_query('q', 'TABLE near')", qr/0A000.*node that has the table's shard/s ],
		[ $one, "create_query('q', 'TABLE $shard')", qr/0A000.*It is a shard.*public\.events/s ],
		[ $one, "create_query('q', 'TABLE twice', $fixed)", qr/0A000.*replicated/s ],
		[ $coordinator, "create_query('q', 'TABLE ranged', $fixed)", qr/0A000.*by range/s ],
		[ $one, q(create_query('q', 'TABLE events', options => '{"shards": "some"}')), qr/22023.*"fixed" or "movable"/s ],
		[ $coordinator, "alter_query('whole', $fixed)", qr/0A000: cannot change option "shards"/ ])
	{
		like($case->[0]->error_of("SELECT streaming.$case->[1]"), $case->[2], $case->[1]);
	}

	$coordinator->create_query('joined', 'SELECT k, v FROM alone JOIN lookup USING (v)', sink => "'totals'", sources => "ARRAY[streaming.source('alone')]");
	for my $case (
		[ "create_distributed_table('alone', 'k')", qr/2BP01: cannot distribute table "alone" \(streaming query "joined"\)/ ],
		[ "create_distributed_table('totals', 'k')", qr/2BP01: cannot distribute table "totals"/ ],
		[ "create_reference_table('lookup')", qr/2BP01: cannot distribute table "lookup"/ ],
		[ "citus_add_local_table_to_metadata('lookup')", qr/2BP01: cannot let Citus replace/ ],
		[ "citus_add_local_table_to_metadata('totals')", qr/2BP01: cannot let Citus replace/ ],
		[ "undistribute_table('near', true)", qr/2BP01: cannot let Citus replace/ ])
	{
		like($coordinator->error_of("SET citus.enable_unsafe_triggers = on; SELECT $case->[0]"), $case->[1], $case->[0]);
	}
	$coordinator->sql('INSERT INTO lookup VALUES (1); INSERT INTO alone VALUES (1, 1), (2, 2)');
	$coordinator->call('process_all_available', 'joined');
	is($coordinator->sql('TABLE totals'), '1|1', 'the query goes on');

	$coordinator->create_query('empty', 'TABLE events', options => q('{"shards": "fixed"}'), start => 'false');
	like($coordinator->error_of("SELECT alter_distributed_table('events', shard_count => 6, cascade_to_colocated => false)"),
		qr/2BP01: cannot let Citus replace/, 'alter_distributed_table');

	my $dump = PostgreSQL::Test::Utils::tempdir . '/dump.sql';

	system_or_bail('pg_dump', '--exclude-table=ranged', '--file', $dump, $coordinator->connstr('postgres'));
	$coordinator->call('drop_query', qw(empty joined whole));
	$coordinator->new_database('restored');
	$coordinator->sql(slurp_file($dump));
	like(start_failure_of($coordinator, 'whole'), qr/$moved.*no longer a table of Citus/s, 'a restored query finds its shards gone');
	$coordinator->sql("SELECT streaming.alter_query('whole', reset => true); INSERT INTO near VALUES (5, 2)");
	$coordinator->call($_, 'whole') for qw(start_query process_all_available);
	is($coordinator->sql('TABLE whole ORDER BY 1'), "name 2|2\nother|2", 'and starts over on plain tables');
	$coordinator->call('stop_query', 'whole');
	$coordinator->database('postgres');
};

subtest 'partitions' => sub {
	$coordinator->sql(<<~'END');
		CREATE TABLE parted (k int, v int, PRIMARY KEY (k, v)) PARTITION BY RANGE (v);
		CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (3);
		SELECT create_distributed_table('parted', 'k', colocate_with => 'none');
		INSERT INTO parted SELECT i, i % 3 FROM generate_series(1, 30) i;
		CREATE TABLE high (k int NOT NULL, v int NOT NULL);
		INSERT INTO high SELECT i, 20 FROM generate_series(1, 30) i;
		END

	my $select = 'SELECT k, sum(v) FROM parted GROUP BY k';

	create_on_workers('by_key', $select, 'fixed', "'parted', changes => 'retract'");
	$coordinator->sql(<<~'END');
		CREATE TABLE middle PARTITION OF parted FOR VALUES FROM (3) TO (20);
		UPDATE parted SET v = v + 3 WHERE k % 2 = 0;
		ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (20) TO (30);
		END
	agrees('by_key', $select, 'new and attached');
	$coordinator->sql('ALTER TABLE parted DETACH PARTITION high; DELETE FROM high WHERE k < 9; TRUNCATE middle');
	agrees('by_key', $select, 'detached and truncated');
	$coordinator->sql('ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (20) TO (30); DROP TABLE low');
	agrees('by_key', $select, 'attached again, and dropped');
	drop_on_workers('by_key');

	mark('parted');
	create_on_workers('all_parts', 'TABLE parted', 'movable', "'parted'");
	$cluster->move_shard($cluster->shard_on('parted', $one), $one, $two, 'block_writes');
	$coordinator->sql('INSERT INTO parted SELECT i, 5 FROM generate_series(1, 30) i');
	agrees('all_parts', 'TABLE parted', 'moved');
	$coordinator->sql('DROP TABLE parted CASCADE');
	is($two->sql('SELECT count(*) FROM streaming.queries'), 0, 'the query goes with its table');
};

subtest 'moves' => sub {
	my $shard = $cluster->shard_on('events', $one);

	create_on_workers('unmarked', $rows, 'movable', "'events'");
	$cluster->move_shard($shard, $one, $two, 'block_writes');
	like(failure_of($two, 'unmarked'), qr/$moved.*unnoticed.*citus_reset_query/s, 'without the trigger that Citus copies');
	drop_on_workers('unmarked');

	mark('events');
	create_on_workers('roams', $rows, 'movable', "'events'");
	create_on_workers('stays', $sums, 'fixed', "'events'");
	create_on_workers('retracts', $sums, 'movable', "'events', changes => 'retract'");
	on_workers('process_all_available', 'stays');

	$two->call('stop_query', 'stays');
	under_writer(sub { $cluster->move_shard($shard, $two, $one, 'force_logical') });
	add_rows('events');
	agrees('roams', $rows, 'an online move under a writer');
	like(failure_of($one, 'stays'), qr/$moved.*Shard $shard of table "events" has come to this node/s, 'fixed shards, where it came');
	like(start_failure_of($two, 'stays'), qr/$moved.*Shard $shard of table "events" has left this node/s, 'and where it left');
	like(failure_of($_, 'retracts'), $moved, 'a retract source is never movable') for @workers;

	$_->sql("SELECT streaming.alter_query(name, reset => true) FROM unnest('{stays,retracts}'::text[]) name") for @workers;
	on_workers('start_query', qw(stays retracts));
	$coordinator->sql($clean_up);
	add_rows('events');
	agrees($_, $sums, "$_ after a reset") for qw(stays retracts);

	on_workers('stop_query', qw(roams stays));
	$cluster->move_shard($shard, $one, $two, 'block_writes');
	add_rows('events');
	$cluster->move_shard($shard, $two, $one, 'block_writes');
	add_rows('events');
	on_workers('start_query', 'roams');
	agrees('roams', $rows, 'away and back while stopped');
	like(start_failure_of($_, 'stays'), $moved, 'which fixed shards do not survive') for @workers;
	drop_on_workers(qw(stays retracts));

	$coordinator->sql("SELECT isolate_tenant_to_new_shard('events', 17, 'CASCADE', 'block_writes')");
	add_rows('events');
	$coordinator->sql($clean_up);
	agrees('roams', $rows, 'a split');

	# An online split decodes with Citus's own plugin, which newer servers must be told to allow.
	$_->sql(<<~'END') for @workers;
		SELECT format('ALTER SYSTEM SET %s = pgoutput, citus', name) FROM pg_settings WHERE name = 'output_plugin_libraries' \gexec
		SELECT pg_reload_conf();
		END
	under_writer(sub { $coordinator->sql("SELECT isolate_tenant_to_new_shard('events', 18, 'CASCADE', 'force_logical')") });
	agrees('roams', $rows, 'an online split');

	my $three = $cluster->add_worker;

	$coordinator->sql("SELECT replicate_reference_tables('block_writes')");
	add_rows('events');
	agrees('roams', $rows, 'a new node');
	on_workers('stop_query', 'roams');
	$shard = $cluster->shard_on('events', $one);
	$cluster->move_shard($shard, $one, $three, 'block_writes');
	like(start_failure_of($one, 'roams'), qr/$moved.*does not run it/s, 'a shard on the new node');
	add_rows('events');
	$cluster->move_shard($shard, $three, $two, 'block_writes');
	like(start_failure_of($two, 'roams'), qr/$moved.*does not run it/s, 'and one that has only passed through it');
	drop_on_workers('roams');
};

subtest 'a large history' => sub {
	$coordinator->sql(<<~'END');
		CREATE TABLE large (k int, v int, filler text DEFAULT repeat('x', 900)) WITH (fillfactor = 10);
		SELECT create_distributed_table('large', 'k', colocate_with => 'events');
		INSERT INTO large SELECT i, i % 5 FROM generate_series(1, 4000) i;
		END
	mark('large');
	create_on_workers($_, 'SELECT k, v FROM large', 'movable', "'large'", start => 'false') for qw(copies waits);
	cmp_ok($one->status('copies', 'lag_rows'), '>', 0, 'is estimated from the shards');
	add_rows('large');
	on_workers('start_query', 'copies');
	agrees('copies', 'SELECT k, v FROM large', 'is copied by the worker');
	$cluster->move_shard($cluster->shard_on('large', $two), $two, $one, 'block_writes');
	like(start_failure_of($_, 'waits'), qr/$moved.*before the rows that the table already had were copied/s, 'must be copied before a move') for @workers;

	$coordinator->sql(sprintf "SELECT start_metadata_sync_to_node('%s', %d)", $one->host, $one->port);
	add_rows('large');
	like(failure_of($one, 'copies'), qr/42704: streaming query "copies" was dropped.*syncs the node's metadata/s, 'a node whose tables are made anew');
};

$cluster->finish;
done_testing();
