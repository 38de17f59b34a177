# The examples in README.md and docs/ work, and print what they say.
#
# A file's "sql" blocks run in order, in one session of a fresh database.  A
# "text" block right after one is psql's output for its last statement.
use strict;
use warnings;

use Manual qw(manual_pages project_path);
use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $marker = '--- output of example';

# Each example is its line number, its SQL, and the expected output if there is one.
sub examples_in
{
	my ($file) = @_;
	my $text = slurp_file($file);
	my $body = qr/((?:.*\n)*?) *```[ ]*$/m;
	my @examples;

	while ($text =~ /^( *)```sql *\n$body(?:\s*```text *\n$body)?/mg)
	{
		my ($indent, $sql, $output) = ($1, $2, $3);
		my $line = 1 + (substr($text, 0, $-[0]) =~ tr/\n//);

		s/^$indent//mg for grep { defined } $sql, $output;
		push @examples, { line => $line, sql => $sql, output => $output };
	}
	return @examples;
}

sub split_off_last_statement
{
	my ($sql) = @_;
	my $comment = qr{--[^\n]*|/\*.*?\*/}s;
	my $quoted = qr/'[^']*'|"[^"]*"|(?<tag>\$\w*\$).*?\k<tag>/s;
	my $start = 0;

	while ($sql =~ /\G(?:\s|$comment)*+(?=\S)(?:$comment|$quoted|[^;\\])*+(?:;|\\[^\n]*|\z)/g)
	{
		$start = $-[0];
	}
	return (substr($sql, 0, $start), substr($sql, $start));
}

sub script_for
{
	my ($example) = @_;
	my $announce = "\\warn example at line $example->{line}\n";

	return "$announce$example->{sql}\n;\n" unless defined $example->{output};

	my ($head, $statement) = split_off_last_statement($example->{sql});
	return "$announce$head\n\\echo '$marker $example->{line}'\n$statement\n;\n\\echo '$marker ends'\n";
}

sub trimmed
{
	my ($text) = @_;

	return ($text // '') =~ s/[ \t]+$//mgr =~ s/\n+\z//r;
}

sub check_file
{
	my ($node, $file, @examples) = @_;
	my $script = join '', map { script_for($_) } @examples;

	$node->new_database('examples');
	$node->sql('CREATE EXTENSION streaming') unless $script =~ /CREATE EXTENSION (?:IF NOT EXISTS )?streaming\b/i;

	my ($status, $output, $messages) =
	  $node->psql('examples', "\\pset format aligned\n\\pset tuples_only off\n\\set QUIET off\n$script");
	is($status, 0, "the examples in $file run") or diag $messages;

	for my $example (grep { defined $_->{output} } @examples)
	{
		my ($printed) = $output =~ /^$marker $example->{line}\n(.*?)^$marker ends$/ms;

		is(trimmed($printed), trimmed($example->{output}), "output of $file:$example->{line}");
	}
	return $node->safe_psql('postgres', 'DROP DATABASE examples WITH (FORCE)');
}

my $node = StreamingNode->launch('main', conf => 'max_worker_processes = 32');
for my $file (manual_pages())
{
	my @examples = examples_in(project_path($file));

	ok(scalar @examples, 'the README has examples') if $file eq 'README.md';
	check_file($node, $file, @examples) if @examples;
}

$node->finish;
done_testing();
