# Real input: each aircraft's working sessions, and its departures joined to each other.
use strict;
use warnings;

use Flights;
use StreamingNode;
use Test::More;

Flights::skip_all_without_data();

my $node = StreamingNode->launch('main', conf => "work_mem = 64MB\njit = off");
my %arguments = (
	sources => "ARRAY[streaming.source('flights', event_time => 'scheduled', delay => '24 hours')]",
	output_mode => "'append'");
my $pairs = q{
	SELECT a.tailnum, a.line, a.dest, b.line AS other_line, b.scheduled - a.scheduled AS apart
	FROM flights a JOIN flights b
	  ON b.tailnum = a.tailnum AND b.line <> a.line
	 AND b.scheduled BETWEEN a.scheduled - interval '12 hours' AND a.scheduled + interval '12 hours'};

Flights::create_tables($node);
$node->create_query('pairs', $pairs, %arguments);
$node->create_query(
	'sessions', q{
	SELECT tailnum, window_start, window_end, count(*) AS flights, sum(distance) AS miles
	FROM flights, streaming.session(scheduled, '12 hours')
	GROUP BY tailnum, window_start, window_end}, %arguments);

Flights::load($node, 1000, '');

# With it, the batch join need not try all pairs of an aircraft's flights.
$node->sql('CREATE INDEX ON flights (tailnum, scheduled)');
$node->catches_up('pairs', $pairs, 'the self join gives the batch result');
cmp_ok(
	$node->sql(
		"SELECT num_rows_total FROM streaming.state_operator_progress WHERE name = 'pairs' ORDER BY batch_id DESC LIMIT 1"),
	'<', 4000,
	'each of its sides keeps less than two days of flights');

$node->sql("SELECT streaming.advance_watermark('sessions', 'infinity')");
$node->catches_up(
	'sessions', q{
	WITH gaps AS (
		SELECT *, scheduled - lag(scheduled) OVER (PARTITION BY tailnum ORDER BY scheduled) AS gap FROM flights),
	numbered AS (
		SELECT *, count(*) FILTER (WHERE gap > '12 hours') OVER (PARTITION BY tailnum ORDER BY scheduled) AS session
		FROM gaps)
	SELECT tailnum, min(scheduled), max(scheduled) + '12 hours', count(*), sum(distance)
	FROM numbered GROUP BY tailnum, session},
	'sessions are the runs of flights with no gap above 12 hours');
is($node->status($_, 'total_late_rows'), 0, "no row was late for $_") for qw(pairs sessions);

$node->finish;
done_testing();
