/*
 * streaming.split_query().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/varlena.h"

#include "api/arguments.h"
#include "api/create.h"
#include "catalog/version.h"
#include "plan/planner.h"
#include "runtime/owner.h"
#include "runtime/settings.h"
#include "scale/stage_sql.h"
#include "scale/stages.h"
#include "worker/options.h"
#include "worker/output_mode.h"

/* A merge has a source for each. */
#define MAX_PARTS 64

enum
{
	ARG_QUERY,
	ARG_SOURCES,
	ARG_OUTPUT_MODE,
	ARG_OPTIONS,
	ARG_DISTRIBUTE_BY,
	ARG_PARTS,
	ARG_NAME
};

enum
{
	FIELD_STAGES,
	FIELD_OUTPUT_MODE,
	FIELD_SOURCE_TABLES,
	FIELD_DISTRIBUTE_BY,
	FIELD_STATIC_TABLES,
	FIELD_NODE_QUERY,
	FIELD_NODE_SOURCES,
	FIELD_NODE_OUTPUT_MODE,
	FIELD_NODE_OPTIONS,
	FIELD_NODE_RETRACTS,
	FIELD_PART_COLUMNS,
	FIELD_PART_KEY,
	FIELD_PART_DISTRIBUTE_BY,
	FIELD_MERGE_QUERY,
	FIELD_MERGE_SOURCES,
	FIELD_MERGE_OPTIONS,
	FIELD_SETTINGS,
	FIELDS
};

SQL_FUNCTION(streaming_split_query);

/* C strings, and NULL for a NULL. */
static List *
array_texts(Datum array)
{
	List *texts = NIL;
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, &count);
	for (int i = 0; i < count; i++)
		texts = lappend(texts, nulls[i] ? NULL : TextDatumGetCString(values[i]));
	return texts;
}

