# Chunks that could not be deleted at once go later, without a further row.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');

$node->sql('CREATE TABLE numbers (n int)');
$node->create_query($_, 'SELECT sum(n) FROM numbers') for qw(kept dropped);

# The drop trims the log, and keeps others from that until it commits.
my $dropper = $node->session;
$dropper->query_safe("BEGIN; SELECT streaming.drop_query('dropped')");
$node->sql('INSERT INTO numbers VALUES (1)');
$node->catches_up('kept', 'SELECT 1', 'the other query does not wait for the drop');
is($node->sql('SELECT count(*) FROM streaming.change_log_1'), 1, 'the chunk stays meanwhile');

$dropper->query_safe('COMMIT');
$dropper->quit;
ok($node->poll_query_until('postgres', 'SELECT count(*) = 0 FROM streaming.change_log_1'), 'and goes afterwards');

$node->finish;
done_testing();
