# Makes the dump that test/releases/keep keeps: the sample database, with its queries on all three providers.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use SampleDatabase qw(create_sample);
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('origin', extra => [ '--encoding=UTF8', '--locale=C' ]);

create_sample($node, 'sample');
$node->sql(<<'END');
SELECT streaming.alter_query(name, options => jsonb_build_object('state_provider', (ARRAY['memory', 'btree', 'rocksdb'])[1 + n % 3]))
FROM (SELECT name, row_number() OVER (ORDER BY name) AS n FROM samples) numbered;

CREATE TABLE heard (event jsonb);
CREATE FUNCTION hear(event jsonb) RETURNS void BEGIN ATOMIC INSERT INTO heard SELECT event WHERE event ->> 'event' = 'started'; END;
SET ROLE analyst;
SELECT streaming.add_listener('hear(jsonb)');
RESET ROLE;
GRANT INSERT ON heard TO analyst;

SELECT add_rows(20);
SELECT streaming.process_all_available(name) FROM streaming.queries WHERE state <> 'stopped' ORDER BY name = 'stock_top';
SELECT streaming.stop_query(name) FROM samples;
SELECT add_rows(50), change_rows();
CREATE TABLE positions AS SELECT name, id, last_batch_id, watermark, total_input_rows, lag_rows FROM streaming.queries WHERE name <> 'archived';
END

my ($dump, $errors) = run_command([ 'pg_dump', '--no-sync', $node->connstr('sample') ]);
is($errors, '', 'pg_dump');

# What only some releases of psql and of the server know, and the name of whoever ran this.
my $superuser = $node->sql('SELECT current_user');
$dump =~ s/^(?:\\(?:un)?restrict .*|ALTER .* OWNER TO \Q$superuser\E;|-- .*|--)\n//mg;
append_to_file("$PostgreSQL::Test::Utils::log_path/dump.sql", "$dump\n");

$node->finish;
done_testing();
