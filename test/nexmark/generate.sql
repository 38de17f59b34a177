-- The tables and their rows, from generator.json, which another engine can read too.
CREATE TABLE nexmark_tables (name text PRIMARY KEY, share int NOT NULL, insert_rows text NOT NULL);

CREATE PROCEDURE nexmark_create(generator jsonb) LANGUAGE plpgsql AS $$
DECLARE
	t record;
	v record;
	numbers text;
	definitions text;
	expressions text;
BEGIN
	FOR t IN SELECT * FROM jsonb_to_recordset(generator->'tables') AS t(name text, share int, n text, columns jsonb) LOOP
		-- OFFSET 0 has each variable computed once.
		numbers := format('SELECT %s AS n FROM (SELECT generate_series($1, $2 - 1) AS i) s OFFSET 0', t.n);
		FOR v IN SELECT * FROM jsonb_to_recordset(generator->'variables') AS v(name text, value text) LOOP
			numbers := format('SELECT *, %s AS %I FROM (%s) s OFFSET 0', v.value, v.name, numbers);
		END LOOP;
		SELECT string_agg(format('%I %s NOT NULL', name, type), ', '),
			string_agg(CASE type WHEN 'timestamp' THEN format($f$timestamp 'epoch' + (%s) * interval '1 ms'$f$, value) ELSE value END, ', ')
		INTO definitions, expressions
		FROM jsonb_to_recordset(t.columns) AS c(name text, type text, value text);
		EXECUTE format('CREATE TABLE %I (%s)', t.name, definitions);
		INSERT INTO nexmark_tables VALUES (t.name, t.share, format('INSERT INTO %I SELECT %s FROM (%s) s', t.name, expressions, numbers));
	END LOOP;
	CREATE TABLE side_input (key bigint PRIMARY KEY, value text NOT NULL);
	INSERT INTO side_input SELECT key, key::text FROM generate_series(0, 9999) key;
	ANALYZE side_input;
END $$;

-- Adds the events from lo to hi - 1.
CREATE PROCEDURE nexmark_load(lo bigint, hi bigint) LANGUAGE plpgsql AS $$
DECLARE
	round bigint := (SELECT sum(share) FROM nexmark_tables);
	t record;
BEGIN
	IF lo % round <> 0 OR hi % round <> 0 THEN
		RAISE 'events come in rounds of %', round USING ERRCODE = 'invalid_parameter_value';
	END IF;
	FOR t IN TABLE nexmark_tables LOOP
		EXECUTE t.insert_rows USING lo / round * t.share, hi / round * t.share;
	END LOOP;
END $$;