static Datum
text_array(List *texts)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, texts)
		accumArrayResult(array, lfirst(cell) != NULL ? CStringGetTextDatum(lfirst(cell)) : (Datum) 0, lfirst(cell) == NULL, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

static Datum
table_array(List *relids)
{
	ArrayBuildState *array = initArrayResult(REGCLASSOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, relids)
		accumArrayResult(array, ObjectIdGetDatum(lfirst_oid(cell)), false, REGCLASSOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

static List *
read_parts(FunctionCallInfo fcinfo)
{
	List *given = array_texts(argument_required(fcinfo, ARG_PARTS, "parts"));
	List *names = NIL;
	List *parts = NIL;
	ListCell *cell;

	if (list_length(given) > MAX_PARTS)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a streaming query can be split among at most %d nodes", MAX_PARTS));
	foreach(cell, list_member_ptr(given, NULL) ? NIL : given)
	{
		List *name = textToQualifiedNameList(cstring_to_text(lfirst(cell)));

		names = list_append_unique(names, name);
		parts = lappend(parts, NameListToQuotedString(name));
	}
	if (names == NIL || list_length(names) != list_length(given))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("parts must not be empty, contain NULL or name a table twice"),
				errhint("Give the name of a table for each node, as in ARRAY['part_1', 'part_2']."));
	return parts;
}

static Distribution
read_distribution(FunctionCallInfo fcinfo, const PlanRequest *request)
{
	Distribution distribution = {request->nsources, request->sources, palloc0(sizeof(AttrNumber) * request->nsources)};

	if (PG_ARGISNULL(ARG_DISTRIBUTE_BY))
		return distribution;

	List *names = array_texts(PG_GETARG_DATUM(ARG_DISTRIBUTE_BY));

	if (list_length(names) != 1 && list_length(names) != request->nsources)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("distribute_by must have one element, or one for each source"),
				errdetail("Its length is %d, and the number of sources is %d.", list_length(names), request->nsources),
				errhint("Give a column for each source, in their order, or one that they all have."));
	for (int i = 0; i < request->nsources; i++)
	{
		const char *name = list_nth(names, i % list_length(names));

		distribution.columns[i] = name != NULL ? distribution_column_named(request->sources[i].relid, name) : DEALT_ANYHOW;
	}
	return distribution;
}

static QueryPlan *
plan_whole_query(FunctionCallInfo fcinfo, QueryOptions options)
{
	PlanRequest request = {.name = argument_text(fcinfo, ARG_NAME, "name"), .vectorize = setting_vectorize, .native_aggregates = setting_vectorize, .dedup_within_watermark = options.dedup_within_watermark, .state_ttl = options.state_ttl};

	request.mode = PG_ARGISNULL(ARG_OUTPUT_MODE) ? OUTPUT_DEFAULT : output_mode_parse(argument_text(fcinfo, ARG_OUTPUT_MODE, "output_mode"));
	request.query = select_parse(argument_text(fcinfo, ARG_QUERY, "query"));
	select_check(request.query);
	request.sources = source_specs_resolve(PG_ARGISNULL(ARG_SOURCES) ? NULL : PG_GETARG_ARRAYTYPE_P(ARG_SOURCES), request.query, &request.nsources);
	(void) source_specs_time_zone(request.sources, request.nsources);

	QueryPlan *plan = plan_query(&request);

	request.skip_errors = options.skip_errors;
	request.keeps_rejects = options.rejects != NULL;
	if (plan->maintains)
		plan_check_maintained(&request);
	if (options.watermark_column != NULL)
		split_refuse(plan, "With option watermark_column, a row from one node would speak for all.", "Leave the option out.");
	return plan;
}

/* A node has a static table whole, and reads it by its own name. */
static void
check_static_tables(const QueryPlan *plan, List *sources, List *tables)
{
	bool has_view = false;
	ListCell *cell;
	ListCell *source;

	foreach(cell, plan->relations)
		has_view |= get_rel_relkind(lfirst_oid(cell)) == RELKIND_VIEW;
	foreach(cell, tables)
	{
		const char *name = get_rel_name(lfirst_oid(cell));

		if (has_view && check_enable_rls(lfirst_oid(cell), InvalidOid, true) != RLS_NONE)
			split_refuse(plan, psprintf("Table \"%s\" has row security, and the nodes would not read it through the query's views.", name),
						 "Write the query without views.");
		foreach(source, sources)
		{
			if (tables_overlap(lfirst_oid(cell), lfirst_oid(source)))
				split_refuse(plan, psprintf("Static table \"%s\" shares rows with a source, of which each node has only a part.", name),
							 "Read those rows from the source, or from a copy.");
		}
	}
}

static Datum
without_options(Jsonb *options, List *names)
{
	return DirectFunctionCall2(jsonb_delete_array, JsonbPGetDatum(options), text_array(names));
}

static Datum
node_options(Jsonb *options, const Stages *stages)
{
	Datum kept = without_options(options, list_make1("foreach_batch"));

	if (stages->watermark_column == NULL)
		return kept;
	return DirectFunctionCall2(jsonb_concat, kept, DirectFunctionCall1(jsonb_object, text_array(list_make2("watermark_column", pstrdup(stages->watermark_column)))));
}

/* Only a merge in append mode can skip a row or drop state.  Its watermark must be the least of the nodes'. */
static Datum
merge_options(Jsonb *options, const Stages *stages)
{
	List *names = list_make3("watermark_policy", "dedup_within_watermark", "shards");

	if (!stages->merges || stages->node_plan->mode != OUTPUT_APPEND)
		names = list_concat(names, list_make3("state_ttl", "on_error", "rejects"));
	return without_options(options, names);
}

static Datum
current_settings(void)
{
	List *pairs = NIL;
	ListCell *cell;

	foreach(cell, array_texts(PointerGetDatum(owner_settings_capture())))
	{
		char *setting = lfirst(cell);
		size_t length = strcspn(setting, "=");

		pairs = lappend(lappend(pairs, pnstrdup(setting, length)), setting + length + 1);
	}
	return DirectFunctionCall1(jsonb_object, text_array(pairs));
}

static NullableDatum
given(Datum value)
{
	return (NullableDatum){.value = value};
}

static NullableDatum
text_field(const char *text)
{
	return text != NULL ? given(CStringGetTextDatum(text)) : (NullableDatum){.isnull = true};
}

static NullableDatum
part_key(const SinkSpec *sink)
{
	List *names = NIL;

	if (sink->method != SINK_BY_KEY && !(sink->method == SINK_WEIGHTED && sink->keys_stay_apart))
		return (NullableDatum){.isnull = true};
	for (int i = 0; i < sink->nkeys; i++)
		names = lappend(names, NameStr(TupleDescAttr(sink->columns, sink->keys[i])->attname));
	return given(text_array(names));
}

static Datum
split_row(FunctionCallInfo fcinfo, const NullableDatum *fields)
{
	Datum values[FIELDS];
	bool nulls[FIELDS];
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != FIELDS)
		elog(ERROR, "unexpected result type");
	for (int i = 0; i < FIELDS; i++)
	{
		values[i] = fields[i].value;
		nulls[i] = fields[i].isnull;
	}
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls));
}

