/*
 * Work tables: named tuplestores that PostgreSQL's executor reads and fills.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"
#include "utils/typcache.h"

#include "operator/prepared_select.h"
#include "plan/nulling.h"
#include "verify/work_table.h"

typedef struct Parameters
{
	List *exprs;
	int left_width;
	ParseState *parser;
} Parameters;

Workspace *
workspace_create(void)
{
	Workspace *workspace = palloc0(sizeof(Workspace));

	workspace->environment = create_queryEnv();
	return workspace;
}

void
workspace_close(Workspace *workspace)
{
	ListCell *cell;

	foreach(cell, workspace->tables)
		work_table_drop(lfirst(cell));
}

static void
add_rows(RowConsumer *self, const Rows *rows)
{
	WorkTable *table = (WorkTable *) self;
	Datum *values = palloc(table->width * sizeof(Datum));
	bool *nulls = palloc(table->width * sizeof(bool));

	CHECK_FOR_INTERRUPTS();
	for (int row = 0; row < rows->count; row++)
	{
		for (int i = 0; i < table->width; i++)
		{
			nulls[i] = i >= rows->ncolumns || rows->columns[i].values == NULL || vector_is_null(&rows->columns[i], row);
			values[i] = nulls[i] ? (Datum) 0 : rows->columns[i].values[row];
		}
		tuplestore_putvalues(table->relation.reldata, table->columns, values, nulls);
	}
	table->rows += rows->count;
	table->relation.md.enrtuples = (double) table->rows;
	pfree(values);
	pfree(nulls);
}

WorkTable *
work_table_create(Workspace *workspace, TupleDesc columns)
{
	WorkTable *table = palloc0(sizeof(WorkTable));
	char *name = psprintf("work_%d", list_length(workspace->tables));

	table->input.push = add_rows;
	table->name = name;
	table->width = columns->natts;
	table->columns = CreateTemplateTupleDesc(columns->natts);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		AttrNumber number = (AttrNumber) (i + 1);

		TupleDescInitEntry(table->columns, number, psprintf("c%d", number), column->attisdropped ? INT4OID : column->atttypid, column->atttypmod, 0);
		TupleDescInitEntryCollation(table->columns, number, column->attisdropped ? InvalidOid : column->attcollation);
	}
	table->relation.md = (EphemeralNamedRelationMetadataData){.name = name, .tupdesc = table->columns, .enrtype = ENR_NAMED_TUPLESTORE};
	table->relation.reldata = tuplestore_begin_heap(false, false, work_mem);
	register_ENR(workspace->environment, &table->relation);
	workspace->tables = lappend(workspace->tables, table);
	return table;
}

void
work_table_add(WorkTable *table, TupleTableSlot *row)
{
	tuplestore_puttupleslot(table->relation.reldata, row);
	table->relation.md.enrtuples = (double) ++table->rows;
}

void
work_table_drop(WorkTable *table)
{
	if (table->relation.reldata != NULL)
		tuplestore_end(table->relation.reldata);
	table->relation.reldata = NULL;
}

/* The parser resolves each Var by name, and so gives it the right level. */
static Node *
bind_columns(Node *node, void *context)
{
	Parameters *parameters = context;

	if (node != NULL && IsA(node, Aggref))
		parameters->parser->p_hasAggs = true;
	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, bind_columns, context);

	int number = ((Var *) node)->varattno;
	bool left = number <= parameters->left_width;
	ColumnRef *reference = makeNode(ColumnRef);

	reference->fields = list_make2(makeString(left ? "l" : "r"), makeString(psprintf("c%d", left ? number : number - parameters->left_width)));
	reference->location = -1;
	return transformExpr(parameters->parser, (Node *) reference, parameters->parser->p_expr_kind);
}

static Node *
resolve_parameter(ParseState *parser, ParamRef *reference)
{
	Parameters *parameters = parser->p_ref_hook_state;

	parameters->parser = parser;
	return bind_columns(copyObjectImpl(list_nth(parameters->exprs, reference->number - 1)), parameters);
}

