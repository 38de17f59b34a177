# Custom state equals a plain model of it, through crashes and a restore, and its timers outlast their worker.
use strict;
use warnings;

use List::Util qw(any max uniq);
use StreamingNode;
use Test::More;

my $seed = $ENV{PROPERTY_SEED} // 1;
my $delay = 5;
my $node = StreamingNode->launch('main', conf => 'streaming.max_workers = 1');
my @points = grep { /^(?:after|before)_/ } $node->fault_points;

srand $seed;
note "seed $seed";
$node->new_database('original');

# A row sets a timer v seconds later, or with v = 0 cancels them all.  The last timer, or v = 1, removes the state.
# The labels' OIDs are not in their order, as they will be after the restore.
$node->sql(<<'END');
CREATE EXTENSION streaming;
CREATE TYPE parity AS ENUM ('odd');
ALTER TYPE parity ADD VALUE 'even' BEFORE 'odd';
CREATE TYPE digest AS (hash int, parity parity);
CREATE TABLE events (ts timestamptz, k int, v int);
CREATE FUNCTION fold(rows events[], INOUT state digest, OUT event_timers timestamptz[], OUT line text) LANGUAGE plpgsql PARALLEL SAFE AS $$
DECLARE
    event events;
    fired int := extract(epoch FROM streaming.fired_event_timer());
    hash int := coalesce(state.hash, 7);
BEGIN
    event_timers := streaming.pending_event_timers();
    FOREACH event IN ARRAY rows LOOP
        hash := (hash * 31 + event.v) % 100003;
        event_timers := CASE WHEN event.v > 0 THEN event_timers || (event.ts + event.v * interval '1 s') END;
    END LOOP;
    line := concat_ws(' ', hash, coalesce(state.parity::text, 'new'), coalesce(fired, -1));
    state := (hash, CASE hash % 2 WHEN 0 THEN 'even' ELSE 'odd' END::parity);
    IF event.v = 1 OR (fired IS NOT NULL AND event_timers = '{}') THEN
        state := NULL;
    END IF;
END $$;
END
$node->create_query('folded', 'SELECT k, (fold(streaming.new_rows(e), streaming.state(NULL::digest))).line FROM events e GROUP BY k',
	sources => "ARRAY[streaming.source('events', 'ts', '$delay s')]");

my (%state, %timers, @lines);
my ($watermark, $late, $clock) = (-1, 0, 100);

