# Turns a seed into a psql script that raises an error if the property fails.
package Property::Script;

use strict;
use warnings;

use Exporter           qw(import);
use File::Basename     qw(dirname);
use List::Util         qw(max min);
use Property::Families qw(@FAMILIES);
use Property::Random   qw(reseed between chance pick interval time_text);
use Property::Rows     qw(random_rows mark_of);
use Property::Scope    qw(render_stream render_batch);

our @EXPORT_OK = qw(family_of script_for sql_file);

# An ordinary day, and the zeros of Unix and of PostgreSQL, in seconds.
my @EPOCHS = (1_700_006_400, 0, 946_684_800);

sub sql_file
{
	my ($name) = @_;

	open my $file, '<', dirname(__FILE__) . "/$name" or die "could not open $name: $!";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

sub family_of
{
	my ($seed) = @_;
	return $FAMILIES[ $seed % @FAMILIES ][0];
}

# A large case fills more than a vector in one batch.
sub random_case
{
	my ($needs_watermark) = @_;
	my $unit = pick(1000, 1_000_000, 1_000_000, 60_000_000);

	return {
		unit => $unit,
		epoch => pick(@EPOCHS) * 1_000_000 - between(0, 30) * $unit,
		time_type => pick(qw(timestamptz timestamptz timestamp)),
		watermark => $needs_watermark || chance(0.5),
		large => chance(0.06),
		keys => pick(1, 1, 2, 4),
		pace => pick(0.2, 0.5, 0.9),
		advances => pick(0, 0.2, 1),
		stages => [],
	};
}

sub random_stream
{
	my ($case, $name) = @_;
	my $count = $case->{large} ? between(1100, 2200) : between(25, 80);
	my $history = pick(0, 0, between(1, $count / 2), between(1, $count));
	my $delay = pick(0, 1, 3, 5, 10) * $case->{unit};

	return {
		name => $name,
		delay => $delay,
		rows => random_rows($case, $delay, $count, $history),
		history => $history,
		written => 0,
		row_limit => chance(0.4) ? 'NULL' : between(1, 12) * ($case->{large} ? 111 : 1),
	};
}

sub unwritten
{
	my ($stream) = @_;
	return @{ $stream->{rows} }[ $stream->{written} .. $#{ $stream->{rows} } ];
}

sub insert
{
	my ($stream, $count) = @_;
	my @rows = grep { defined } (unwritten($stream))[ 0 .. $count - 1 ];

	return () unless @rows;
	$stream->{written} += @rows;
	$stream->{greatest} = max grep { defined } $stream->{greatest}, map { $_->{time} } @rows;
	return "INSERT INTO $stream->{name} VALUES\n  " . join(",\n  ", map { $_->{sql} } @rows) . ';';
}

sub create_tables
{
	my ($case, @streams) = @_;
	my @static = map { '(' . join(', ', pick('NULL', 0 .. 3), pick('NULL', "'a'", "'b'"), pick('NULL', 0 .. 6)) . ')' } 1 .. between(4, 9);

	return (
		'CREATE TABLE d (k int, name text, low int);',
		'INSERT INTO d VALUES ' . join(', ', @static) . ';',
		chance(0.5) ? 'CREATE INDEX ON d (k);' : (),
		'CREATE TABLE u (LIKE d, PRIMARY KEY (k));',
		'INSERT INTO u SELECT DISTINCT ON (k) * FROM d WHERE k IS NOT NULL ORDER BY k, name, low;',

		# Rows that match nothing, but give the planner other join methods to prefer.
		(map { chance(0.3) ? "INSERT INTO $_ SELECT g, 'z', g FROM generate_series(100, 400) g;" : () } qw(d u)),
		chance(0.5) ? 'ANALYZE d, u;' : (),
		map {
			(   "CREATE TABLE $_->{name} (id bigint, dropped int, ts $case->{time_type}, k int, s text, v int, n numeric);",
				"ALTER TABLE $_->{name} DROP dropped;",
				insert($_, $_->{history}),

				# History is read in the table's order, and an insert may fill a hole in an earlier page.
				$_->{history} ? "CREATE INDEX $_->{name}_id ON $_->{name} (id); CLUSTER $_->{name} USING $_->{name}_id;" : (),
				"INSERT INTO streams VALUES ('$_->{name}', " . interval($_->{delay}) . ", $_->{history});")
		} @streams);
}

sub create_query
{
	my ($case, $query, $sql, @streams) = @_;
	my %options = (retain_batches => 1000, %{ $query->{options} // {} });
	my $options = join ', ', map { qq("$_": $options{$_}) } sort keys %options;
	my $sources = join ",\n    ", map {
		"streaming.source('$_->{name}', " . ($case->{watermark} ? "'ts', " . interval($_->{delay}) . ', ' : '') . "max_rows_per_batch => $_->{row_limit})"
	} @streams;

	# With the long trigger, the script alone decides where batches are cut.
	my $trigger = pick('on_commit', '1 hour');

	return "SELECT streaming.create_query('sink', \$query\$\n$sql\n\$query\$,\n  ARRAY[$sources],\n"
	  . "  output_mode => '$query->{mode}', trigger => '$trigger', options => '{$options}')";
}

sub transaction
{
	my ($case, @streams) = @_;
	my @inserts = map { insert(pick(@streams), between(1, pick(3, 12)) * ($case->{large} ? 100 : 1)) } 1 .. between(1, 3);

	return @inserts > 1 ? ('BEGIN;', @inserts, 'COMMIT;') : @inserts;
}

sub watermark
{
	my ($case, @streams) = @_;
	my @marks = map { defined $_->{greatest} ? mark_of($_->{greatest}, $_->{delay}) : () } @streams;

	return max grep { defined } $case->{advanced}, $case->{watermark} && @marks == @streams ? min(@marks) : undef;
}

# As far as it can go without making a row late.
sub advance_watermark
{
	my ($case, @streams) = @_;
	my $next = min grep { defined } map { $_->{time} } map { unwritten($_) } @streams;

	return () if !defined $next || $next - 1 <= (watermark($case, @streams) // $next - 2);
	$case->{advanced} = $next - 1;
	return "SELECT streaming.advance_watermark('sink', " . time_text($next - 1) . ');';
}

sub expectations
{
	my ($case, $query, $watermark) = @_;
	my $closed = $watermark eq "'infinity'";
	my ($due, $exact) = $closed ? ('true', 1) : @$query{qw(due exact)};

	return (
		"SELECT streaming.process_all_available('sink');",
		"CALL expect_watermark($watermark);",
		$query->{pending} && !$closed ? ()
		: "CALL expect_sink('$due', " =~ s/interval '(.*?)'/interval ''$1''/gr . ($exact ? 'true' : 'false') . ', ' . ($query->{limit} // 'NULL') . ');',
		$query->{dropped} ? "CALL expect_late_rows(\$\$$query->{dropped}\$\$);" : "CALL expect_late_rows('SELECT 0');");
}

# Some transactions, perhaps while the query is stopped, so that they are a backlog.
sub round
{
	my ($case, @streams) = @_;
	my @stop = "SELECT streaming.stop_query('sink');";
	my @start = "SELECT streaming.start_query('sink');";
	my @writes = map { transaction($case, @streams) } 1 .. between(1, $case->{advances} == 1 ? 1 : 2 * @streams);

	push @writes, advance_watermark($case, @streams) if $case->{watermark} && !$case->{late} && chance($case->{advances});
	return @{ pick((\@writes) x 4, [ @stop, @writes, @start ], [ @writes, @stop, @start ]) };
}

sub run_query
{
	my ($case, $query, @streams) = @_;
	my @lines;

	do
	{
		push @lines, round($case, @streams) if @lines || chance(0.5);

		my $watermark = watermark($case, @streams);

		push @lines, 'CALL expect_verified();' unless $case->{late} || grep { unwritten($_) } @streams;
		push @lines, expectations($case, $query, defined $watermark ? time_text($watermark) : 'NULL');
	} while (grep { unwritten($_) } @streams);

	push @lines, 'CALL expect_logged_watermarks();' if $case->{late};
	if ($case->{watermark})
	{
		push @lines, "SELECT streaming.advance_watermark('sink', 'infinity');", expectations($case, $query, "'infinity'"),
		  'CALL expect_eviction(' . ($case->{keeps_state} || $query->{mode} eq 'complete' ? 'false' : 'true') . ');';
	}
	return (@lines, 'TABLE coverage;');
}

sub script_for
{
	my ($seed) = @_;
	my ($family, $needs_watermark, $generator) = @{ $FAMILIES[ $seed % @FAMILIES ] };

	reseed($seed);

	my $case = random_case($needs_watermark);
	my $query = $generator->($case);
	my ($stream_sql, $batch_sql) = ref $query->{sql} ? @{ $query->{sql} } : ($query->{sql}) x 2;
	my $sql = render_stream($case, $stream_sql, \my %views);
	my @streams = map { random_stream($case, $_) } sort keys %{ $case->{streams} };
	my @lines = (
		"-- Seed $seed: $family",
		sql_file('checks.sql'),
		create_tables($case, @streams),
		(map { "CREATE VIEW view_$_ AS $views{$_};" } sort { $a <=> $b } keys %views),
		'SET streaming.vectorize = ' . pick(qw(on on off)) . ';');
	my $create = create_query($case, $query, $sql, @streams);

	return join "\n", @lines, "CALL expect_refusal(\$call\$$create\$call\$);", '' if $query->{refused};
	return join "\n", @lines, "$create;",
	  $case->{late} ? sql_file('replay.sql') : (),
	  $query->{setup} ? "$query->{setup};" : (),
	  'CREATE VIEW batch AS ' . render_batch($case, $batch_sql) . ';',
	  run_query($case, $query, @streams), '';
}

1;
