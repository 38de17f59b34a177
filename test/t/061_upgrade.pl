# After pg_upgrade, queries that were running resume by themselves.
# With OLD_BINDIR, the upgrade is from the oldest major to the one under test.
use strict;
use warnings;

use OldNode;
use SampleDatabase qw(create_sample resume_all check_sinks drop_everything);
use StreamingNode;
use Test::More;

# pg_upgrade wants both clusters to agree on checksums, whose default differs.
my @initdb = (extra => ['--data-checksums']);
my $bindir = OldNode::new_bindir();
my $old = OldNode->launch('old', @initdb);
my $running = "SELECT string_agg(name, ' ' ORDER BY name) FROM streaming.queries WHERE state <> 'stopped'";

create_sample($old, 'sample');

# A key that is too long for a plain index, and settings that change the result.
$old->database('postgres');
$old->sql('CREATE TABLE notes (note text, ts timestamptz)');
my $by_note = 'SELECT note, ts::date AS day, count(*) FROM notes GROUP BY 1, 2';
my $add_notes = q{INSERT INTO notes SELECT string_agg(md5(i::text), ''), '2024-01-01 23:00+00' FROM generate_series(1, 200) i};
$old->sql("SET TimeZone = 'Asia/Tokyo'; SELECT streaming.create_query('by_note', '$by_note'); $add_notes");
$old->call('process_all_available', 'by_note');

$old->drop_unknown_options(qw(postgres sample));

# One batch is cut short, and a writer leaves a hole in the ids.
$old->database('sample');
my $holder = $old->hold_sink('by_mood');
$old->sql('BEGIN; SELECT add_rows(1100); ROLLBACK; SELECT add_rows(100)');
$old->wait_until_held('by_mood');
my $were_running = $old->sql($running);
$old->finish;
$holder->quit;

chdir $old->basedir or die "could not change directory: $!";
for my $mode (qw(copy link))
{
	my $new = StreamingNode->new($mode);

	$new->init(@initdb);
	$new->append_conf('postgresql.conf', "max_worker_processes = 16\ntimezone = 'UTC'");

	# The library may be preloaded only afterwards.
	my $preload = "shared_preload_libraries = 'streaming'";
	$new->append_conf('postgresql.conf', $preload) if $mode eq 'copy';
	$new->command_ok(
		[
			'pg_upgrade', '--no-sync', '--jobs=2', $mode eq 'link' ? '--link' : (),
			'--old-bindir' => $ENV{OLD_BINDIR} // $bindir, '--new-bindir' => $bindir,
			'--old-datadir' => $old->data_dir, '--new-datadir' => $new->data_dir,
			'--old-port' => $old->port, '--new-port' => $new->port, '--socketdir' => $new->host
		],
		"pg_upgrade in $mode mode");
	diag(PostgreSQL::Test::Utils::slurp_file($_) =~ /^(pg_restore: error.*)/ms) for glob $new->data_dir . '/pg_upgrade_output.d/*/log/*dump_*';
	$new->append_conf('postgresql.conf', $preload) if $mode eq 'link';
	$new->start;

	$new->database('sample');
	$new->wait_until("count(*) = 7 FROM streaming.queries WHERE state = 'active' AND total_input_rows = 400");
	is($new->sql($running), $were_running, 'the same queries run, and have caught up unaided');
	resume_all($new);
	check_sinks($new, 'state and backlogs are whole');
	$new->create_query('fresh', 'SELECT count(*) FROM events');
	$new->catches_up('fresh', 'SELECT 500::bigint', 'a new query can share a source');
	drop_everything($new);

	$new->database('postgres');
	$new->sql($add_notes);
	$new->call('process_all_available', 'by_note');
	is($new->sql('SELECT day, count FROM by_note'), '2024-01-02|2', 'a hashed key is found again, in the same time zone');
	$new->finish;
}
chdir '/' or die "could not change directory: $!";

done_testing();