Datum
streaming_split_query(PG_FUNCTION_ARGS)
{
	(void) version_check(ERROR);

	Jsonb *options = options_merge(NULL, DatumGetJsonbP(PG_ARGISNULL(ARG_OPTIONS) ? DirectFunctionCall1(jsonb_in, CStringGetDatum("{}")) : PG_GETARG_DATUM(ARG_OPTIONS)));
	List *parts = read_parts(fcinfo);
	const QueryPlan *plan = plan_whole_query(fcinfo, options_parse(options));
	Distribution distribution = read_distribution(fcinfo, plan->planner->request);
	Stages stages = stages_of(plan, &distribution, PG_ARGISNULL(ARG_DISTRIBUTE_BY), parts, select_parse);
	const QueryPlan *node = stages.node_plan;
	List *sources = NIL;
	List *columns = NIL;

	for (int i = 0; i < distribution.nsources; i++)
	{
		sources = lappend_oid(sources, distribution.sources[i].relid);
		columns = lappend(columns, get_attname(distribution.sources[i].relid, distribution.columns[i], true));
	}

	List *static_tables = list_difference_oid(plan_list_tables(node->planner->request->query), sources);
	const NullableDatum fields[FIELDS] = {
		[FIELD_STAGES] = given(Int32GetDatum(stages.merges ? 2 : 1)),
		[FIELD_OUTPUT_MODE] = text_field(output_mode_name(plan->mode)),
		[FIELD_SOURCE_TABLES] = given(table_array(sources)),
		[FIELD_DISTRIBUTE_BY] = given(text_array(columns)),
		[FIELD_STATIC_TABLES] = given(table_array(static_tables)),
		[FIELD_NODE_QUERY] = text_field(stages.node_query),
		[FIELD_NODE_SOURCES] = text_field(sources_sql(distribution.sources, distribution.nsources)),
		[FIELD_NODE_OUTPUT_MODE] = text_field(output_mode_name(node->mode)),
		[FIELD_NODE_OPTIONS] = given(node_options(options, &stages)),
		[FIELD_NODE_RETRACTS] = given(BoolGetDatum(node->retracts)),
		[FIELD_PART_COLUMNS] = text_field(column_definitions_sql(node->sink.columns)),
		[FIELD_PART_KEY] = part_key(&node->sink),
		[FIELD_PART_DISTRIBUTE_BY] = text_field(stages.output_key),
		[FIELD_MERGE_QUERY] = text_field(stages.merge_query),
		[FIELD_MERGE_SOURCES] = text_field(stages.merge_sources),
		[FIELD_MERGE_OPTIONS] = given(merge_options(options, &stages)),
		[FIELD_SETTINGS] = given(current_settings())};

	check_static_tables(plan, sources, static_tables);
	PG_RETURN_DATUM(split_row(fcinfo, fields));
}
