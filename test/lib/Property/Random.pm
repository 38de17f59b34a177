# Random choices, and times as SQL.  Times and lengths are in microseconds.
package Property::Random;

use strict;
use warnings;

use Digest::MD5 qw(md5);
use Exporter    qw(import);
use List::Util  qw(shuffle);
use POSIX       qw(strftime);

our @EXPORT_OK = qw(reseed between chance pick some interval time_text);

# Hashed, because neighbouring seeds would begin with similar numbers.
sub reseed
{
	my ($seed) = @_;
	return srand(unpack('N', md5($seed)));
}

sub between
{
	my ($least, $most) = @_;
	return $least + int(rand($most - $least + 1));
}

sub chance
{
	my ($probability) = @_;
	return rand() < $probability ? 1 : 0;
}

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

sub some
{
	my ($least, $most, @choices) = @_;
	return (shuffle @choices)[ 0 .. between($least, $most) - 1 ];
}

sub interval
{
	my ($length) = @_;
	return "interval '" . $length / 1_000_000 . " s'" if $length % 1_000_000 == 0;
	return "interval '" . $length / 1000 . " ms'" if $length % 1000 == 0;
	return "interval '$length us'";
}

sub time_text
{
	my ($time) = @_;
	my $fraction = $time % 1_000_000;
	my $text = strftime('%Y-%m-%d %H:%M:%S', gmtime(($time - $fraction) / 1_000_000));

	return $fraction ? sprintf("'%s.%06d'", $text, $fraction) : "'$text'";
}

1;
