# Keeps perl busy with hashes, sorting, patterns and calls for some seconds of processor time.
use strict;
use warnings;

sub fibonacci { my ($n) = @_; return $n < 2 ? $n : fibonacci($n - 1) + fibonacci($n - 2); }

my ($seconds) = @ARGV;
for (my $seed = 1; (times)[0] < $seconds; $seed++) {
    my @rows = map { { id => $_, name => "row " . $_ * $seed % 977 } } 1 .. 900;
    my $text = join ",", map { sprintf "%s=%d", $_->{name}, $_->{id} }
        sort { $a->{name} cmp $b->{name} } @rows;
    my %words;
    $words{$_}++ for $text =~ /[a-z]+|\d+/g;
    $text =~ s/(\d+)/$words{$1}/g;
    fibonacci(15);
}
