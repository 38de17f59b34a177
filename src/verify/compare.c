/*
 * The difference of the batch result and the sink, as multisets.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/view.h"
#include "verify/verify.h"

/* A cast to real may round two close values apart. */
#define FLOAT4_PRECISION 1e-6

/* Where terms cancel, the error is large beside the sum.  So smaller values get the leeway of this one. */
#define LEAST_MAGNITUDE "0.001"

WorkTable *
read_sink(Workspace *workspace, Oid sink, const AttrNumber *attnums, int width)
{
	List *targets = NIL;

	for (int i = 0; i < width; i++)
		targets = lappend(targets, psprintf("t.%s", quote_identifier(get_attname(sink, attnums[i], false))));
	return work_select(workspace, "SELECT %s FROM %s t", sql_list(targets), relation_qualified_name(sink));
}

WorkTable *
cast_like_sink(const Verification *verification, const WorkTable *table)
{
	TupleDesc columns = CreateTupleDescCopy(table->columns);
	List *targets = sql_columns("", 0, table->width);
	List *exprs = NIL;

	for (int i = 0; i < verification->sink->width; i++)
	{
		Form_pg_attribute to = TupleDescAttr(verification->sink->columns, i);
		Var *value = column_var(table->columns, i);
		Node *cast = coerce_to_target_type(NULL, (Node *) value, value->vartype, to->atttypid, to->atttypmod, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);

		if (cast == NULL)
			ereport(ERROR,
					errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("cannot cast type %s to the sink's type %s", format_type_be(value->vartype), format_type_be(to->atttypid)),
					errhint("Create the cast again."));
		lfirst(list_nth_cell(targets, i)) = sql_parameter(&exprs, cast);
		TupleDescCopyEntry(columns, (AttrNumber) (i + 1), verification->sink->columns, (AttrNumber) (i + 1));
	}

	Workspace *workspace = verification->workspace;
	char *sql = psprintf("SELECT %s FROM %s l", sql_list(targets), table->name);

	return work_run(workspace, work_parse(workspace, sql, exprs, table->width), work_table_create(workspace, columns));
}

/* Leaves out the sink's surplus rows that are NULL but for that column. */
static WorkTable *
without_marks(const Verification *verification, const WorkTable *differences, int mark_column)
{
	int width = verification->sink->width;

	return work_select(verification->workspace, "SELECT * FROM %s d WHERE c%d = 1 OR num_nonnulls(%s) > 0", differences->name, width + 1,
					   sql_list(list_delete_nth_cell(sql_columns("", 0, width), mark_column)));
}

WorkTable *
exact_differences(const Verification *verification, const WorkTable *expected, const Leeway *leeway)
{
	const WorkTable *sink = verification->sink;
	List *keys = NIL;

	for (int i = 0; i < sink->width; i++)
	{
		if (!leeway[i].unrepeatable)
			keys = lappend(keys, sql_sortable(sink, i));
	}

	/* Among equal rows, those of the side that has more are kept from the point where the other has run out. */
	WorkTable *differences = work_select(verification->workspace,
										 "SELECT %s FROM (SELECT *, sum(side) OVER alike AS surplus, count(*) OVER alike AS copies,"
										 " row_number() OVER (alike ORDER BY side) AS place"
										 " FROM (SELECT *, 1 AS side FROM %s UNION ALL SELECT *, -1 FROM %s) t WINDOW alike AS (PARTITION BY %s)) t "
										 "WHERE place <= -surplus OR place > copies - surplus",
										 sql_list(lappend(sql_columns("", 0, sink->width), "side")), expected->name, sink->name, sql_partition(keys));

	return verification->plan->mark_column >= 0 ? without_marks(verification, differences, verification->plan->mark_column) : differences;
}

