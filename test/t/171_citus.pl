# citus_create_query and the calls that manage its queries, on a coordinator and two workers.
use strict;
use warnings;

use CitusCluster;
use FindBin;
use PostgreSQL::Test::Utils ();
use Test::More;

CitusCluster::skip_all_without_citus();

my $cluster = CitusCluster->launch;
my $coordinator = $cluster->coordinator;
my ($first, $second) = $cluster->workers;

sub as_app
{
	my ($sql) = @_;
	local $ENV{PGUSER} = 'app';

	return $coordinator->sql($sql);
}

sub error_as
{
	my ($role, $sql) = @_;
	local $ENV{PGUSER} = $role;

	return $coordinator->error_of($sql);
}

sub creation
{
	my ($name, $select, $arguments) = @_;

	return "SELECT streaming.citus_create_query('$name', \$query\$$select\$query\$" . ($arguments ? ", $arguments)" : ')');
}

# The stages that the view shows for a query, each with its node and an expression.
sub stages
{
	my ($name, $shown) = @_;

	return $coordinator->sql("SELECT string_agg(concat_ws(' ', stage, node_group, $shown), ', ') FROM streaming.citus_queries WHERE name = '$name'");
}

sub queries_on_nodes
{
	return join ' ', map { $_->sql('SELECT count(*) FROM streaming.queries') } $cluster->nodes;
}

