-- Fills and changes the tables. Each value is a hash of the seed, its row and its column, so nothing depends on the
-- order in which rows are made.

-- Orders are numbered from 1 as they are made; those from first_order to last_order exist.
CREATE TABLE tpch_state (
	seed int, suppliers int, parts int, customers int, clerks int, first_order bigint, last_order bigint, round int);

CREATE FUNCTION tpch_pick(seed int, item bigint, col int, low int, high int) RETURNS int IMMUTABLE PARALLEL SAFE
RETURN low + ((hashint8extended(item * 64 + col, seed) & 9223372036854775807) % (high - low + 1))::int;

CREATE FUNCTION tpch_word(seed int, item bigint, col int) RETURNS text IMMUTABLE PARALLEL SAFE
RETURN ('{special,requests,pending,deposits,regular,accounts,express,packages,final,ideas,bold,foxes,quickly,sleep,
	ironic,platelets,even,pinto,beans,wake,silent,asymptotes,carefully,nag,unusual,theodolites,slyly,haggle,among,the,
	blithely,cajole}'::text[])[tpch_pick(seed, item, col, 1, 32)];

-- Takes the columns 60 to 63 of its item.
CREATE FUNCTION tpch_text(seed int, item bigint) RETURNS text IMMUTABLE PARALLEL SAFE
RETURN tpch_word(seed, item, 60) || ' ' || tpch_word(seed, item, 61) || ' ' || tpch_word(seed, item, 62) || ' ' ||
	tpch_word(seed, item, 63);

CREATE FUNCTION tpch_phone(seed int, item bigint, nation int) RETURNS text IMMUTABLE PARALLEL SAFE
RETURN (nation + 10)::text || '-' || tpch_pick(seed, item, 57, 100, 999)::text || '-' ||
	tpch_pick(seed, item, 58, 100, 999)::text || '-' || tpch_pick(seed, item, 59, 1000, 9999)::text;

CREATE FUNCTION tpch_price(part int) RETURNS numeric IMMUTABLE PARALLEL SAFE
RETURN (90000 + part / 10 % 20001 + 100 * (part % 1000)) * 0.01;

-- The nth (0 to 3) supplier of a part. The last modulus keeps the four apart when there are few suppliers.
CREATE FUNCTION tpch_supplier(part int, nth int, suppliers int) RETURNS int IMMUTABLE PARALLEL SAFE
RETURN (part + nth * (suppliers / 4 + (part - 1) / suppliers % (suppliers / 12))) % suppliers + 1;

-- Eight of every 32 keys are used.
CREATE FUNCTION tpch_order_key(number bigint) RETURNS bigint IMMUTABLE PARALLEL SAFE
RETURN number / 8 * 32 + number % 8;

CREATE FUNCTION tpch_order_date(seed int, key bigint) RETURNS date IMMUTABLE PARALLEL SAFE
RETURN date '1992-01-01' + tpch_pick(seed, key * 8, 30, 0, date '1998-12-31' - 151 - date '1992-01-01');