static void
set_up_parser(ParseState *parser, void *parameters)
{
	parser->p_paramref_hook = resolve_parameter;
	parser->p_ref_hook_state = parameters;
}

/* Returns the level for AtEOXact_GUC(). */
static int
override_setting(const char *name, const char *value)
{
	int level = NewGUCNestLevel();

	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return level;
}

Query *
work_parse(Workspace *workspace, const char *sql, List *exprs, int left_width)
{
	Parameters parameters = {.exprs = exprs, .left_width = left_width};
	int level = override_setting("search_path", "pg_catalog, pg_temp");
	List *queries = pg_analyze_and_rewrite_withcb(linitial(raw_parser(sql, RAW_PARSE_DEFAULT)), sql, set_up_parser, &parameters, workspace->environment);

	AtEOXact_GUC(true, level);
	return linitial_node(Query, queries);
}

WorkTable *
work_run(Workspace *workspace, Query *select, WorkTable *into)
{
	TupleDesc columns = ExecCleanTypeFromTL(select->targetList);
	WorkTable *table = into != NULL ? into : work_table_create(workspace, columns);
	bool fits = columns->natts == table->width;

	for (int i = 0; i < table->width && fits; i++)
		fits = getBaseType(TupleDescAttr(columns, i)->atttypid) == getBaseType(TupleDescAttr(table->columns, i)->atttypid);
	if (!fits)
		elog(ERROR, "a SELECT does not give the columns of its work table");

	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "streaming verification step", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);

	prepared_select_run(prepared_select_create(select), workspace->environment, row_buffer_create(table->columns, &table->input), NULL);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
	return table;
}

WorkTable *
work_select(Workspace *workspace, const char *format, ...)
{
	int level = override_setting("extra_float_digits", "1");
	StringInfoData sql;

	initStringInfo(&sql);
	APPEND_FORMATTED(&sql, format);

	WorkTable *table = work_run(workspace, work_parse(workspace, sql.data, NIL, 0), NULL);

	AtEOXact_GUC(true, level);
	return table;
}

WorkTable *
work_run_fragment(Workspace *workspace, const Query *fragment, List *inputs)
{
	Query *select = with_nulling_joins(fragment);
	ListCell *placeholder;
	ListCell *input;

	forboth(placeholder, placeholders_in((Node *) select), input, inputs)
	{
		const WorkTable *table = lfirst(input);

		lfirst_node(RangeTblEntry, placeholder)->enrname = pstrdup(table->name);
		lfirst_node(RangeTblEntry, placeholder)->enrtuples = (double) table->rows;
	}
	return work_run(workspace, select, NULL);
}

List *
sql_columns(const char *prefix, int first, int count)
{
	List *items = NIL;

	for (int i = first; i < first + count; i++)
		items = lappend(items, psprintf("%sc%d", prefix, i + 1));
	return items;
}

char *
sql_list(List *items)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, items)
		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "", (char *) lfirst(cell));
	return text.data;
}

char *
sql_partition(List *items)
{
	return items != NIL ? sql_list(items) : pstrdup("0 + 0");
}

char *
sql_parameter(List **exprs, void *expr)
{
	*exprs = lappend(*exprs, expr);
	return psprintf("$%d", list_length(*exprs));
}

char *
sql_null(List **exprs, const WorkTable *table, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(table->columns, column);

	return sql_parameter(exprs, makeNullConst(attribute->atttypid, attribute->atttypmod, attribute->attcollation));
}

char *
sql_sortable(const WorkTable *table, int column)
{
	bool ordered = OidIsValid(lookup_type_cache(TupleDescAttr(table->columns, column)->atttypid, TYPECACHE_LT_OPR)->lt_opr);

	return psprintf("c%d%s", column + 1, ordered ? "" : "::text COLLATE \"C\"");
}

List *
sql_sort_keys(const WorkTable *table, int first, int count)
{
	List *keys = NIL;

	for (int i = first; i < first + count; i++)
		keys = lappend(keys, sql_sortable(table, i));
	return keys;
}

char *
sql_numbered(const WorkTable *table)
{
	return psprintf("(SELECT *, row_number() OVER () AS n FROM %s)", table->name);
}
