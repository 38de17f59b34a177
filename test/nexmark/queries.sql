-- Nexmark's queries, but for q10, which writes files.
CREATE TABLE nexmark_queries (
	number int PRIMARY KEY,
	streams text[] NOT NULL,
	output_mode text NOT NULL,
	query text NOT NULL,
	batch_query text,							-- where the query itself cannot run as a batch
	compared text NOT NULL DEFAULT 'TABLE %I'	-- what must be equal, of the sink and of the batch result
);
INSERT INTO nexmark_queries VALUES
-- Pass through
(0, '{bid}', 'append', $$SELECT auction, bidder, price, date_time, extra FROM bid$$),
-- Dollars to euros
(1, '{bid}', 'append', $$SELECT auction, bidder, 0.908 * price AS price, date_time, extra FROM bid$$),
-- The bids on a few auctions
(2, '{bid}', 'append', $$SELECT auction, price FROM bid WHERE auction % 123 = 0$$),
-- Who sells in one category, in three states
(3, '{auction,person}', 'append', $$SELECT p.name, p.city, p.state, a.id
	FROM auction a JOIN person p ON p.id = a.seller
	WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')$$),
-- The average winning price of each category
(4, '{auction,bid}', 'update', $$SELECT category, avg(final) AS average
	FROM (SELECT a.category, max(b.price) AS final
		FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
		GROUP BY a.id, a.category) won
	GROUP BY category$$),
-- The auctions with the most bids in each sliding window
(5, '{bid}', 'append', $$WITH counts AS (
		SELECT auction, window_start, window_end, count(*) AS num
		FROM bid, streaming.hop(date_time, '10 seconds', '2 seconds') GROUP BY auction, window_start, window_end)
	SELECT c.auction, c.num
	FROM counts c JOIN (SELECT window_start, window_end, max(num) AS most FROM counts GROUP BY window_start, window_end) m
		ON m.window_start = c.window_start AND m.window_end = c.window_end AND c.num >= m.most$$),
-- At each sale, the average price of the seller's last ten
(6, '{auction,bid}', 'update', $$SELECT seller, id,
		avg(price) OVER (PARTITION BY seller ORDER BY date_time ROWS 9 PRECEDING) AS average
	FROM (SELECT a.id, a.seller, b.price, b.date_time,
			row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS place
		FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires) ranked
	WHERE place = 1$$),
-- The highest bids of each window
(7, '{bid}', 'append', $$SELECT b.auction, b.price, b.bidder, b.date_time, b.extra
	FROM bid b JOIN (SELECT window_end, max(price) AS highest
			FROM bid, streaming.tumble(date_time, '10 seconds') GROUP BY window_start, window_end) m
		ON b.price = m.highest AND b.date_time BETWEEN m.window_end - interval '10 seconds' AND m.window_end$$),
-- Who joined and opened an auction in the same window
(8, '{auction,person}', 'append', $$SELECT p.id, p.name, p.window_start
	FROM (SELECT id, name, window_start, window_end
			FROM person, streaming.tumble(date_time, '10 seconds') GROUP BY id, name, window_start, window_end) p
		JOIN (SELECT seller, window_start, window_end
			FROM auction, streaming.tumble(date_time, '10 seconds') GROUP BY seller, window_start, window_end) a
		ON a.seller = p.id AND a.window_start = p.window_start AND a.window_end = p.window_end$$),
-- Each auction with its winning bid
(9, '{auction,bid}', 'update', $$SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller, category, extra,
		auction, bidder, price, bid_date_time, bid_extra
	FROM (SELECT a.*, b.auction, b.bidder, b.price, b.date_time AS bid_date_time, b.extra AS bid_extra,
			row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS place
		FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires) ranked
	WHERE place = 1$$),
-- The bids of each bidder's sessions
(11, '{bid}', 'append', $$SELECT bidder, count(*) AS bids, window_start, window_end
	FROM bid, streaming.session(date_time, '10 seconds') GROUP BY bidder, window_start, window_end$$),
-- The bids of each bidder, by window of processing time
(12, '{bid}', 'update', $$SELECT bidder, count(*) AS bids, window_start, window_end
	FROM bid, streaming.tumble(now(), '10 seconds') GROUP BY bidder, window_start, window_end$$),
-- A join to a static table
(13, '{bid}', 'append', $$SELECT b.auction, b.bidder, b.price, b.date_time, s.value
	FROM bid b JOIN side_input s ON s.key = b.auction % 10000$$),
-- Expressions
(14, '{bid}', 'append', $$SELECT auction, bidder, 0.908 * price AS price,
		CASE WHEN date_part('hour', date_time) BETWEEN 8 AND 18 THEN 'dayTime'
			WHEN date_part('hour', date_time) NOT BETWEEN 7 AND 19 THEN 'nightTime' ELSE 'otherTime' END AS time_of_day,
		date_time, extra, octet_length(extra) - octet_length(replace(extra, 'c', '')) AS c_count
	FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000$$),
-- Each day's bids, bidders and auctions, by band of price
(15, '{bid}', 'update', $$SELECT date_time::date AS day,
		count(*) AS bids,
		count(*) FILTER (WHERE price < 10000) AS low_bids,
		count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
		count(*) FILTER (WHERE price >= 1000000) AS high_bids,
		count(DISTINCT bidder) AS bidders,
		count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
		count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
		count(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
		count(DISTINCT auction) AS auctions,
		count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
		count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
		count(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
	FROM bid GROUP BY day$$),
-- The same for each channel
(16, '{bid}', 'update', $$SELECT channel, date_time::date AS day, to_char(max(date_time), 'HH24:MI') AS minute,
		count(*) AS bids,
		count(*) FILTER (WHERE price < 10000) AS low_bids,
		count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
		count(*) FILTER (WHERE price >= 1000000) AS high_bids,
		count(DISTINCT bidder) AS bidders,
		count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
		count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
		count(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
		count(DISTINCT auction) AS auctions,
		count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
		count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
		count(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
	FROM bid GROUP BY channel, day$$),
-- Each auction's bids and prices, by day
(17, '{bid}', 'update', $$SELECT auction, date_time::date AS day,
		count(*) AS bids,
		count(*) FILTER (WHERE price < 10000) AS low_bids,
		count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
		count(*) FILTER (WHERE price >= 1000000) AS high_bids,
		min(price) AS lowest, max(price) AS highest, avg(price) AS average, sum(price) AS total
	FROM bid GROUP BY auction, day$$),
-- Each bidder's last bid on each auction
(18, '{bid}', 'update', $$SELECT DISTINCT ON (bidder, auction) * FROM bid ORDER BY bidder, auction, date_time DESC$$),
-- Each auction's ten highest bids
(19, '{bid}', 'update', $$SELECT *
	FROM (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, date_time) AS place FROM bid) ranked
	WHERE place <= 10$$),
-- The bids in one category, with their auctions
(20, '{auction,bid}', 'append', $$SELECT b.*, a.item_name, a.description, a.initial_bid, a.reserve, a.date_time AS auction_date_time,
		a.expires, a.seller, a.category, a.extra AS auction_extra
	FROM bid b JOIN auction a ON a.id = b.auction WHERE a.category = 10$$),
-- A channel's id, from its name or from the URL
(21, '{bid}', 'append', $$SELECT auction, bidder, price, channel,
		CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
			ELSE substring(url FROM '(?:&|^)channel_id=([^&]*)') END AS channel_id
	FROM bid WHERE lower(channel) IN ('apple', 'google', 'facebook', 'baidu') OR url ~ '(&|^)channel_id='$$),
-- The directories of the URL
(22, '{bid}', 'append', $$SELECT auction, bidder, price, channel,
		split_part(url, '/', 4) AS dir1, split_part(url, '/', 5) AS dir2, split_part(url, '/', 6) AS dir3
	FROM bid$$);

UPDATE nexmark_queries SET batch_query = $$SELECT bidder, count(*) AS bids,
		min(date_time) AS window_start, max(date_time) + interval '10 seconds' AS window_end
	FROM (SELECT *, count(*) FILTER (WHERE gap > '10 seconds') OVER (PARTITION BY bidder ORDER BY date_time) AS session
		FROM (SELECT bidder, date_time, date_time - lag(date_time) OVER (PARTITION BY bidder ORDER BY date_time) AS gap FROM bid) gaps) numbered
	GROUP BY bidder, session$$
WHERE number = 11;

-- The windows depend on when the batches ran.
UPDATE nexmark_queries SET compared = 'SELECT bidder, sum(bids) AS bids FROM %I GROUP BY bidder' WHERE number = 12;

-- Creates query n under that name, stopped. A batch takes at most batch_events, shared among the streams as the events are.
CREATE PROCEDURE nexmark_create_query(n int, name text, batch_events bigint, trigger text) LANGUAGE sql AS $$
	SELECT streaming.create_query($2, query,
		ARRAY(SELECT streaming.source(t.name::regclass, 'date_time', '4 seconds', max_rows_per_batch => batch_events / 50 * share)
			FROM nexmark_tables t WHERE t.name = ANY (streams) ORDER BY t.name),
		output_mode, trigger => trigger, start => false)
	FROM nexmark_queries WHERE number = n
$$;

-- "rows:sum" of query n's result in a table, which may have further columns for its key.
CREATE FUNCTION nexmark_checksum(n int, result text, batch_result regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	columns text := (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = batch_result AND attnum > 0);
	checksum text;
BEGIN
	EXECUTE format('WITH r AS (SELECT %s FROM %I) SELECT concat(count(*), '':'', sum(hash_record_extended(c, 0))) FROM (%s) c',
		columns, result, (SELECT format(compared, 'r') FROM nexmark_queries WHERE number = n))
	INTO checksum;
	RETURN checksum;
END $$;