sub model_call
{
	my ($key, $fired, @rows) = @_;
	my $hash = $state{$key} // 7;
	my @pending = @{ $timers{$key} // [] };

	for my $row (@rows)
	{
		$hash = ($hash * 31 + $row->{v}) % 100_003;
		@pending = $row->{v} > 0 ? (@pending, $row->{ts} + $row->{v}) : ();
	}
	push @lines, join ' ', $key, $hash, exists $state{$key} ? qw(even odd)[ $state{$key} % 2 ] : 'new', $fired;
	$state{$key} = $hash;
	$timers{$key} = [ sort { $a <=> $b } uniq @pending ];
	delete $state{$key} if @rows ? $rows[-1]{v} == 1 : !@pending;
	return;
}

sub model_advance
{
	my ($time) = @_;

	$watermark = max($watermark, $time);
	for my $key (keys %timers)
	{
		model_call($key, shift @{ $timers{$key} }) while any { $_ <= $watermark } @{ $timers{$key} };
	}
	return;
}

# Returns the INSERT of a batch that the model has taken.
sub model_batch
{
	my @rows = map { { arrival => $_, ts => $clock + int(rand 24) - 4, k => int(rand(1 + rand 200)), v => int rand 40 } } 1 .. 1 + int rand 400;
	my @timely = grep { $_->{ts} > $watermark } @rows;
	my %by_key;

	push @{ $by_key{ $_->{k} } }, $_ for sort { $a->{ts} <=> $b->{ts} || $a->{arrival} <=> $b->{arrival} } @timely;
	model_call($_, -1, @{ $by_key{$_} }) for keys %by_key;
	$late += @rows - @timely;
	model_advance(max(map { $_->{ts} } @rows) - $delay);
	$clock += 5 + int rand 15;
	return 'INSERT INTO events VALUES ' . join ', ', map { "(to_timestamp($_->{ts}), $_->{k}, $_->{v})" } @rows;
}

sub sorted_lines
{
	my ($select) = @_;

	return [ sort split /\n/, $node->sql($select) ];
}

sub equals_model
{
	my ($label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @stored = map { "$_ state $state{$_}" } keys %state;

	for my $key (keys %timers)
	{
		push @stored, map { "$key timer $_" } @{ $timers{$key} };
	}
	$node->wait_for_status('folded', "state = 'active' AND total_input_rows = (SELECT count(*) FROM events)");
	$node->call('process_all_available', 'folded');
	return is_deeply(
		{
			lines => sorted_lines("SELECT k || ' ' || line FROM folded"),
			late => $node->status('folded', 'total_late_rows'),
			stored => sorted_lines(<<~'END')
				SELECT concat_ws(' ', key -> 'k', 'state ' || (value #>> '{state, hash}'), 'timer ' || extract(epoch FROM timer::timestamptz)::int)
				FROM streaming.read_state('folded') LEFT JOIN jsonb_array_elements_text(value -> 'event_timers') t (timer) ON true
				END
		},
		{ lines => [ sort @lines ], late => $late, stored => [ sort @stored ] },
		$label);
}

# Runs SQL whose batch meets a fault.
sub strike
{
	my ($sql, $point, $action) = @_;
	my $witness = $node->connection;

	$witness->wait_until('true');
	$node->arm($point, $action);
	$node->connection->attempt($sql);
	Connection::poll($point, sub { !-e $node->fault_file($point) });
	$witness->wait_until_lost if $action eq 'crash';
	return;
}

for my $action (qw(none none exit crash 53100 exit crash none))
{
	my $point = $action ne 'none' && @points ? $points[ rand @points ] : undef;

	$point ? strike(model_batch(), $point, $action) : $node->sql(model_batch());
	equals_model($point ? "after $action at $point" : 'without a fault');
}
cmp_ok($late, '>', 0, 'some rows were late');

my $dump = $node->basedir . '/dump';

$node->call('stop_query', 'folded');
$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', "--file=$dump", 'original' ], 'pg_dump');
$node->new_database('restored');
$node->sql("CREATE TYPE filler AS ENUM ('shifts the OIDs')");
$node->command_ok([ 'pg_restore', '--exit-on-error', '--dbname=restored', $dump ], 'pg_restore');
$node->call('start_query', 'folded');
$node->sql(model_batch());
equals_model('after a restore');

$node->sql("SELECT streaming.advance_watermark('folded', 'infinity')");
model_advance(9**9**9);
equals_model('after the last timers');

$node->sql(<<'END');
CREATE TABLE requests (k int);
CREATE FUNCTION remind(rows int[], OUT state int, OUT processing_timer timestamptz, OUT fired timestamptz, OUT at timestamptz) LANGUAGE sql
    RETURN (NULL::int, CASE WHEN rows <> '{}' THEN now() + '0.7 s' END, streaming.fired_processing_timer(), now());
END
$node->create_query('reminders', 'SELECT k, fired, at FROM (SELECT k, (remind(streaming.new_rows(k))).* FROM requests GROUP BY k) calls');

# The only process goes to the other query, so the launcher has to wake this one.
$node->sql('INSERT INTO requests VALUES (1)');
$node->call('process_all_available', 'reminders', 'folded');
$node->wait_until('count(*) = 2 FROM reminders');

$node->call('stop_query', 'folded');
@points ? strike('INSERT INTO requests VALUES (2)', 'after_commit', 'crash') : $node->sql('INSERT INTO requests VALUES (2)');
$node->wait_until('count(*) = 4 FROM reminders');
is( $node->sql(<<~'END'), "1|t\n2|t", 'each timer fires once, in a batch whose logged time has reached it');
	SELECT k, timer.fired = setter.at + '0.7 s' AND timer.at >= timer.fired
	FROM reminders setter JOIN reminders timer USING (k) JOIN streaming.offset_log ON name = 'reminders' AND batch_timestamp = timer.at
	WHERE setter.fired IS NULL AND timer.fired IS NOT NULL ORDER BY k
	END

$node->finish;
done_testing();
