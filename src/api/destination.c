/*
 * Choosing a new query's sink, and checking how it links the query to others.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "api/create.h"
#include "api/rejects.h"
#include "catalog/citus.h"
#include "catalog/source.h"
#include "catalog/table.h"
#include "catalog/view.h"
#include "runtime/compat.h"
#include "runtime/owner.h"
#include "sink/empty.h"
#include "worker/definition_plan.h"
#include "worker/options.h"
#include "worker/output_mode.h"

static RangeVar *
default_sink_name(const char *query_name)
{
	RangeVar *name = makeRangeVar(NULL, pstrdup(query_name), -1);
	Oid schema;

	if (strlen(query_name) >= NAMEDATALEN)
		ereport(ERROR,
				errcode(ERRCODE_NAME_TOO_LONG),
				errmsg("query name \"%s\" is too long for its sink table", query_name),
				errhint("Use a name of at most %d bytes, or name the table with \"sink\".", NAMEDATALEN - 1));
	schema = RangeVarGetCreationNamespace(name);
	if (OidIsValid(get_relname_relid(query_name, schema)))
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists", query_name),
				errdetail("By default the sink is a new table named like the query."),
				errhint("Choose another name, drop the table if an earlier query left it, or pass sink => %s to write to it.",
						quote_literal_cstr(quote_identifier(query_name))));
	return name;
}

static RangeVar *
given_sink_name(const char *sink)
{
	List *parts;

	if (!SplitIdentifierString(pstrdup(sink), '.', &parts) || parts == NIL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid sink name \"%s\"", sink),
				errhint("Write it as in SQL, with double quotes where needed: sink => 'reports.\"Daily sales\"'."));
	return makeRangeVarFromNameList(stringToQualifiedNameList(sink, NULL));
}

static void
check_sink_schema(Oid schema)
{
	if (isAnyTempNamespace(schema))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a sink cannot be a temporary table"),
				errhint("Name a table in an ordinary schema."));
}

static Oid
find_or_create_sink(Definition *definition, const char *sink, const SinkSpec *spec)
{
	RangeVar *name = sink != NULL ? given_sink_name(sink) : default_sink_name(definition->name);
	Oid relid = sink != NULL ? RangeVarGetRelid(name, RowExclusiveLock, true) : InvalidOid;

	if (!OidIsValid(relid))
	{
		check_sink_schema(RangeVarGetCreationNamespace(name));
		definition->made_sink = true;
		return sink_table_create(name, spec);
	}
	check_sink_schema(get_rel_namespace(relid));
	sink_table_adopt(relid, spec);
	return relid;
}

static char *
select_of_sink(Oid sink, const SinkSpec *spec)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, "SELECT");
	for (int i = 0; i < spec->columns->natts; i++)
		appendStringInfo(&text, "%s %s", i > 0 ? "," : "", quote_identifier(NameStr(TupleDescAttr(spec->columns, i)->attname)));
	appendStringInfo(&text, " FROM %s", relation_qualified_name(sink));
	return text.data;
}

void
destination_create(Definition *definition, const char *sink, const SinkSpec *spec)
{
	QueryOptions options = options_parse(definition->options);
	const char *select = "SELECT";

	if (options.foreach_batch == NULL)
	{
		SinkSpec placed = *spec;

		placed.per_node = options.shards != SHARDS_ALL;
		definition->sink = find_or_create_sink(definition, sink, &placed);
		CommandCounterIncrement();
		select = select_of_sink(definition->sink, spec);
	}
	else if (sink != NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a streaming query cannot have both a sink and option \"foreach_batch\""),
				errhint("Leave out the sink and let the command write the table, or put a trigger on the sink."));
	definition->sink_view = view_create(psprintf("query_%d_sink", definition->query), select_parse(select));
}

void
destination_warn_of_repeats(const Definition *definition, const PlanRequest *request)
{
	bool reads_history = false;

	/* The coordinator looks, for all. */
	if (options_in_cluster(definition->options) && citus_this_node() != 0)
		return;
	for (int i = 0; i < request->nsources; i++)
		reads_history |= request->sources[i].with_history;
	if (!reads_history || !OidIsValid(definition->sink) || output_mode_parse(definition->output_mode) != OUTPUT_APPEND || sink_table_is_empty(definition->sink))
		return;
	ereport(WARNING,
			errmsg("sink \"%s\" already has rows", get_rel_name(definition->sink)),
			errdetail("The query adds its results for the rows that its sources hold now, even if an earlier query wrote them."),
			errhint("To avoid repeats, empty the sink first, or give the sources start_from => 'latest'."));
}

static bool
is_partition_of(Oid relid, Oid ancestor)
{
	return get_rel_relispartition(relid) && list_member_oid(get_partition_ancestors(relid), ancestor);
}

