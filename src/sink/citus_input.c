/*
 * Citus can neither plan nor execute a scan of a named tuplestore.  So in a
 * statement that it will plan, each input becomes a WITH query over a function
 * that returns the rows.  It is volatile, which has Citus call it on this node.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parser.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "catalog/citus.h"
#include "runtime/compat.h"
#include "sink/citus_input.h"
#include "sink/command.h"

SQL_FUNCTION(streaming_batch_input);

/* While adapted statements run. */
static List *offered_inputs = NIL;
static Oid offered_to = InvalidOid;

static bool
reads_input(Node *node, void *name)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_NAMEDTUPLESTORE && strcmp(((RangeTblEntry *) node)->enrname, name) == 0;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_input, name, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, reads_input, name);
}

static bool
involves_citus(List *queries)
{
	List *relids;
	List *others;
	bool has_row_security;
	ListCell *cell;

	extract_query_dependencies((Node *) queries, &relids, &others, &has_row_security);
	foreach(cell, relids)
	{
		if (citus_manages(lfirst_oid(cell)))
			return true;
	}
	return false;
}

static char *
with_query(const EphemeralNamedRelationMetadataData *input)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "%s AS (SELECT * FROM streaming.batch_input(%s) AS i (", quote_identifier(input->name), quote_literal_cstr(input->name));
	for (int i = 0; i < input->tupdesc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(input->tupdesc, i);

		appendStringInfo(&text, "%s%s %s", i > 0 ? ", " : "", quote_identifier(NameStr(column->attname)), sink_column_type(column));
	}

	/* Citus cannot pass on rows that have no column. */
	appendStringInfoString(&text, input->tupdesc->natts > 0 ? "))" : "nothing integer))");
	return text.data;
}

/* Those that a statement needs, between commas. */
static char *
with_queries(RawStmt *statement, const char *text, List *inputs)
{
	QueryEnvironment *environment = create_queryEnv();
	Oid parameter = INT8OID;
	char *needed = NULL;
	List *queries;
	ListCell *cell;

	foreach(cell, inputs)
		register_ENR(environment, lfirst(cell));
	queries = pg_analyze_and_rewrite_fixedparams(copyObject(statement), text, &parameter, 1, environment);
	foreach(cell, involves_citus(queries) ? inputs : NIL)
	{
		EphemeralNamedRelation input = lfirst(cell);

		if (reads_input((Node *) queries, input->md.name))
			needed = needed != NULL ? psprintf("%s, %s", needed, with_query(&input->md)) : with_query(&input->md);
	}
	return needed;
}

char *
citus_input_adapt(const char *text, List *inputs)
{
	StringInfoData adapted = {0};
	int copied = 0;
	ListCell *cell;

	foreach(cell, citus_is_loaded() ? raw_parser(text, RAW_PARSE_DEFAULT) : NIL)
	{
		RawStmt *statement = lfirst(cell);
		const WithClause *own = statement_with_clause(statement->stmt);
		const char *needed = with_queries(statement, text, inputs);
		int place = own != NULL ? linitial_node(CommonTableExpr, own->ctes)->location : statement->stmt_location;

		if (needed == NULL)
			continue;
		if (adapted.data == NULL)
			initStringInfo(&adapted);
		appendBinaryStringInfo(&adapted, text + copied, place - copied);
		appendStringInfo(&adapted, own != NULL ? "%s, " : " WITH %s ", needed);
		copied = place;
	}
	if (adapted.data != NULL)
		appendStringInfoString(&adapted, text + copied);
	return adapted.data;
}

/* If any type is composite or has no binary form, Citus sends the rows as text, which another node reads by its own settings. */
static int
print_portably(void)
{
	static const char *const settings[][2] = {{"DateStyle", "ISO"}, {"IntervalStyle", "postgres"}, {"extra_float_digits", "1"}};
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		(void) set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return level;
}

int
citus_input_execute(const char *text, List *inputs, const SPIExecuteOptions *options)
{
	volatile int result = 0;
	int level = print_portably();

	offered_inputs = inputs;
	offered_to = GetUserId();
	PG_TRY();
	{
		result = SPI_execute_extended(text, options);
	}
	PG_FINALLY();
	{
		offered_inputs = NIL;
	}
	PG_END_TRY();
	AtEOXact_GUC(true, level);
	return result;
}

static bool
has_types_of(TupleDesc expected, TupleDesc input)
{
	if (expected->natts != Max(input->natts, 1))
		return false;
	for (int i = 0; i < input->natts; i++)
	{
		if (TupleDescAttr(expected, i)->atttypid != TupleDescAttr(input, i)->atttypid)
			return false;
	}
	return true;
}

static EphemeralNamedRelation
find_input(const char *name, TupleDesc expected)
{
	ListCell *cell;

	foreach(cell, GetUserId() == offered_to ? offered_inputs : NIL)
	{
		EphemeralNamedRelation input = lfirst(cell);

		if (strcmp(input->md.name, name) == 0 && has_types_of(expected, input->md.tupdesc))
			return input;
	}
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the rows of \"%s\" can be read only in their batch, on its own node", name),
			errhint("If Citus has sent a SELECT of option \"foreach_batch\" to one shard's node, make it part of an INSERT, UPDATE or DELETE."));
}

/* The executor frees the store that it gets, so that is a copy. */
Datum
streaming_batch_input(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);

	EphemeralNamedRelation input = find_input(text_to_cstring(PG_GETARG_TEXT_PP(0)), result->setDesc);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(input->md.tupdesc, &TTSOpsMinimalTuple);

	tuplestore_select_read_pointer(input->reldata, tuplestore_alloc_read_pointer(input->reldata, EXEC_FLAG_REWIND));
	tuplestore_rescan(input->reldata);
	while (tuplestore_gettupleslot(input->reldata, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		tuplestore_puttupleslot(result->setResult, slot);
	}
	ExecDropSingleTupleTableSlot(slot);
	return (Datum) 0;
}
