# What each release stored opens in this one, and ALTER EXTENSION UPDATE resumes the queries that wait for it.
use strict;
use warnings;

use Config;
use Digest::SHA;
use File::Basename qw(basename dirname);
use IO::Uncompress::Gunzip qw(gunzip $GunzipError);
use OldNode;
use PostgreSQL::Test::Utils;
use SampleDatabase qw(resume_all check_sinks drop_everything);
use StreamingNode;
use Test::More;

plan skip_all => 'the dumps need RocksDB, lz4 and a little-endian machine'
  if ($ENV{WITH_ROCKSDB} // '') eq 'no' || !OldNode::can_be_upgraded() || $Config{byteorder} !~ /^1234/;

my $node = StreamingNode->launch('main', conf => 'max_worker_processes = 32');
my $current = $node->sql("SELECT extversion FROM pg_extension WHERE extname = 'streaming'");
my @releases = map { basename(dirname($_)) } glob 'test/releases/*/dump.sql.gz';

$node->sql('CREATE ROLE analyst');
ok(scalar(grep { $_ eq $current } @releases), "there is a dump of $current");

sub restore
{
	my ($release, $database) = @_;
	my $dump = $node->basedir . "/$database.sql";

	gunzip("test/releases/$release/dump.sql.gz" => $dump) or BAIL_OUT($GunzipError);
	$node->new_database($database);
	return $node->sql("\\i $dump");
}

for my $release (@releases)
{
	my %checksums = reverse split ' ', slurp_file("test/releases/$release/scripts.sha256");
	my @changed = grep { !$checksums{$_} || !-e $_ || Digest::SHA->new(256)->addfile($_)->hexdigest ne $checksums{$_} } glob('sql/install/*.sql'), keys %checksums;

	is("@changed", '', "the scripts of $release are as released; changes go in sql/updates/");

	restore($release, 'release_' . $release =~ tr/./_/r);
	$node->same_rows("SELECT name, id, last_batch_id, watermark, total_input_rows, lag_rows FROM streaming.queries WHERE name <> 'archived'",
		'TABLE positions', "the queries of $release have their positions and backlogs");
	$node->sql('TRUNCATE heard');
	resume_all($node);
	check_sinks($node, 'they resume with their state');
	is($node->sql("SELECT count(*) > 0 FROM heard"), 't', 'its listener is called');
	drop_everything($node);
}

restore($current, 'updated');
resume_all($node);
like($node->error_of("ALTER EXTENSION streaming UPDATE TO '999.0'"), qr/55000.*HINT:  Restart the server/s, 'an update must follow the restart');

sub restart_with_schema
{
	my ($version) = @_;

	$node->sql("UPDATE pg_extension SET extversion = '$version' WHERE extname = 'streaming'");
	$node->stop;

	my $logged = -s $node->logfile;

	$node->start;
	return $node->wait_for_log(qr/WARNING:  extension "streaming" has version \Q$version\E in database "updated"/, $logged);
}

restart_with_schema("$current.1");
like($node->error_of('TABLE streaming.queries'), qr/55000.*HINT:  Install version \Q$current\E\.1/s, 'a newer schema asks for its library');

restart_with_schema('0.9');
for my $statement (
	'TABLE streaming.queries',
	'TABLE streaming.listeners',
	'SELECT streaming.statistics_page()',
	"SELECT streaming.create_query('another', 'TABLE archive')",
	map { "SELECT streaming.$_('copied')" } qw(start_query stop_query drop_query process_all_available read_state explain))
{
	like($node->error_of($statement), qr/55000.*HINT:  Run ALTER EXTENSION streaming UPDATE/s, "with an older one: $statement");
}
is($node->error_of('SELECT add_rows(100), change_rows()'), '', 'writers go on');
is($node->sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'streaming worker'"), 0, 'no query runs');

$node->sql('ALTER EXTENSION streaming UPDATE');
$node->wait_until('(SELECT count(*) FROM copied) = (SELECT count(*) FROM events)');
check_sinks($node, 'after the update they resume by themselves, and have lost no row');

for my $change ('ADD added int', 'DROP delay CASCADE', 'ALTER source TYPE bigint')
{
	like($node->error_of("ALTER TABLE streaming.query_sources $change"), qr/2BP01: cannot change the columns/, "outside an update: $change");
}

# As on a standby that is promoted with an older library than its primary had.
$node->sql(<<'END');
SELECT streaming.stop_query(name) FROM samples;
UPDATE pg_event_trigger SET evtenabled = 'D';
ALTER TABLE streaming.query_sources ADD added int DEFAULT 1;
END
like($node->error_of('SELECT add_rows(1)'), qr/55000: .* has columns that the loaded library does not know/, 'an unknown column is not read');
$node->sql("UPDATE pg_extension SET extversion = '999.0' WHERE extname = 'streaming'");
like($node->error_of('SELECT add_rows(1)'), qr/55000.*HINT:  Install version 999\.0/s, 'that of a later release asks for its library');

$node->finish;
done_testing();