bool
tables_overlap(Oid a, Oid b)
{
	return OidIsValid(a) && OidIsValid(b) && (a == b || is_partition_of(a, b) || is_partition_of(b, a));
}

static bool
table_feeds(Oid relid, const Definition *reader)
{
	ListCell *cell;

	foreach(cell, reader->sources)
	{
		if (tables_overlap(relid, lfirst_oid(cell)))
			return true;
	}
	return false;
}

bool
query_feeds_inserts(const Definition *writer, const Definition *reader)
{
	ListCell *cell;

	foreach(cell, table_feeds(writer->sink, reader) ? source_entries_of_query(reader->query) : NIL)
	{
		const SourceEntry *entry = lfirst(cell);

		if (!entry->retracts && tables_overlap(writer->sink, list_nth_oid(reader->sources, entry->source)))
			return true;
	}
	return false;
}

bool
query_owns_sink(const Definition *definition)
{
	ListCell *cell;

	foreach(cell, source_entries_of_query(definition->query))
	{
		if (((SourceEntry *) lfirst(cell))->retracts)
			return true;
	}
	return output_mode_parse(definition->output_mode) == OUTPUT_COMPLETE;
}

static List *
written_tables(const Definition *writer)
{
	Oid owner = definition_owner(writer);
	const char *command = OidIsValid(writer->sink) ? NULL : options_parse(writer->options).foreach_batch;
	OwnerScope scope;
	List *relids;

	if (command == NULL || !OidIsValid(owner))
		return list_make1_oid(writer->sink);
	scope = owner_enter(owner, writer->settings);
	relids = sink_command_targets(command);
	owner_leave(&scope);
	return relids;
}

/* Adds the queries that read a table which the new query's results reach. */
static List *
follow_table(const Definition *definition, Oid relid, List *others, List *downstream)
{
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	if (table_feeds(relid, definition))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("streaming query \"%s\" would read its own output", definition->name),
				errdetail("Its results would come back to it through table \"%s\".", get_rel_name(relid)),
				errhint("Choose another sink."));
	foreach(cell, others)
	{
		if (table_feeds(relid, lfirst(cell)))
			downstream = list_append_unique_ptr(downstream, lfirst(cell));
	}
	return downstream;
}

static void
check_no_cycle(const Definition *definition, List *others)
{
	List *downstream = list_make1(unconstify(Definition *, definition));

	for (int i = 0; i < list_length(downstream); i++)
	{
		const Definition *writer = list_nth(downstream, i);
		List *tables = lappend_oid(written_tables(writer), writer->rejects);
		ListCell *cell;

		foreach(cell, tables)
			downstream = follow_table(definition, lfirst_oid(cell), others, downstream);
	}
}

void
destination_check_command(const Definition *definition, const QueryPlan *plan)
{
	SinkCommand command = definition_command(definition, plan);
	OwnerScope scope;

	if (OidIsValid(definition->sink) == (command.text != NULL))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot add or remove option \"foreach_batch\" of streaming query \"%s\"", definition->name),
				errdetail("Whether a query has a sink table is decided when it is created."),
				errhint("%s", command.text != NULL ? "Put a trigger on the sink, or create another query." : "Give it another command, or create another query."));
	if (command.text == NULL)
		return;
	scope = owner_enter(definition_owner(definition), definition->settings);
	sink_command_check(&command);
	owner_leave(&scope);
	check_no_cycle(definition, definition_list());
}

static void
check_chain(const Definition *writer, const Definition *reader)
{
	if (query_feeds_inserts(writer, reader) && output_mode_parse(writer->output_mode) != OUTPUT_APPEND)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table \"%s\" cannot be both a source and a sink in %s mode", get_rel_name(writer->sink), writer->output_mode),
				errdetail("Query \"%s\" changes its rows, and query \"%s\" would see them only as first inserted.",
						  writer->name, reader->name),
				errhint("Give the source changes => 'retract', or write the table in append mode."));
}

static void
check_shared_sink(const Definition *definition, const Definition *other)
{
	if (tables_overlap(definition->sink, other->sink) && (query_owns_sink(definition) || query_owns_sink(other)))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("table \"%s\" is already the sink of streaming query \"%s\"", get_rel_name(other->sink), other->name),
				errdetail("A query in complete mode, or with a retract source, would delete the other's rows."),
				errhint("Choose another sink."));
}

void
destination_check_links(const Definition *definition)
{
	List *others = definition_list();
	ListCell *cell;

	rejects_table_check_links(definition, others);
	check_no_cycle(definition, others);
	foreach(cell, others)
	{
		if (((Definition *) lfirst(cell))->query == definition->query)
			continue;
		check_chain(lfirst(cell), definition);
		check_chain(definition, lfirst(cell));
		check_shared_sink(definition, lfirst(cell));
	}
}