-- OFFSET 0 has each random value computed once.
CREATE FUNCTION tpch_lines(seed int, parts int, suppliers int, first_order bigint, last_order bigint)
RETURNS SETOF lineitem IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
	SELECT key, part, tpch_supplier(part, tpch_pick(seed, item, 35, 0, 3), suppliers), line, quantity,
		quantity * tpch_price(part), tpch_pick(seed, item, 36, 0, 10) * 0.01, tpch_pick(seed, item, 37, 0, 8) * 0.01,
		CASE WHEN shipped + transit > date '1995-06-17' THEN 'N' WHEN tpch_pick(seed, item, 38, 0, 1) = 0 THEN 'R' ELSE 'A' END,
		CASE WHEN shipped > date '1995-06-17' THEN 'O' ELSE 'F' END,
		shipped, ordered + tpch_pick(seed, item, 39, 30, 90), shipped + transit,
		('{DELIVER IN PERSON,COLLECT COD,NONE,TAKE BACK RETURN}'::text[])[tpch_pick(seed, item, 40, 1, 4)],
		('{REG AIR,AIR,RAIL,SHIP,TRUCK,MAIL,FOB}'::text[])[tpch_pick(seed, item, 41, 1, 7)],
		tpch_word(seed, item, 42) || ' ' || tpch_word(seed, item, 43) || ' ' || tpch_word(seed, item, 44)
	FROM (SELECT key, line, ordered, key * 8 + line AS item, tpch_pick(seed, key * 8 + line, 31, 1, parts) AS part,
			tpch_pick(seed, key * 8 + line, 32, 1, 50) AS quantity,
			ordered + tpch_pick(seed, key * 8 + line, 33, 1, 121) AS shipped,
			tpch_pick(seed, key * 8 + line, 34, 1, 30) AS transit
		FROM (SELECT key, tpch_order_date(seed, key) AS ordered,
				generate_series(1, tpch_pick(seed, key * 8, 29, 1, 7)) AS line
			FROM (SELECT tpch_order_key(generate_series(first_order, last_order)) AS key) keys) numbered
		OFFSET 0) chosen;
END;

CREATE PROCEDURE tpch_add_orders(how_many bigint) LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
	s tpch_state := (SELECT t FROM tpch_state t);
BEGIN
	INSERT INTO lineitem SELECT * FROM tpch_lines(s.seed, s.parts, s.suppliers, s.last_order + 1, s.last_order + how_many);

	-- Every third customer orders nothing.
	INSERT INTO orders
	SELECT key, (tpch_pick(s.seed, key * 8, 25, 1, s.customers * 2 / 3) * 3 - 1) / 2, status, price,
		tpch_order_date(s.seed, key),
		('{1-URGENT,2-HIGH,3-MEDIUM,4-NOT SPECIFIED,5-LOW}'::text[])[tpch_pick(s.seed, key * 8, 26, 1, 5)],
		'Clerk#' || lpad(tpch_pick(s.seed, key * 8, 27, 1, s.clerks)::text, 9, '0'), 0, tpch_text(s.seed, key * 8)
	FROM (SELECT l_orderkey AS key, sum(l_extendedprice * (1 + l_tax) * (1 - l_discount)) AS price,
			CASE WHEN bool_and(l_linestatus = 'F') THEN 'F' WHEN bool_and(l_linestatus = 'O') THEN 'O' ELSE 'P' END AS status
		FROM lineitem WHERE l_orderkey > tpch_order_key(s.last_order) GROUP BY 1 ORDER BY 1) totals;
	UPDATE tpch_state SET last_order = last_order + how_many;
END $$;

CREATE PROCEDURE tpch_load(scale numeric, seed int DEFAULT 1) LANGUAGE plpgsql
SET maintenance_work_mem = '256MB' SET jit = off AS $$
DECLARE
	suppliers int := greatest(10000 * scale, 50);
	parts int := greatest(200000 * scale, 50);
	customers int := greatest(150000 * scale, 50);
	colors text[] := '{almond,antique,aquamarine,azure,beige,bisque,black,blanched,blue,blush,brown,burlywood,burnished,
		chartreuse,chiffon,chocolate,coral,cornflower,cornsilk,cream,cyan,dark,deep,dim,dodger,drab,firebrick,floral,forest,
		frosted,gainsboro,ghost,goldenrod,green,grey,honeydew,hot,indian,ivory,khaki,lace,lavender,lawn,lemon,light,lime,
		linen,magenta,maroon,medium,metallic,midnight,mint,misty,moccasin,navajo,navy,olive,orange,orchid,pale,papaya,peach,
		peru,pink,plum,powder,puff,purple,red,rose,rosy,royal,saddle,salmon,sandy,seashell,sienna,sky,slate,smoke,snow,
		spring,steel,tan,thistle,tomato,turquoise,violet,wheat,white,yellow}';
