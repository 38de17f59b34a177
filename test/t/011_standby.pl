# A standby runs no query until it is promoted, and then takes over.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $primary = StreamingNode->launch('primary', allows_streaming => 1);
my $totals = 'SELECT n % 4 AS key, count(*), sum(n) FROM numbers GROUP BY 1';
my $maintained = 'SELECT n % 4 AS key, count(*), max(n) FROM changing GROUP BY 1';
my $add_rows = 'INSERT INTO numbers SELECT generate_series(1, 1000)';

$primary->sql("CREATE TABLE numbers (n int); $add_rows");
$primary->create_query('totals', $totals);
$primary->create_query('copied', 'TABLE numbers');
$primary->create_query('paused', $totals, start => 'false');
$primary->sql('CREATE TABLE changing AS SELECT generate_series(1, 1000) AS n');
$primary->sql("SELECT streaming.materialize('maintained', '$maintained')");
$primary->backup('base');

my $standby = StreamingNode->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

$primary->sql($add_rows);
$primary->call('process_all_available', qw(totals copied));
$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));

$standby->same_rows('TABLE totals', $totals, 'the standby has the results');
is($standby->status('totals', 'pid, total_input_rows'), '|2000', 'and shows the progress');
is($standby->sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'streaming%'"), 0, 'it runs no worker');
like($standby->error_of("SELECT streaming.$_"), qr/ERROR:  (?:25006|55000): .*(?:recovery|read-only|standby)/, "it refuses $_")
  for "create_query('other', 'TABLE numbers')", "start_query('paused')", "stop_query('totals')",
  "drop_query('totals')", "process_all_available('totals')";

# The primary is lost in the middle of a batch, with more rows waiting.
my $holder = $primary->hold_sink('totals');
$primary->sql($add_rows);
$primary->wait_until_held('totals');
$primary->sql($add_rows);
$primary->call('process_all_available', 'maintained');
my $other_holder = $primary->hold_sink('maintained');
$primary->sql('DELETE FROM changing WHERE n > 900');
$primary->wait_until_held('maintained');
$primary->sql('TRUNCATE changing; INSERT INTO changing SELECT generate_series(1, 500)');
$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));
$primary->stop('immediate');
$_->quit for $holder, $other_holder;

$standby->promote;
$standby->sql($add_rows);
$standby->wait_for_status($_, 'total_input_rows = 5000') for qw(totals copied);
$standby->same_rows('TABLE totals', $totals, 'after promotion an aggregate resumes by itself');
$standby->same_rows('TABLE copied', 'TABLE numbers', 'so does an append query');
$standby->sql('UPDATE changing SET n = n - 101 WHERE n > 400');
$standby->catches_up('maintained', $maintained, 'and a maintained one');
is($standby->status('paused', 'state'), 'stopped', 'a stopped query stays stopped');
$standby->call('start_query', 'paused');
$standby->catches_up('paused', $totals, 'and has its backlog');

$_->finish for $primary, $standby;
done_testing();
