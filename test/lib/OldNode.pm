# A StreamingNode of the oldest major, where test/tap provides one; else of the major under test.
package OldNode;

use strict;
use warnings;
use parent 'StreamingNode';

use File::Basename qw(dirname);

sub new
{
	my ($class, $name, %params) = @_;

	$params{install_path} = dirname($ENV{OLD_BINDIR}) if $ENV{OLD_BINDIR};
	return $class->SUPER::new($name, %params);
}

1;
