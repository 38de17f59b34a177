# 100 queries in 5 databases keep up with a light load on 4 worker processes.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;
use Time::HiRes qw(sleep);

my @databases = map { "db$_" } 1 .. 5;
my $queries_each = 20;
my $rounds = 8;

# The fifth process is the launcher.
my $node = StreamingNode->launch('main', conf => "max_worker_processes = 5\nmax_logical_replication_workers = 0");
my %session;

$node->new_database($databases[0]);
$node->sql(<<~"END");
	CREATE EXTENSION streaming;
	CREATE TABLE selects AS
	SELECT 'q' || i AS name, 'source' || i AS source,
	       format(CASE i % 4 WHEN 0 THEN 'SELECT n, written_at, now() AS read_at FROM %I'
	                         WHEN 1 THEN 'SELECT n %% 5 AS key, count(*), sum(n) FROM %I GROUP BY 1'
	                         WHEN 2 THEN 'SELECT DISTINCT n %% 7 AS key FROM %I'
	                         ELSE 'SELECT max(n), avg(n) FROM %I' END, 'source' || i) AS query
	FROM generate_series(1, $queries_each) i;
	SELECT format('CREATE TABLE %I (n int, written_at timestamptz DEFAULT clock_timestamp())', source) FROM selects \\gexec
	SELECT streaming.create_query(name, query, start => false) FROM selects;
	END
$node->safe_psql('postgres', join '', map { "CREATE DATABASE $_ TEMPLATE $databases[0];" } @databases[ 1 .. $#databases ]);

for my $database (@databases)
{
	$node->database($database);
	$session{$database} = $node->session;
	$session{$database}->query_safe('SELECT streaming.start_query(name) FROM selects');
}

sub in_each_database
{
	my ($sql) = @_;

	return map { scalar $session{$_}->query_safe($sql) } @databases;
}

my $runs = "SELECT string_agg(run_id::text, ' ' ORDER BY name) FROM streaming.queries WHERE state = 'active'";
my @run_ids = in_each_database($runs);
is(scalar(map { split / / } @run_ids), 100, 'all are active');

# The pause only sets the rate: about 200 commits a second, each for one query.
for my $round (1 .. $rounds)
{
	in_each_database(join '', map { "INSERT INTO source$_ SELECT $round * 10 + generate_series(1, 3);" } 1 .. $queries_each);
	sleep 0.4;
}

for my $database (@databases)
{
	$node->database($database);
	$node->wait_until("bool_and(total_input_rows = 3 * $rounds) FROM streaming.queries");
	is($session{$database}->query_safe(<<~'END'), join("\n", ('0') x $queries_each), "each sink of $database equals its SELECT");
		SELECT format($$WITH a AS (SELECT to_jsonb(s) - 'read_at' FROM %I s), b AS (SELECT to_jsonb(s) - 'read_at' FROM (%s) s)
		                SELECT count(*) FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) d$$, name, query)
		FROM selects \gexec
		END
}
is_deeply([ in_each_database($runs) ], \@run_ids, 'each is still in its first run');

my @lags = sort { $a <=> $b } map { split /\n/ } in_each_database(
	join ' UNION ALL ', map { 'SELECT round(1000 * extract(epoch FROM read_at - written_at)) FROM q' . 4 * $_ } 1 .. $queries_each / 4);
note "from a write to its batch: median $lags[@lags / 2] ms, most $lags[-1] ms";

$_->quit for values %session;
unlike(slurp_file($node->logfile), qr/ERROR|FATAL/, 'nothing went wrong');
$node->finish;
done_testing();
