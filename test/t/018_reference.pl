# docs/reference.md agrees with the catalogs, in both directions.
#
# A function or view is public unless its comment starts with "internal:".  The page
# gives a function as `name(argument type = default, ...) → result` in a table headed
# "function", or under a heading with its name, in tables headed "argument" and "column" or "field".
# A view is under a heading with its name, in a table headed "column".
use strict;
use warnings;

use List::Util qw(first);
use Manual qw(manual_pages project_path);
use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
$node->sql('CREATE EXTENSION IF NOT EXISTS streaming');

sub catalog_rows
{
	my ($sql) = @_;

	return map { [ split /\|/, $_, -1 ] } split /\n/, $node->sql($sql);
}

sub code_in
{
	my ($cell) = @_;

	return $cell =~ /`([^`]+)`/g;
}

# Each is its heading, the text under that, the name of its first column, and its rows of cells.
my @tables;
for my $section (split /^(?=#+ )/m, slurp_file(project_path('docs/reference.md')) =~ s/^```.*?^```//msgr)
{
	my ($heading) = $section =~ /^#+ (.*)/;

	for my $table ($section =~ /((?:^\|.*\n)+)/mg)
	{
		my ($head, undef, @rows) = map { [ map { s/^ +| +$//gr } /\|((?:\\\||[^|])*)(?=\|)/g ] } split /\n/, $table;

		push @tables, { heading => $heading, text => $section, kind => $head->[0], rows => \@rows };
	}
}

sub rows_of
{
	my ($kind, $heading) = @_;

	return map { @{ $_->{rows} } } grep { $_->{kind} eq $kind && (!defined $heading || $_->{heading} eq $heading) } @tables;
}

# A row may name several columns, with a type for each or one for all.
sub documented_columns
{
	my ($heading, $kind) = @_;
	my @columns;

	for my $row (rows_of($kind // 'column', $heading))
	{
		my @names = code_in($row->[0]);
		my @types = code_in($row->[1]);

		push @columns, map { "$names[$_] " . ($types[ @types == 1 ? 0 : $_ ] // '?') } 0 .. $#names;
	}
	return @columns;
}

# The server's spelling of types and defaults becomes the page's.
sub shortened
{
	my ($text) = @_;

	$text =~ s/timestamp with time zone/timestamptz/g;
	$text =~ s/timestamp without time zone/timestamp/g;
	$text =~ s/double precision/float8/g;
	$text =~ s/streaming\.|::[\w.]+(?:\[\])?//g;
	$text =~ s/ DEFAULT / = /g;
	$text =~ s/\b(SETOF|TABLE)\b/\L$1/g;
	return $text;
}

sub agree
{
	my ($documented, $actual, $what) = @_;
	my %documented = map { $_ => 1 } @$documented;
	my %actual = map { $_ => 1 } @$actual;
	my @differences = (
		(map { "not in the reference: $_" } grep { !$documented{$_} } @$actual),
		(map { "not in the extension: $_" } grep { !$actual{$_} } @$documented));

	ok(@$actual && !@differences, "the reference has the $what, and no others") or diag join "\n", @differences;
	return;
}

my $is_member = "JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = (o.tableoid, o.oid, 'e')
	JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'streaming'";
my @functions = catalog_rows(
	"SELECT proname, pg_get_function_arguments(o.oid), pg_get_function_result(o.oid), obj_description(o.oid, 'pg_proc')
	 FROM pg_proc o $is_member ORDER BY o.oid");
my @views = catalog_rows("SELECT relname, obj_description(o.oid, 'pg_class') FROM pg_class o $is_member WHERE relkind = 'v'");

is(join(' ', map { $_->[0] } grep { $_->[-1] eq '' } @functions, @views), '', 'each function and view has a comment');
my @public_functions = grep { $_->[-1] !~ /^internal:/ } @functions;
my @public_views = map { $_->[0] } grep { $_->[-1] !~ /^internal:/ } @views;

# Of a function for several types, the page gives the first.
my (%signatures, %results);
my @documented = map { code_in($_->[0]) } rows_of('function');
for my $function (@public_functions)
{
	my ($name, $arguments, $result) = map { shortened($_) } @$function;

	$signatures{$name} //= "$name($arguments)" . ($result eq 'void' ? '' : " → $result");
	$results{$name} = $result;
}
for my $table (grep { $_->{kind} eq 'argument' } @tables)
{
	my $name = $table->{heading};
	my @arguments = map { "$_->[0] $_->[1]" . ($_->[2] eq '' ? '' : " = $_->[2]") } @{ $table->{rows} };
	my @columns = documented_columns($name);
	my $result = @columns ? 'table(' . join(', ', @columns) . ')' : first { $_ eq ($results{$name} // '') } code_in($table->{text});

	push @documented, ("$name(" . join(', ', @arguments) . ')' . (defined $result ? " → $result" : '')) =~ tr/`//dr;
}
agree(\@documented, [ sort values %signatures ], 'functions, with their arguments, defaults and results');

agree([ grep { !$signatures{$_} } map { $_->{heading} } grep { $_->{kind} eq 'column' } @tables ], \@public_views, 'views');

sub actual_columns
{
	my ($relation) = @_;

	return map { shortened($_->[0]) }
	  catalog_rows("SELECT attname || ' ' || atttypid::regtype FROM pg_attribute WHERE attrelid = 'streaming.$relation'::regclass AND attnum > 0");
}

agree([ documented_columns($_) ], [ actual_columns($_) ], "columns of $_") for @public_views;
for my $function (map { $_->{heading} } grep { $_->{kind} eq 'field' } @tables)
{
	agree([ documented_columns($function, 'field') ], [ actual_columns($results{$function}) ], "fields that $function returns");
}

$node->sql('CREATE TABLE t (n int)');
my ($options) = $node->error_of(q{SELECT streaming.create_query('q', 'TABLE t', options => '{"unknown": 1}')}) =~ /The options are (.*)\.$/m;
agree([ map { code_in($_->[0]) } rows_of('option', 'Options') ], [ split /, /, $options ], 'options');

my %set_by = (postmaster => 'restart', sighup => 'reload', superuser => 'superuser', user => 'any role');
my @settings = catalog_rows(
	q{SELECT name, CASE unit WHEN 'kB' THEN CASE WHEN boot_val::int > 0 THEN boot_val::int / 1024 || 'MB' ELSE boot_val END
	                         WHEN 'ms' THEN boot_val::int / 1000 || 's' ELSE boot_val END, context
	  FROM pg_settings WHERE name LIKE 'streaming.%'});
agree(
	[ map { join(' ', @$_[ 0 .. 2 ]) =~ tr/`//dr } rows_of('setting') ],
	[ map { "$_->[0] $_->[1] $set_by{$_->[2]}" } @settings ],
	'settings, with their defaults and who sets them');

my %exists = map { $_->[0] =~ s/^streaming\.//r => 1 } @functions, @settings,
  catalog_rows("SELECT relname FROM pg_class o $is_member UNION SELECT typname FROM pg_type o $is_member");
my @unknown;
for my $page (manual_pages())
{
	# The rest are the names of files.
	push @unknown, map { "$page: $_" } grep { !$exists{$_} && !/^(?:c|control|html|so)$/ } slurp_file(project_path($page)) =~ /(?<![\w.-])streaming\.([a-z_]+)/g;
}
is(join("\n", @unknown), '', 'whatever a page names in schema streaming exists');

$node->finish;
done_testing();
