# A table of Citus that a subscription's trigger fills, and pg_upgrade, which empties Citus's catalogs for a while.
use strict;
use warnings;

use CitusCluster;
use Offload qw(subscribe await_ready await_delivery);
use OldNode;
use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

CitusCluster::skip_all_without_citus();

my $old = CitusCluster->launch(workers => 0)->coordinator;
my $select = 'SELECT name, count(*) FROM events JOIN names USING (k) GROUP BY name';

$old->sql(<<'END');
SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', true) FROM pg_dist_node;
CREATE TABLE events (k int);
CREATE TABLE names (k int, name text);
SELECT create_distributed_table('events', 'k'), create_reference_table('names');
INSERT INTO names SELECT i, 'name ' || i FROM generate_series(1, 9) i;
INSERT INTO events SELECT generate_series(1, 9);
END
$old->create_query('named', $select, sources => "ARRAY[streaming.source('events')]");

subtest 'a subscription of the user' => sub {
	my $publisher = StreamingNode->launch('publisher', allows_streaming => 'logical');

	$publisher->sql('CREATE TABLE staged AS SELECT 1 AS k; CREATE PUBLICATION staged FOR TABLE staged');
	$old->sql(<<~'END');
		CREATE TABLE staged (k int);
		CREATE FUNCTION pass_on() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.events VALUES (NEW.k); RETURN NULL; END';
		CREATE TRIGGER pass_on AFTER INSERT ON staged FOR EACH ROW EXECUTE FUNCTION pass_on();
		ALTER TABLE staged ENABLE ALWAYS TRIGGER pass_on;
		END
	subscribe($old, $publisher, 'staged');
	await_ready($old);
	$publisher->sql('INSERT INTO staged VALUES (2)');
	await_delivery($publisher, 'staged');
	is($old->sql('SELECT count(*) FROM events'), 11, 'writes to the shards');
	$old->catches_up('named', $select, 'and is not taken for a move');
	$old->sql('DROP SUBSCRIPTION staged');
	$publisher->finish;
};

subtest 'pg_upgrade' => sub {
	my $new = StreamingNode->new('upgraded', port => $old->port);

	$old->sql('SELECT citus_prepare_pg_upgrade()');
	$old->finish;
	$new->init;
	$new->append_conf('postgresql.conf', slurp_file($old->data_dir . '/postgresql.conf'));

	my $programs = OldNode::new_bindir();

	chdir $new->basedir or die "could not change directory: $!\n";
	command_ok([ 'pg_upgrade', '--no-sync', '-b', $programs, '-B', $programs, '-d', $old->data_dir, '-D', $new->data_dir, '-s', $new->host ], 'runs');
	$new->start;
	$new->wait_for_status('named', "state = 'failed' OR status_message LIKE '%citus_finish_pg_upgrade%'");
	is($new->status('named', 'error_message'), '', "a query waits for Citus's catalogs");
	$new->sql('SELECT citus_finish_pg_upgrade(); INSERT INTO events SELECT generate_series(1, 5)');
	$new->catches_up('named', $select, 'and then goes on');
	$new->finish;
};

done_testing();
