# A row whose bytes a dump does not keep can still be removed after the restore.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $dump = $node->basedir . '/dump';
my $select = 'SELECT id, single, double, spot::text, samples, tags, reading FROM odd JOIN ids USING (id)';

$node->new_database('original');
$node->sql(<<'END');
CREATE EXTENSION streaming;
CREATE DOMAIN measure AS float8;
CREATE TYPE reading AS (value measure, tags text[]);
CREATE TABLE ids AS SELECT generate_series(1, 4) AS id;
CREATE TABLE odd AS
SELECT id, -'NaN'::float4 AS single, nan AS double, point(1, nan) AS spot, ARRAY[1, NULL, nan] AS samples,
       ARRAY['a', NULL] AS tags, NULL::reading AS reading
FROM ids, (SELECT -'NaN'::float8) n (nan);
UPDATE odd SET tags[2] = 'b';
UPDATE odd SET reading = ROW(double, tags) WHERE id > 1;
END
$node->sql("SELECT streaming.materialize('joined', '$select')");
$node->catches_up('joined', $select, 'before the dump');
$node->call('stop_query', 'joined');
$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', "--file=$dump", 'original' ], 'pg_dump');

$node->new_database('restored');
$node->command_ok([ 'pg_restore', '--exit-on-error', '--dbname=restored', $dump ], 'pg_restore');
$node->sql('DELETE FROM odd WHERE id < 3; UPDATE odd SET single = 1 WHERE id = 3');
$node->call('start_query', 'joined');
$node->catches_up('joined', $select, 'after the restore');

$node->finish;
done_testing();