static double
rounding_of(const WorkTable *sink, const Leeway *leeway, int column)
{
	Oid type = getBaseType(TupleDescAttr(sink->columns, column)->atttypid);

	if (leeway[column].rounding > 0 && type == FLOAT4OID)
		return Max(leeway[column].rounding, FLOAT4_PRECISION);
	return type == FLOAT8OID || type == NUMERICOID ? leeway[column].rounding : 0;
}

List *
sql_exact_keys(const Verification *verification, const Leeway *leeway)
{
	List *keys = NIL;

	for (int i = 0; i < verification->sink->width; i++)
	{
		if (!leeway[i].unrepeatable && !leeway[i].shuffled && rounding_of(verification->sink, leeway, i) == 0)
			keys = lappend(keys, sql_sortable(verification->sink, i));
	}
	return keys;
}

/* An array with its elements sorted; a string with its parts sorted, or failing a delimiter, its characters. */
static char *
sql_unshuffled(int column, const Leeway *leeway)
{
	char *delimiter = leeway->delimiter != NULL ? quote_literal_cstr(TextDatumGetCString(leeway->delimiter->constvalue)) : "NULL";

	return psprintf("(SELECT coalesce(CASE jsonb_typeof(j)"
					" WHEN 'array' THEN (SELECT jsonb_agg(e ORDER BY e) FROM jsonb_array_elements(j) e)"
					" WHEN 'string' THEN (SELECT jsonb_agg(e ORDER BY e) FROM string_to_table(j #>> '{}', %s COLLATE \"C\") e)"
					" END, j) FROM to_jsonb(c%d) j)",
					delimiter, column + 1);
}

/* Over a window "pair".  In numeric nothing overflows, and an infinite value gives NaN, which is not small. */
static char *
sql_close(int column, double rounding)
{
	char *high = psprintf("(max(c%d) OVER pair)::float8::numeric", column + 1);
	char *low = psprintf("(min(c%d) OVER pair)::float8::numeric", column + 1);

	return psprintf(" AND CASE count(c%d) OVER pair WHEN 0 THEN true WHEN 1 THEN false"
					" ELSE %s = %s OR (%s - %s) / greatest(abs(%s), abs(%s), " LEAST_MAGNITUDE ") <= %g END",
					column + 1, high, low, high, low, high, low, rounding);
}

WorkTable *
real_differences(const Verification *verification, WorkTable *differences, const Leeway *leeway)
{
	int width = verification->sink->width;
	List *keys = sql_exact_keys(verification, leeway);
	List *unshuffled = NIL;
	List *rounded = NIL;
	StringInfoData close;

	initStringInfo(&close);
	for (int i = 0; i < width; i++)
	{
		double rounding = rounding_of(verification->sink, leeway, i);

		if (leeway[i].unrepeatable)
			continue;
		if (rounding > 0)
		{
			rounded = lappend(rounded, sql_sortable(differences, i));
			appendStringInfoString(&close, sql_close(i, rounding));
		}
		else if (leeway[i].shuffled)
			unshuffled = lappend(unshuffled, sql_unshuffled(i, &leeway[i]));
	}
	if (differences->rows == 0 || (rounded == NIL && unshuffled == NIL))
		return differences;

	/* Among the rows that agree in all else, the nth of one side is paired with the nth of the other. */
	char *alike = sql_list(lappend(keys, "elements"));

	return work_select(verification->workspace,
					   "SELECT %s FROM (SELECT *, count(*) OVER pair = 2%s AS agrees"
					   " FROM (SELECT *, row_number() OVER (PARTITION BY %s, c%d ORDER BY %s) AS place"
					   " FROM (SELECT *, ARRAY[%s]::jsonb[] AS elements FROM %s) t) t WINDOW pair AS (PARTITION BY %s, place)) t "
					   "WHERE NOT agrees",
					   sql_list(sql_columns("", 0, width + 1)), close.data, alike, width + 1, sql_partition(rounded),
					   sql_list(unshuffled), differences->name, alike);
}
