# The soak's tables, a query for each kind of operator, and the comparison with their batch form.
package Soak::Queries;

use strict;
use warnings;

# Soak::Writers says why no row is later than this.
my $DELAY = '3 seconds';

# Once the watermark is this far past a result row's time, the row is final.
my $REACH = '8 seconds';

my $NEAR = "o.visitor = c.visitor AND o.ts BETWEEN c.ts - interval '1 second' AND c.ts + interval '2 seconds'";

# "batch" is the batch form, where the query's own text is none.
# "time" is a column, where a result row has to wait for the watermark.
sub definitions
{
	my ($limit) = @_;

	return (
		{ name => 'stateless', select => 'SELECT id, ts, page, amount * 2 AS doubled FROM clicks WHERE amount % 7 <> 0' },
		{ name => 'static_join', select => 'SELECT id, title FROM clicks LEFT JOIN pages USING (page)' },
		{
			name => 'tumbling',
			select => q{SELECT window_end, page % 3 AS part, count(*), sum(amount), count(DISTINCT visitor) AS visitors
						FROM clicks, streaming.tumble(ts, '5 seconds') GROUP BY 1, 2},
			time => 'window_end',
			max_rows => 97
		},
		{
			name => 'hopping',
			select => q{SELECT window_end, count(*), avg(amount), max(id)
						FROM clicks, streaming.hop(ts, '6 seconds', '2 seconds') GROUP BY 1},
			mode => 'update'
		},
		{
			name => 'sessions',
			select => q{SELECT visitor, window_start, window_end, count(*)
						FROM clicks, streaming.session(ts, '1 second') GROUP BY 1, 2, 3},
			batch => q{
				SELECT visitor, min(ts) AS window_start, max(ts) + '1 second' AS window_end, count(*)
				FROM (SELECT *, count(*) FILTER (WHERE gap > '1 second') OVER (PARTITION BY visitor ORDER BY ts) AS session
					  FROM (SELECT visitor, ts, ts - lag(ts) OVER (PARTITION BY visitor ORDER BY ts) AS gap FROM clicks) g) s
				GROUP BY visitor, session},
			time => 'window_end'
		},
		{ name => 'keyed', select => 'SELECT page, count(*), sum(amount), min(ts) FROM clicks GROUP BY 1', mode => 'update' },
		{
			name => 'complete',
			select => 'SELECT page, sum(amount) FROM clicks GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10',
			mode => 'complete'
		},
		{ name => 'deduplicated', select => 'SELECT DISTINCT ts, visitor FROM clicks' },
		{
			name => 'inner_join',
			select => "SELECT c.id, o.id AS order_id FROM clicks c JOIN orders o ON $NEAR",
			sources => [qw(clicks orders)]
		},
		{
			name => 'outer_join',
			select => "SELECT c.id, o.id AS order_id, coalesce(c.ts, o.ts) AS ts FROM clicks c FULL JOIN orders o ON $NEAR",
			sources => [qw(clicks orders)],
			time => 'ts'
		},
		{
			name => 'anti_join',
			select => "SELECT id, ts FROM clicks c WHERE NOT EXISTS (SELECT FROM orders o WHERE $NEAR)",
			sources => [qw(clicks orders)],
			time => 'ts'
		},
		{
			name => 'united',
			select => 'SELECT id, amount FROM clicks UNION ALL SELECT -id, amount FROM orders',
			sources => [qw(clicks orders)]
		},

		# A batch SELECT may pick other rows, so they are all alike.
		{ name => 'limited', select => "SELECT true AS seen FROM clicks LIMIT $limit OFFSET 5" },
		{
			name => 'chained',
			select => q{SELECT window_end, count(*)
						FROM (SELECT DISTINCT ts, page FROM clicks) d, streaming.tumble(ts, '4 seconds') GROUP BY 1},
			time => 'window_end'
		},
		{
			name => 'downstream',
			select => q{SELECT window_end, count(*), sum(doubled) FROM stateless, streaming.tumble(ts, '3 seconds') GROUP BY 1},
			sources => ['stateless'],
			mode => 'update'
		});
}

# The one with a LIMIT stops after that many rows.
sub create
{
	my ($class, $db, $limit) = @_;
	my @queries = definitions($limit);

	$db->query(<<~'END');
		CREATE TABLE clicks (id bigserial, ts timestamptz, visitor int, page int, amount int);
		CREATE TABLE orders (LIKE clicks INCLUDING DEFAULTS);
		CREATE TABLE pages AS SELECT page, 'page ' || page AS title FROM generate_series(0, 40) page;
		ALTER TABLE pages ADD PRIMARY KEY (page);
		END
	for my $query (@queries)
	{
		my $sources = join ', ',
		  map { "streaming.source('$_', 'ts', '$DELAY', max_rows_per_batch => " . ($query->{max_rows} // 'NULL') . ')' }
		  @{ $query->{sources} // ['clicks'] };
		my $mode = $query->{mode} // 'append';

		$db->query(<<~"END");
			SELECT streaming.create_query('$query->{name}', \$\$$query->{select}\$\$, ARRAY[$sources], '$mode',
										  options => '{"retain_batches": 5}')
			END
	}
	return bless \@queries, $class;
}

sub names
{
	my ($self) = @_;

	return map { $_->{name} } @$self;
}

# Lets every query catch up.  With $close, their watermarks then close everything.
sub drain
{
	my ($self, $db, $close) = @_;

	for my $name ($self->names)
	{
		$db->query("SELECT streaming.advance_watermark('$name', 'infinity')") if $close;
		$db->query("SELECT streaming.process_all_available('$name')");
	}
	return;
}

# How the sinks differ from their batch form, a line for each; nobody may be writing.
sub differences
{
	my ($self, $db, $closed) = @_;
	my $horizon = "least((SELECT max(ts) FROM clicks), (SELECT max(ts) FROM orders)) - interval '$DELAY' - interval '$REACH'";
	my @lines = $db->query("SELECT name || ': late rows' FROM streaming.queries WHERE total_late_rows > 0");

	for my $query (@$self)
	{
		my $batch = $query->{batch} // $query->{select};
		my $final = $query->{time} && !$closed ? "$query->{time} < $horizon" : 'true';

		push @lines, $db->query(<<~"END");
			WITH actual AS (SELECT * FROM $query->{name} WHERE $final), expected AS (SELECT * FROM ($batch) b WHERE $final)
			(SELECT '$query->{name}: missing ' || r::text FROM (TABLE expected EXCEPT ALL TABLE actual) r LIMIT 3) UNION ALL
			(SELECT '$query->{name}: extra ' || r::text FROM (TABLE actual EXCEPT ALL TABLE expected) r LIMIT 3) UNION ALL
			SELECT '$query->{name}: nothing to compare' WHERE @{[ $closed ? 'true' : 'false' ]} AND NOT EXISTS (TABLE expected)
			END
	}
	return join "\n", grep { $_ ne '' } @lines;
}

1;
