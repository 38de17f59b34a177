# Links and anchors in the docs resolve, so do the paths that they name, and each page can be reached.
use strict;
use warnings;

use Cwd qw(abs_path);
use File::Basename;
use Manual qw(manual_pages project_files project_path);
use PostgreSQL::Test::Utils;
use Test::More;

sub prose_of
{
	my ($path) = @_;

	return slurp_file($path) =~ s/^ *```.*?^ *```//msgr;
}

# As GitHub makes them: a repeated heading gets a number.
sub anchors_in
{
	my ($path) = @_;
	my (%seen, %anchors);

	for my $heading (prose_of($path) =~ /^#+ +(.*)$/mg)
	{
		my $anchor = lc($heading) =~ s/\]\([^)]*\)//gr =~ s/[^\w -]//gr =~ tr/ /-/r;
		my $repeats = $seen{$anchor}++;

		$anchors{ $repeats ? "$anchor-$repeats" : $anchor } = 1;
	}
	return \%anchors;
}

my @pages = (manual_pages(), project_files('test', qr/\.md$/), grep { -f project_path($_) } 'CHANGELOG.md');
my (%leads_to, %anchors, @broken, @missing);

for my $page (@pages)
{
	my $path = project_path($page);
	my $prose = prose_of($path);

	for my $link (grep { !/^[a-z]+:/ } ($prose =~ s/`[^`\n]*`//gr) =~ /\]\(([^)\s]+)\)/g)
	{
		my ($file, $anchor) = split /#/, $link;
		my $target = $file eq '' ? $path : abs_path(dirname($path) . "/$file");

		if (!$target || !-e $target || defined $anchor && !($anchors{$target} //= anchors_in($target))->{$anchor})
		{
			push @broken, "$page: $link";
			next;
		}
		push @{ $leads_to{$path} }, $target;
	}

	# Design notes leave out "src/".  A name in capitals stands for any.
	for my $name (grep { !/[A-Z]{3}|^sql\/updates/ } $prose =~ m{`((?:src|sql|test|include|providers)/[\w./*{},-]*|\w+/[\w/*]+\.[ch])`}g)
	{
		push @missing, "$page: $name" unless grep { -e } map { glob project_path("$_$name") } '', 'src/', 'src/operator/', 'include/';
	}
}
is(join("\n", @broken), '', 'every link and anchor resolves');
is(join("\n", @missing), '', 'every path that is named exists');

my %reached;
my @queue = (project_path('README.md'));
while (my $path = shift @queue)
{
	push @queue, @{ $leads_to{$path} // [] } unless $reached{$path}++;
}
is(join("\n", grep { !$reached{ project_path($_) } } manual_pages()), '', 'links lead from the README to every page');

done_testing();
