-- The 22 queries that are derived from TPC-H, maintained under changes and compared with their batch results.
\set ECHO none
\set schema retract_tpch
\i sql/include/begin.sql
\i sql/include/retract_check.sql
\i test/tpch/schema.sql
\i test/tpch/generate.sql
\i test/tpch/queries.sql
\set ECHO all

CALL tpch_load(0.002);

-- At this scale too few rows pass the narrowest filters, so some are made to.
CREATE PROCEDURE favour(round int) LANGUAGE sql AS $$
    UPDATE part SET p_size = 15, p_type = 'LARGE PLATED BRASS' WHERE p_partkey % 60 = round;
    UPDATE part SET p_type = 'ECONOMY ANODIZED STEEL' WHERE p_partkey % 60 = round + 10;
    UPDATE part SET p_brand = 'Brand#23', p_container = 'MED BOX', p_size = 9 WHERE p_partkey % 60 = round + 20;
    UPDATE part SET p_name = 'forest green' WHERE p_partkey % 8 = round;
    UPDATE lineitem SET l_quantity = 50 WHERE l_orderkey % 300 = round;
    UPDATE supplier SET s_comment = CASE WHEN s_suppkey % 9 = round THEN 'Customer Complaints' ELSE 'none' END;
$$;
CALL favour(0);

\set ECHO none
SELECT format('CALL maintain(%L, %L)', 'q' || to_char(number, 'FM00'), query) FROM tpch_queries ORDER BY number \gexec
\set ECHO all

-- A sum of no rows would be a row too.
CREATE VIEW sums_have_rows AS
SELECT num_nulls((SELECT revenue FROM q06), (SELECT promo_revenue FROM q14), (SELECT avg_yearly FROM q17), (SELECT revenue FROM q19)) = 0;

CALL compare();
TABLE sums_have_rows;
CALL tpch_change(0.001);
CALL compare();
CALL tpch_change(0.05);
CALL favour(1);
CALL compare();
CALL tpch_change(0.3);
CALL favour(2);
CALL compare();
TABLE sums_have_rows;

DROP VIEW sums_have_rows;
CALL forget();
DROP SCHEMA retract_tpch CASCADE;
