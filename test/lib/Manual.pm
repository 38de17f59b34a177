# Finds the project's files, for the tests that compare the docs with it.
package Manual;

use strict;
use warnings;

use Cwd qw(abs_path);
use Exporter qw(import);
use File::Basename;
use File::Find;

our @EXPORT_OK = qw(manual_pages project_files project_path);

# test/tap runs the programs in a folder of their own, and names a copy of the tree.
my $root = abs_path($ENV{PROJECT_DIR} // dirname(__FILE__) . '/../..');

sub project_path
{
	my ($relative) = @_;

	return "$root/$relative";
}

# The paths, from the project's top, of the files under a folder that match.
sub project_files
{
	my ($folder, $pattern) = @_;
	my @files;

	find({ no_chdir => 1, wanted => sub { push @files, s{^\Q$root\E/}{}r if -f && /$pattern/ } }, "$root/$folder");
	@files = sort @files;
	return @files;
}

sub manual_pages
{
	return ('README.md', project_files('docs', qr/\.md$/));
}

1;