# A number is a second.  Each shard's rows commit by themselves, so a call must span less than the sources' delay.
sub add_clicks
{
	my ($from, $to, $node) = @_;

	return ($node // $coordinator)->sql(<<~"END");
		INSERT INTO clicks
		SELECT timestamptz '2024-01-01' + i * interval '1 second', i % 23, nullif('page ' || i % 7, 'page 0'), (i % 11) * 1.5
		FROM generate_series($from, $to) i
		END
}

subtest 'the examples of docs/citus.md' => sub {
	my $page = PostgreSQL::Test::Utils::slurp_file("$FindBin::RealBin/../../docs/citus.md");

	while ($page =~ /^```sql coordinator\n(.*?)^```\n(?:```text\n(.*?)^```)?/msg)
	{
		my ($sql, $shown) = ($1, $2);
		my $printed = $coordinator->sql("\\pset format aligned\n\\pset tuples_only off\n$sql") =~ s/ +$//mgr;

		like("$printed\n", qr/\Q$shown\E\s*\z/, 'an example prints what it says') if defined $shown;
	}
	is(queries_on_nodes(), '0 0 0', 'they clean up');
};

$coordinator->sql(<<~'END');
	CREATE ROLE app LOGIN;
	CREATE ROLE stranger LOGIN;
	GRANT CREATE ON SCHEMA public TO app;
	GRANT USAGE ON SCHEMA streaming TO app, stranger;
	END
as_app(<<~'END');
	CREATE TABLE clicks (gone int, ts timestamptz NOT NULL, user_id int NOT NULL, page text, amount numeric);
	ALTER TABLE clicks DROP gone;
	CREATE TABLE users (user_id int PRIMARY KEY, plan text);
	CREATE TABLE pages (page text PRIMARY KEY, section text);
	SELECT create_distributed_table('clicks', 'user_id'), create_distributed_table('users', 'user_id'), create_reference_table('pages');
	INSERT INTO users SELECT i, 'plan ' || i % 3 FROM generate_series(0, 22) i;
	INSERT INTO pages SELECT 'page ' || i, 'section ' || i % 2 FROM generate_series(1, 5) i;
	CREATE TABLE plain (user_id int, clicks bigint);
	END
add_clicks(1, 300);

my $timed = q{sources => ARRAY[streaming.source('clicks', event_time => 'ts', delay => '4 minutes')]};
my $only_clicks = q{sources => ARRAY[streaming.source('clicks')]};
my $retracting = q{sources => ARRAY[streaming.source('clicks', changes => 'retract')]};
my $both = q{sources => ARRAY[streaming.source('clicks', changes => 'retract'), streaming.source('users', changes => 'retract')]};
my $windows = q{FROM clicks, streaming.tumble(ts, '1 minute')};
my $by_user = 'SELECT user_id, count(*) AS clicks, sum(amount) AS total FROM clicks GROUP BY user_id';
my $by_page = 'SELECT page, count(*) AS clicks, avg(amount) AS mean, max(amount) AS most FROM clicks GROUP BY page';

# Each is a name, its number of stages, whether it survives moves, its SELECT and further arguments.
my @inserting = (
	[ 'filtered', 1, 'movable', 'SELECT user_id, ts, amount FROM clicks WHERE amount > 3' ],
	[ 'keyless', 2, 'movable', 'SELECT ts, page FROM clicks WHERE amount > 3' ],
	[ 'looked_up', 1, 'movable', 'SELECT user_id, ts, section FROM clicks JOIN pages USING (page)', $only_clicks ],
	[ 'by_user', 1, 'fixed', $by_user ],
	[ 'by_user_merged', 2, 'movable', $by_user, 'colocate => false' ],
	[ 'unselected_key', 1, 'fixed', 'SELECT count(DISTINCT page) AS different FROM clicks GROUP BY user_id' ],
	[ 'few', 1, 'fixed', 'SELECT user_id, count(*) FROM clicks GROUP BY user_id HAVING count(*) % 2 = 0', q{output_mode => 'complete'} ],
	[ 'latest', 1, 'fixed', 'SELECT DISTINCT ON (user_id) user_id, ts, page FROM clicks ORDER BY user_id, ts DESC' ],
	[ 'by_page', 2, 'movable', $by_page ],
	[ 'total', 2, 'movable', 'SELECT count(*) AS clicks, sum(amount) AS total FROM clicks' ],
	[ 'by_bits', 2, 'movable', 'SELECT (user_id % 4)::bit(2) AS bits, page, count(*) FROM clicks GROUP BY 1, 2' ],
	[ 'top', 2, 'movable', 'SELECT page, sum(amount) AS total FROM clicks GROUP BY page ORDER BY 2 DESC, 1 LIMIT 3', q{output_mode => 'complete'} ],
	[ 'top_users', 2, 'fixed', "$by_user ORDER BY 3 DESC, 1 LIMIT 4", q{output_mode => 'complete'} ],
	[ 'all_minutes', 2, 'movable', "SELECT window_start, count(*) $windows GROUP BY 1", "$timed, output_mode => 'complete'" ],
	[ 'cube', 2, 'movable', 'SELECT page, user_id % 2 AS odd, count(*) FROM clicks GROUP BY CUBE (1, 2)' ],
	[ 'user_minutes', 1, 'fixed', "SELECT window_start, user_id, count(*) $windows GROUP BY 1, 2", "$timed, output_mode => 'append'" ],
	[ 'page_minutes', 2, 'movable', "SELECT window_start, page, count(*) $windows GROUP BY 1, 2", "$timed, output_mode => 'append'" ]);
my @maintained = (
	[ 'kept_rows', 1, 'fixed', 'SELECT user_id, page FROM clicks WHERE amount > 3', $retracting ],
	[ 'kept_copies', 2, 'fixed', 'SELECT page, amount, to_json(page) AS shown FROM clicks WHERE amount > 3', $retracting ],
	[ 'kept_top', 2, 'fixed', "$by_user ORDER BY 3 DESC, 1 LIMIT 4", $retracting ],
	[ 'kept_by_user', 1, 'fixed', $by_user, $retracting ],
	[ 'kept_by_page', 2, 'fixed', $by_page, $retracting ],
	[ 'kept_by_plan', 2, 'fixed', 'SELECT plan, count(*) FROM clicks JOIN users USING (user_id) GROUP BY plan', $both ]);

for my $query (@inserting, @maintained)
{
	my ($name, $stages, $shards, $select, $arguments) = @$query;

	as_app(creation($name, $select, $arguments));
	is( $coordinator->sql(<<~"END"), "$stages|$shards|" . ($stages == 1 ? 't' : 'f'), "$name has $stages stages, and is $shards");
		SELECT (SELECT count(*) FROM streaming.queries WHERE name IN ('$name', '$name\@shards')), options ->> 'shards',
		       EXISTS (SELECT FROM pg_dist_partition s JOIN pg_dist_partition t USING (colocationid)
		               WHERE s.logicalrelid = 'clicks'::regclass AND t.logicalrelid = '$name'::regclass)
		FROM streaming.queries WHERE name = '$name\@shards'
		END
}
add_clicks(301, 500);
add_clicks(501, 600, $first);
as_app("SELECT streaming.citus_advance_watermark('$_', 'infinity')") for qw(user_minutes page_minutes);
$cluster->catches_up($_->[0], $_->[3]) for @inserting, @maintained;
is($coordinator->sql("SELECT count(*) FROM $_"), 0, 'appended rows do not pile up on their way')
  for $coordinator->sql(q{SELECT tables[2] FROM streaming.citus_records WHERE name = 'keyless'});

as_app(<<~'END');
	UPDATE clicks SET page = 'page 1', amount = amount + 1 WHERE user_id % 3 = 0;
	DELETE FROM clicks WHERE page IS NULL OR user_id = 5;
	UPDATE users SET plan = 'free' WHERE user_id < 4;
	END
$cluster->catches_up($_->[0], $_->[3], label => "$_->[0] follows updates and deletes") for @maintained;

as_app("SELECT streaming.citus_reset_query('by_user')");
$coordinator->sql("SELECT streaming.citus_reset_query('by_page')");
$cluster->catches_up('by_user', $by_user, label => 'a co-located query starts over');
$cluster->catches_up('by_page', $by_page, label => 'a merged query starts over');
is($coordinator->status('by_page', 'owner'), 'app', 'a reset by a superuser keeps the owner');

as_app(join '', map { "SELECT streaming.citus_drop_query('$_', drop_sink => true);" } grep { !/^by_(?:user|page)$/ } map { $_->[0] } @inserting, @maintained);

subtest 'stopping and starting' => sub {
	is(stages('by_page', 'state'), 'shards 1 active, shards 2 active, merge 0 active', 'the view has every stage and node');
	is(as_app(q{SELECT sum(total_input_rows) FROM streaming.citus_queries WHERE name = 'by_user'}), as_app('SELECT count(*) FROM clicks'), 'and their rows');

	as_app("BEGIN; SELECT streaming.citus_stop_query('by_page'); ROLLBACK");
	add_clicks(601, 620);
	$cluster->catches_up('by_page', $by_page, label => 'a rollback undoes a stop');

	as_app("SELECT streaming.citus_stop_query('by_page', '1 minute')");
	add_clicks(621, 650);
	is(stages('by_page', 'state'), 'shards 1 stopped, shards 2 stopped, merge 0 stopped', 'one call stops all');
	is(as_app(q{SELECT sum(lag_rows) FROM streaming.citus_queries WHERE name = 'by_page'}), 30, 'rows wait on the nodes');
	like(error_as('app', "SELECT streaming.citus_process_all_available('by_page')"), qr/55000: .* is stopped.*on node .*citus_start_query/s, 'nobody waits for it');
	like(error_as('app', "BEGIN; SELECT streaming.citus_start_query('by_page'); SELECT streaming.citus_process_all_available('by_page')"),
		qr/25001: cannot wait/, 'nor for the own transaction');
	as_app("SELECT streaming.citus_start_query('by_page')");
	$cluster->catches_up('by_page', $by_page, label => 'one call starts all');

	my $holder = $second->hold_sink('by_user');

	add_clicks(651, 700);
	like(error_as('app', "SELECT streaming.citus_process_all_available('by_user', '100 ms')"), qr/57014/, 'a timeout expires');
	$holder->quit;
};

subtest 'a call is atomic' => sub {
	my $before = queries_on_nodes();

	as_app('BEGIN; ' . creation('undone', $by_page) . "; SELECT streaming.citus_drop_query('by_user'); ROLLBACK");
	is(queries_on_nodes(), $before, 'a rollback undoes create and drop');

	$second->sql(q{SET citus.enable_ddl_propagation = off; CREATE TABLE own (n int); SELECT streaming.create_query('taken@shards', 'TABLE own', sink => 'own_sink')});
	like(error_as('app', creation('taken', $by_user)), qr/42710: .*already exists/, 'an error on one node');
	$second->sql(q{SELECT streaming.drop_query('taken@shards')});
	is(queries_on_nodes() . $coordinator->sql("SELECT to_regclass('taken')"), $before, 'leaves nothing on the others');
	$cluster->catches_up('by_user', $by_user);
};

subtest 'refusals' => sub {
	as_app("CREATE TABLE apart (user_id int, clicks bigint, total numeric); SELECT create_distributed_table('apart', 'clicks')");
	for my $case (
		[ creation('q', 'SELECT user_id FROM plain'), qr/0A000: source public.plain is not a distributed table/ ],
		[ creation('q', 'SELECT page FROM pages'), qr/0A000: source public.pages is not a distributed table/ ],
		[ creation('q', 'SELECT ts FROM clicks JOIN plain USING (user_id)', $only_clicks), qr/0A000: static table public.plain .*create_reference_table/s ],
		[ creation('q', 'SELECT page, percentile_disc(0.5) WITHIN GROUP (ORDER BY ts) FROM clicks GROUP BY page'), qr/0A000/ ],
		[ creation('q', 'SELECT n + 1 FROM (SELECT user_id, count(*) AS n FROM clicks GROUP BY 1) c'), qr/0A000: cannot bring the changing rows/ ],
		[ creation('q', $by_page, q{options => '{"foreach_batch": "SELECT page FROM batch"}'}), qr/0A000: .*"?weight/ ],
		[ creation('q', $by_user, q{sink => 'apart'}), qr/0A000: sink public.apart is not co-located.*by column user_id/s ],
		[ creation('q', $by_user, q{options => '{"Shards": "movable"}'}), qr/22023: options "shards" and "cluster"/ ],
		[ creation('q', $by_user, q{options => '{"colour": 1}'}), qr/22023: unrecognized option/ ],
		[ creation('q', $by_user, q{sink => 'pg_temp.q'}), qr/0A000: .*temporary table/ ],
		[ creation('plain', $by_user), qr/42P07: relation "plain" already exists/ ],
		[ creation('by_user', $by_user), qr/42710: .*citus_drop_query/s ],
		[ creation('by_page', $by_page), qr/42710: .*citus_drop_query/s ],
		[ 'BEGIN ISOLATION LEVEL REPEATABLE READ; ' . creation('q', $by_user), qr/0A000: .*READ COMMITTED/ ],
		[ 'SET citus.enable_ddl_propagation = off; ' . "SELECT streaming.citus_stop_query('by_user')", qr/55000: Citus does not pass/ ],
		[ "SELECT streaming.citus_stop_query('By_user')", qr/42704: .* does not exist on the cluster/ ],
		[ "SELECT streaming.citus_advance_watermark('by_user', now())", qr/55000: .* has no watermark/ ],
		[ "SELECT streaming.stop_query('by_user')", qr/42809: .*citus_stop_query/s ],
		[ "SELECT streaming.drop_query('by_user', if_exists => true)", qr/42809: .* Citus cluster/ ],
		[ "SELECT streaming.drop_query('by_page')", qr/2BP01: .*citus_drop_query/s ],
		[ "SELECT streaming.alter_query('by_page', reset => true)", qr/2BP01: .*citus_reset_query/s ],
		[ "SELECT streaming.advance_watermark('by_page', now())", qr/2BP01: .*citus_advance_watermark/s ],
		[ q{SELECT streaming.drop_query('by_user@shards')}, qr/2BP01: .*citus_drop_query/s ],
		[ q{SELECT streaming.alter_query('by_user@shards', reset => true)}, qr/0A000: .*citus_reset_query/s ],
		[ q{SELECT streaming.create_query('q', 'SELECT user_id, count(*) AS clicks FROM plain GROUP BY 1', sink => 'apart')}, qr/0A000: cannot update or delete rows/ ])
	{
		like(error_as('app', $case->[0]), $case->[1], $case->[0]);
	}
	is(error_as('app', creation('by_user', 'anything', 'if_not_exists => true')), '', 'if_not_exists');
	is(error_as('app', "SELECT streaming.citus_drop_query('q', if_exists => true)"), '', 'if_exists');
	like($first->error_of("SELECT streaming.citus_stop_query('by_user')"), qr/55000: .* only on the coordinator/, 'on a worker');
	like(error_as('stranger', "SELECT streaming.citus_${_}_query('by_user')"), qr/42501: must be owner/, "another role cannot $_") for qw(stop start reset drop);
	is($coordinator->sql('SET ROLE stranger; SELECT count(*) FROM streaming.citus_queries'), 0, 'nor see it');
};

subtest 'other destinations' => sub {
	my $quoted = q{"Mes données"."Clics d'été"};
	my $days = q{SELECT date_trunc('day', ts)::text AS "Day", count(*) FROM clicks GROUP BY 1};

	$coordinator->sql(q{CREATE SCHEMA "Mes données" AUTHORIZATION app});
	as_app(q{SET search_path = "Mes données", public; SET TimeZone = 'Asia/Tokyo'; } . creation("Clics d''été", "$days;", q{output_mode => ' Update'}));
	as_app(q{SELECT streaming.citus_reset_query('Clics d''été'); SELECT streaming.citus_process_all_available('Clics d''été')});
	is(as_app(qq{SELECT "Day" FROM $quoted}), '2024-01-01 00:00:00+09', 'odd names; the nodes have the caller\'s settings, also after a reset');

	as_app(creation('into_plain', 'SELECT user_id, count(*) AS clicks FROM clicks GROUP BY 1', q{sink => 'plain'}));
	$cluster->catches_up('plain', 'SELECT user_id, count(*) AS clicks FROM clicks GROUP BY 1', name => 'into_plain');

	my $scattered = 'SELECT user_id, amount::bigint AS clicks, amount AS total FROM clicks';

	as_app(creation('into_apart', $scattered, q{sink => 'apart'}));
	$cluster->catches_up('apart', $scattered, name => 'into_apart');

	as_app('CREATE TABLE counted (n bigint); '
		  . creation('command', 'SELECT user_id FROM clicks', q{options => '{"foreach_batch": "INSERT INTO counted SELECT count(*) FROM batch"}'}));
	$cluster->catches_up('(SELECT sum(n) AS count FROM counted) c', 'SELECT count(*) FROM clicks', name => 'command');

	as_app(creation('careful', 'SELECT user_id, sum(6 / amount) FROM clicks GROUP BY 1', q{options => '{"on_error": "skip", "rejects": "bad"}'}));
	$cluster->catches_up('careful', 'SELECT user_id, sum(6 / amount) FROM clicks WHERE amount <> 0 GROUP BY 1');
	is(as_app('SELECT count(*) FROM bad'), as_app('SELECT count(*) FROM clicks WHERE amount = 0'), 'one table has the rejects of all nodes');

	as_app(creation('failing', 'SELECT user_id, 6 / amount AS share FROM clicks'));
	like(error_as('app', "SELECT streaming.citus_process_all_available('failing')"), qr/22012: division by zero.*on node/s, "a node's error reaches the caller");
	is(stages('failing', 'state, error_sqlstate'), 'shards 1 failed 22012, shards 2 failed 22012', 'and the view');

	as_app(creation('chained', 'SELECT clicks, count(*) FROM by_user GROUP BY 1', q{sources => ARRAY[streaming.source('by_user', changes => 'retract')]}));
	add_clicks(701, 730);
	$cluster->catches_up('by_user', $by_user);
	$cluster->catches_up('chained', 'SELECT clicks, count(*) FROM by_user GROUP BY 1');
};

subtest 'a query on one server writes tables that Citus manages' => sub {
	my %cases = (
		everywhere => [ 'n int', q{create_reference_table('everywhere')}, 'SELECT n FROM numbers' ],
		numbered => [ 'id bigserial, n int', q{create_distributed_table('numbered', 'n')}, 'SELECT n FROM numbers' ],
		checked => [ 'n int CHECK (n <> 7)', q{create_distributed_table('checked', 'n')}, 'SELECT n FROM numbers', 'WHERE n <> 7' ],
		tallied => [ 'n int, count bigint', q{citus_add_local_table_to_metadata('tallied')}, 'SELECT n % 3 AS n, count(*) FROM numbers GROUP BY 1' ]);

	$coordinator->sql('CREATE TABLE numbers AS SELECT generate_series(1, 20) AS n');
	for my $name (sort keys %cases)
	{
		my ($columns, $distribution, $select, $filter) = @{ $cases{$name} };

		$coordinator->sql("CREATE TABLE $name ($columns); SELECT $distribution");
		$coordinator->create_query($name, $select, sink => "'$name'", $filter ? (options => q{'{"on_error": "skip"}'}) : ());
		$coordinator->call('process_all_available', $name);
		$coordinator->sql("SELECT streaming.alter_query('$name', reset => true); INSERT INTO numbers VALUES (1)");
		$coordinator->call('process_all_available', $name);
		is($coordinator->sql("SELECT @{[ $name eq 'tallied' ? '*' : 'n' ]} FROM $name ORDER BY 1"), $coordinator->sql("$select @{[ $filter // '' ]} ORDER BY 1"), $name);
		$coordinator->call('drop_query', $name);
	}
};

as_app('SELECT streaming.citus_drop_query(name) FROM (SELECT DISTINCT name FROM streaming.citus_queries ORDER BY 1 DESC) q');
is(queries_on_nodes(), '0 0 0', 'no query is left');
is( join('', map { $_->sql(<<~'END') } $cluster->nodes), '', 'nor any table, view or trigger of theirs');
	SET citus.override_table_visibility = off;
	SELECT relname FROM pg_class WHERE relname ~ '_node_\d|_turns|^streaming_(draft|message)'
	UNION ALL
	SELECT tgname FROM pg_trigger WHERE tgname ~ '^streaming_' AND tgname <> 'streaming_vet_row'
	END

$cluster->finish;
done_testing();
