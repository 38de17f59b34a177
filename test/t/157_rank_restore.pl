# The stored rows of a LIMIT, a DISTINCT ON and a window are found again after a restore has changed their OIDs.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $dump = $node->basedir . '/dump';
my %selects = (
	top => 'SELECT n, m, pair::text FROM (SELECT * FROM moods ORDER BY n FETCH FIRST 700 ROWS WITH TIES) t',
	latest => 'SELECT DISTINCT ON (m) m, n, pair FROM moods ORDER BY m, pair DESC, n',
	places => 'SELECT m, pair, rank() OVER (PARTITION BY m ORDER BY n) FROM moods');

# The labels' OIDs are not in their order, as they will be after the restore.
$node->new_database('original');
$node->sql(<<'END');
CREATE EXTENSION streaming;
CREATE TYPE mood AS ENUM ('glad');
ALTER TYPE mood ADD VALUE 'fine' BEFORE 'glad';
ALTER TYPE mood ADD VALUE 'sad' BEFORE 'fine';
CREATE TYPE pair AS (m mood, id int);
CREATE TABLE moods AS SELECT i % 4 AS n, m, ROW(m, i)::pair AS pair FROM generate_series(1, 600) i, unnest(enum_range(NULL::mood)) m;
END
for my $name (sort keys %selects)
{
	$node->sql("SELECT streaming.materialize('$name', '$selects{$name}')");
	$node->catches_up($name, $selects{$name}, "$name before the dump");
	$node->call('stop_query', $name);
}

# The same goes for the last rows of an aggregate that another reads.
my $updating = 'SELECT worst, count(*) FROM (SELECT (pair).id % 7, min(m) AS worst FROM arrivals GROUP BY 1) g GROUP BY 1';

$node->sql("CREATE TABLE arrivals AS SELECT * FROM moods WHERE m > 'sad'; SELECT streaming.create_query('updating', \$\$$updating\$\$)");
$node->catches_up('updating', $updating, 'an aggregate of an aggregate before the dump');
$node->call('stop_query', 'updating');

# And for the rows that a top N keeps, with those that tie.
my $ranked = 'SELECT * FROM (SELECT pair::text, m, dense_rank() OVER (PARTITION BY n ORDER BY m) AS place FROM arrivals) r WHERE place <= 2';

$node->sql("SELECT streaming.create_query('ranked', \$\$$ranked\$\$)");
$node->catches_up('ranked', $ranked, 'a top N before the dump');
$node->call('stop_query', 'ranked');

# And for the rows of frames: those that wait, those in pages, and partial states.
my $framed = 'SELECT i, lag(pair, 50) OVER w AS earlier, min(m) OVER (w ROWS 100 PRECEDING) AS worst, first_value(m) OVER w AS oldest '
  . 'FROM timed WINDOW w AS (PARTITION BY k ORDER BY ts, m, i)';

sub add_timed
{
	my ($from, $to) = @_;

	$node->sql(<<"END");
INSERT INTO timed SELECT i, timestamp '2024-01-01' + i / 4 * interval '1 s', k, m, ROW(m, i)::pair
FROM generate_series($from, $to) i, unnest('{fine, glad}'::mood[]) k, LATERAL (SELECT (enum_range(k, NULL))[i % 2 + 1]) e(m)
END
	return;
}

$node->sql('CREATE TABLE timed (i int, ts timestamp, k mood, m mood, pair pair)');
add_timed(1, 600);
$node->sql("SELECT streaming.create_query('framed', '$framed', ARRAY[streaming.source('timed', 'ts', '10 s')])");
$node->catches_up('framed', "SELECT * FROM ($framed) f WHERE i < 564", 'frames before the dump');
$node->call('stop_query', 'framed');
$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', "--file=$dump", 'original' ], 'pg_dump');

$node->new_database('restored');
$node->sql("CREATE TYPE filler AS ENUM ('shifts the OIDs')");
$node->command_ok([ 'pg_restore', '--exit-on-error', '--dbname=restored', $dump ], 'pg_restore');
$node->sql("DELETE FROM moods WHERE (pair).id % 3 = 0; UPDATE moods SET m = 'sad', n = n + 1 WHERE (pair).id % 5 = 0");
for my $name (sort keys %selects)
{
	$node->call('start_query', $name);
	$node->catches_up($name, $selects{$name}, "$name after the restore");
}
$node->sql("INSERT INTO arrivals VALUES (0, 'sad', ('sad', 1))");
$node->call('start_query', 'updating');
$node->catches_up('updating', $updating, 'an aggregate of an aggregate after the restore');
$node->call('start_query', 'ranked');
$node->catches_up('ranked', $ranked, 'a top N after the restore');
add_timed(601, 1200);
$node->call('start_query', 'framed');
$node->catches_up('framed', "SELECT * FROM ($framed) f WHERE i < 1164", 'frames after the restore');

$node->finish;
done_testing();