BEGIN
	INSERT INTO tpch_state VALUES (seed, suppliers, parts, customers, greatest(1000 * scale, 1), 1, 0, 0);
	INSERT INTO region SELECT n - 1, name, tpch_text(seed, n)
	FROM unnest('{AFRICA,AMERICA,ASIA,EUROPE,MIDDLE EAST}'::text[]) WITH ORDINALITY AS r (name, n);
	INSERT INTO nation SELECT n - 1, name, region, tpch_text(seed, n)
	FROM unnest('{ALGERIA,ARGENTINA,BRAZIL,CANADA,EGYPT,ETHIOPIA,FRANCE,GERMANY,INDIA,INDONESIA,IRAN,IRAQ,JAPAN,JORDAN,
			KENYA,MOROCCO,MOZAMBIQUE,PERU,CHINA,ROMANIA,SAUDI ARABIA,VIETNAM,RUSSIA,UNITED KINGDOM,UNITED STATES}'::text[],
		'{0,1,1,1,4,0,3,3,2,2,4,4,2,4,0,0,0,1,2,3,4,2,3,3,1}'::int[]) WITH ORDINALITY AS r (name, region, n);

	-- Nations take turns, so that each has suppliers at any scale.
	INSERT INTO supplier
	SELECT k, 'Supplier#' || lpad(k::text, 9, '0'), left(md5('s' || k), tpch_pick(seed, k, 1, 10, 32)), k % 25,
		tpch_phone(seed, k, k % 25), tpch_pick(seed, k, 2, -99999, 999999) * 0.01,
		tpch_text(seed, k) ||
		CASE k % 2000 WHEN 7 THEN ' Customer files Complaints' WHEN 8 THEN ' Customer often Recommends' ELSE '' END
	FROM generate_series(1, suppliers) k;
	INSERT INTO customer
	SELECT k, 'Customer#' || lpad(k::text, 9, '0'), left(md5('c' || k), tpch_pick(seed, k, 3, 10, 32)), nation,
		tpch_phone(seed, -k, nation), tpch_pick(seed, k, 5, -99999, 999999) * 0.01,
		('{AUTOMOBILE,BUILDING,FURNITURE,MACHINERY,HOUSEHOLD}'::text[])[tpch_pick(seed, k, 6, 1, 5)],
		tpch_text(seed, -k) || ' ' || tpch_text(seed, k + 1)
	FROM generate_series(1, customers) k, tpch_pick(seed, k, 4, 0, 24) nation;
	INSERT INTO part
	SELECT k, (SELECT string_agg(colors[(tpch_pick(seed, k, 7, 0, 91) + n * (2 * tpch_pick(seed, k, 8, 0, 10) + 1)) % 92 + 1], ' ')
			FROM generate_series(0, 4) n),
		'Manufacturer#' || maker, 'Brand#' || maker || tpch_pick(seed, k, 10, 1, 5),
		('{STANDARD,SMALL,MEDIUM,LARGE,ECONOMY,PROMO}'::text[])[tpch_pick(seed, k, 11, 1, 6)] || ' ' ||
		('{ANODIZED,BURNISHED,PLATED,POLISHED,BRUSHED}'::text[])[tpch_pick(seed, k, 12, 1, 5)] || ' ' ||
		('{TIN,NICKEL,BRASS,STEEL,COPPER}'::text[])[tpch_pick(seed, k, 13, 1, 5)],
		tpch_pick(seed, k, 14, 1, 50),
		('{SM,LG,MED,JUMBO,WRAP}'::text[])[tpch_pick(seed, k, 15, 1, 5)] || ' ' ||
		('{CASE,BOX,BAG,JAR,PKG,PACK,CAN,DRUM}'::text[])[tpch_pick(seed, k, 16, 1, 8)],
		tpch_price(k), left(tpch_text(seed, k), 22)
	FROM generate_series(1, parts) k, tpch_pick(seed, k, 9, 1, 5) maker;
	INSERT INTO partsupp
	SELECT k / 4, tpch_supplier(k / 4, k % 4, suppliers), tpch_pick(seed, k, 17, 1, 9999),
		tpch_pick(seed, k, 18, 100, 100000) * 0.01, repeat(tpch_text(seed, k) || '. ', 4)
	FROM generate_series(4, parts * 4 + 3) k;
	CALL tpch_add_orders(customers * 10);

	ALTER TABLE region ADD PRIMARY KEY (r_regionkey);
	ALTER TABLE nation ADD PRIMARY KEY (n_nationkey);
	ALTER TABLE supplier ADD PRIMARY KEY (s_suppkey);
	ALTER TABLE customer ADD PRIMARY KEY (c_custkey);
	ALTER TABLE part ADD PRIMARY KEY (p_partkey);
	ALTER TABLE partsupp ADD PRIMARY KEY (ps_partkey, ps_suppkey);
	ALTER TABLE orders ADD PRIMARY KEY (o_orderkey);
	ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber);

	-- Without these, Q17 and Q20 as plain queries scan lineitem once for each part.
	CREATE INDEX ON lineitem (l_partkey, l_suppkey);
	CREATE INDEX ON orders (o_custkey);
	ANALYZE region, nation, supplier, customer, part, partsupp, orders, lineitem;
