# The extension finds its own tables, and no others, whatever the schemas are called.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $lookalike = <<'END';
CREATE SCHEMA streaming;
CREATE TABLE streaming.query_definitions (query int PRIMARY KEY);
INSERT INTO streaming.query_definitions VALUES (1);
END

# Databases are searched for queries in the order of their creation.
$node->new_database('without_extension');
$node->sql($lookalike);
$node->new_database('with_extension');
$node->sql('CREATE EXTENSION streaming; CREATE TABLE numbers AS SELECT 1 AS n');
$node->create_query('total', 'SELECT sum(n) FROM numbers');
$node->restart;
$node->wait_for_status('total', "state = 'active'");
$node->catches_up('total', 'SELECT 1', 'a restart passes over tables that are only named like ours');

$node->sql("ALTER SCHEMA streaming RENAME TO renamed; $lookalike");
is($node->error_of('INSERT INTO numbers VALUES (2)'), '', 'a writer goes on after the schema is renamed');
$node->sql("SELECT renamed.create_query('counted', 'SELECT count(*) FROM numbers')");
$node->sql("SELECT renamed.process_all_available(name) FROM renamed.queries");
is($node->sql('SELECT * FROM total, counted'), '3|2', 'and so do queries');

$node->finish;
done_testing();
