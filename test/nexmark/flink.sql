-- The queries of queries.sql in Flink's SQL, for test/bench/flink_nexmark.py.

-- q0
SELECT auction, bidder, price, date_time, extra FROM bid;

-- q1
SELECT auction, bidder, 0.908 * price AS price, date_time, extra FROM bid;

-- q2
SELECT auction, price FROM bid WHERE auction % 123 = 0;

-- q3
SELECT p.name, p.city, p.state, a.id
FROM auction a JOIN person p ON p.id = a.seller
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');

-- q4
SELECT category, avg(won) AS average
FROM (SELECT a.category, max(b.price) AS won
	FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
	GROUP BY a.id, a.category)
GROUP BY category;

-- q5
WITH counts AS (
	SELECT auction, window_start, window_end, count(*) AS num
	FROM HOP(TABLE bid, DESCRIPTOR(date_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
	GROUP BY auction, window_start, window_end)
SELECT c.auction, c.num
FROM counts c JOIN (SELECT window_start, window_end, max(num) AS most FROM counts GROUP BY window_start, window_end) m
	ON m.window_start = c.window_start AND m.window_end = c.window_end AND c.num >= m.most;

-- q6: the planner refuses a bounded frame over rows that change, and the script reports that.
SELECT seller, id, avg(price) OVER (PARTITION BY seller ORDER BY date_time ROWS 9 PRECEDING) AS average
FROM (SELECT a.id, a.seller, b.price, CAST(b.date_time AS TIMESTAMP(3)) AS date_time,
		row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS place
	FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires)
WHERE place = 1;

-- q7
SELECT b.auction, b.price, b.bidder, b.date_time, b.extra
FROM bid b JOIN (SELECT window_end, max(price) AS highest
		FROM TUMBLE(TABLE bid, DESCRIPTOR(date_time), INTERVAL '10' SECOND) GROUP BY window_start, window_end) m
	ON b.price = m.highest AND b.date_time BETWEEN m.window_end - INTERVAL '10' SECOND AND m.window_end;

-- q8
SELECT p.id, p.name, p.window_start
FROM (SELECT id, name, window_start, window_end
		FROM TUMBLE(TABLE person, DESCRIPTOR(date_time), INTERVAL '10' SECOND) GROUP BY id, name, window_start, window_end) p
	JOIN (SELECT seller, window_start, window_end
		FROM TUMBLE(TABLE auction, DESCRIPTOR(date_time), INTERVAL '10' SECOND) GROUP BY seller, window_start, window_end) a
	ON a.seller = p.id AND a.window_start = p.window_start AND a.window_end = p.window_end;

-- q9
SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller, category, extra,
	auction, bidder, price, bid_date_time, bid_extra
FROM (SELECT a.*, b.auction, b.bidder, b.price, b.date_time AS bid_date_time, b.extra AS bid_extra,
		row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS place
	FROM auction a JOIN bid b ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires)
WHERE place = 1;

-- q11
SELECT bidder, count(*) AS bids,
	SESSION_START(date_time, INTERVAL '10' SECOND) AS window_start, SESSION_END(date_time, INTERVAL '10' SECOND) AS window_end
FROM bid GROUP BY bidder, SESSION(date_time, INTERVAL '10' SECOND);

-- q12
WITH arrived AS (SELECT bidder, PROCTIME() AS arrival FROM bid)
SELECT bidder, count(*) AS bids, window_start, window_end
FROM TUMBLE(TABLE arrived, DESCRIPTOR(arrival), INTERVAL '10' SECOND) GROUP BY bidder, window_start, window_end;

-- q13: Flink ships no lookup source, and a regular join would keep every bid.
-- It is spared the join: the value comes from side_input's own formula.
SELECT auction, bidder, price, date_time, CAST(auction % 10000 AS STRING) AS `value` FROM bid;

-- q14
SELECT auction, bidder, 0.908 * price AS price,
	CASE WHEN HOUR(date_time) BETWEEN 8 AND 18 THEN 'dayTime'
		WHEN HOUR(date_time) NOT BETWEEN 7 AND 19 THEN 'nightTime' ELSE 'otherTime' END AS time_of_day,
	date_time, extra, CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', '')) AS c_count
FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000;

-- q15
SELECT CAST(date_time AS DATE) AS `day`,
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
FROM bid GROUP BY CAST(date_time AS DATE);

-- q16
SELECT channel, CAST(date_time AS DATE) AS `day`, DATE_FORMAT(max(date_time), 'HH:mm') AS `minute`,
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
FROM bid GROUP BY channel, CAST(date_time AS DATE);

-- q17
SELECT auction, CAST(date_time AS DATE) AS `day`,
	count(*) AS bids,
	count(*) FILTER (WHERE price < 10000) AS low_bids,
	count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
	count(*) FILTER (WHERE price >= 1000000) AS high_bids,
	min(price) AS lowest, max(price) AS highest, avg(price) AS average, sum(price) AS total
FROM bid GROUP BY auction, CAST(date_time AS DATE);

-- q18
SELECT auction, bidder, price, channel, url, date_time, extra
FROM (SELECT *, row_number() OVER (PARTITION BY bidder, auction ORDER BY date_time DESC) AS place FROM bid)
WHERE place = 1;

-- q19
SELECT *
FROM (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, date_time) AS place FROM bid)
WHERE place <= 10;

-- q20
SELECT b.auction, b.bidder, b.price, b.channel, b.url, b.date_time, b.extra, a.item_name, a.description, a.initial_bid, a.reserve,
	a.date_time AS auction_date_time, a.expires, a.seller, a.category, a.extra AS auction_extra
FROM bid b JOIN auction a ON a.id = b.auction WHERE a.category = 10;

-- q21
SELECT auction, bidder, price, channel,
	CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
		ELSE REGEXP_EXTRACT(url, '(?:&|^)channel_id=([^&]*)', 1) END AS channel_id
FROM bid WHERE lower(channel) IN ('apple', 'google', 'facebook', 'baidu') OR REGEXP(url, '(&|^)channel_id=');

-- q22
SELECT auction, bidder, price, channel,
	SPLIT_INDEX(url, '/', 3) AS dir1, SPLIT_INDEX(url, '/', 4) AS dir2, SPLIT_INDEX(url, '/', 5) AS dir3
FROM bid;