END $$;

-- About that fraction of the keys from 1 to "keys", and at least one.
CREATE FUNCTION tpch_sample(seed int, col int, keys int, fraction numeric) RETURNS int[] IMMUTABLE
RETURN ARRAY(SELECT tpch_pick(seed, n, col, 1, keys) FROM generate_series(1, ceil(keys * fraction)::int) n);

-- Of the orders and their lines, half the fraction is deleted and as many are added. The other large tables are updated.
CREATE PROCEDURE tpch_change(fraction numeric) LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
	s tpch_state := (SELECT t FROM tpch_state t FOR UPDATE);
	replaced bigint := ceil((s.last_order - s.first_order + 1) * fraction / 2);
	seed int := hashint8(s.seed::bigint * 1000003 + s.round);
BEGIN
	DELETE FROM lineitem WHERE l_orderkey BETWEEN tpch_order_key(s.first_order) AND tpch_order_key(s.first_order + replaced - 1);
	DELETE FROM orders WHERE o_orderkey BETWEEN tpch_order_key(s.first_order) AND tpch_order_key(s.first_order + replaced - 1);
	CALL tpch_add_orders(replaced);
	UPDATE supplier SET s_acctbal = tpch_pick(seed, s_suppkey, 2, -99999, 999999) * 0.01
	WHERE s_suppkey = ANY (tpch_sample(seed, 50, s.suppliers, fraction));
	UPDATE customer SET c_acctbal = tpch_pick(seed, c_custkey, 5, -99999, 999999) * 0.01,
		c_mktsegment = ('{AUTOMOBILE,BUILDING,FURNITURE,MACHINERY,HOUSEHOLD}'::text[])[tpch_pick(seed, c_custkey, 6, 1, 5)]
	WHERE c_custkey = ANY (tpch_sample(seed, 51, s.customers, fraction));
	UPDATE part SET p_size = tpch_pick(seed, p_partkey, 14, 1, 50)
	WHERE p_partkey = ANY (tpch_sample(seed, 52, s.parts, fraction));
	UPDATE partsupp SET ps_availqty = tpch_pick(seed, ps_partkey + ps_suppkey, 17, 1, 9999),
		ps_supplycost = tpch_pick(seed, ps_partkey + ps_suppkey, 18, 100, 100000) * 0.01
	WHERE ps_partkey = ANY (tpch_sample(seed, 53, s.parts, fraction));
	UPDATE tpch_state SET first_order = first_order + replaced, round = round + 1;
END $$;
