# docs/architecture.md lists the folders that there are, and the includes keep its order.
use strict;
use warnings;

use File::Basename;
use Manual qw(project_files project_path);
use PostgreSQL::Test::Utils;
use Test::More;

my @listed = slurp_file(project_path('docs/architecture.md')) =~ /^\| `([^`]+)` \|/mg;
my @sources = project_files('src', qr/\.[ch]$/);

my %folders = map { dirname($_) => 1 } @sources;
delete $folders{src};
is_deeply([ sort grep { m{^src/} } @listed ], [ sort keys %folders ], 'the page lists each folder of src/');

# Builds and test runs leave folders too, and an archive has no hidden ones.
my $made_by_tools = qr/^(?:src|build(?:-\d+)?|log|results|output_iso|tmp_check\w*)$/;
my @top = grep { -d project_path($_) && !/$made_by_tools/ } map { basename($_) } glob project_path('*');
is_deeply([ sort grep { !m{^src/|^\.} } @listed ], [ sort @top ], 'and each other folder at the top');

my @layers = map { m{^src/(\w+)$} } @listed;
my %depth = map { $layers[$_] => $_ } 0 .. $#layers;
my ($crossings, @upward) = (0);

for my $file (@sources)
{
	my ($from) = $file =~ m{^src/(\w+)/} or next;

	# The server has a catalog/ too, so a header is ours only if it is here.
	for my $header (grep { -f project_path("src/$_") } slurp_file(project_path($file)) =~ /^\s*#\s*include\s+"([^"]+)"/mg)
	{
		my ($to) = $header =~ m{^(\w+)/};

		next if $to eq $from;
		$crossings++;
		push @upward, "$file includes $header" if ($depth{$to} // -1) < ($depth{$from} // -1);
	}
}
ok($crossings, 'folders include each other');
is(join("\n", @upward), '', 'but only those below them');

done_testing();
