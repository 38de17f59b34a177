/*
 * The table of option "rejects", as queries are created, altered and dropped.
 *
 * A view selects its columns in the order of RejectsColumn, with a NULL for each
 * that it lacks.  That gives the query its dependency, and follows renames.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "api/create.h"
#include "api/rejects.h"
#include "catalog/view.h"
#include "reject/table.h"
#include "runtime/compat.h"
#include "sink/empty.h"
#include "sink/statement.h"
#include "source/table_source.h"
#include "worker/options.h"
#include "worker/rejects.h"

RangeVar *
rejects_table_name(const char *text)
{
	List *parts;

	if (text == NULL)
		return NULL;
	if (!SplitIdentifierString(pstrdup(text), '.', &parts) || parts == NIL || list_member(stringToQualifiedNameList(text, NULL), makeString("")))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid value for option \"rejects\": \"%s\"", text),
				errhint("Write a table's name as in SQL, with double quotes where needed, or null for none."));

	RangeVar *name = makeRangeVarFromNameList(stringToQualifiedNameList(text, NULL));
	Oid relid = RangeVarGetRelid(name, NoLock, true);
	Oid schema = OidIsValid(relid) ? get_rel_namespace(relid) : RangeVarGetCreationNamespace(name);

	if (isAnyTempNamespace(schema))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"rejects\" cannot name a temporary table"),
				errhint("Name a table in an ordinary schema."));
	name->schemaname = get_namespace_name(schema);
	return name;
}

static void
refuse_other_role(const Definition *definition, Oid relid)
{
	bool is_sink = tables_overlap(relid, definition->sink);
	bool is_source = false;
	ListCell *cell;

	foreach(cell, definition->sources)
		is_source |= tables_overlap(relid, lfirst_oid(cell));
	if (is_sink || is_source)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("table \"%s\" cannot both take the rejects of streaming query \"%s\" and be its %s",
					   get_rel_name(relid), definition->name, is_sink ? "sink" : "source"),
				errhint("Name another table in option \"rejects\"."));
}

static void
adopt_table(Oid relid)
{
	TupleDesc all = rejects_columns();
	int columns[REJECTS_COLUMNS];
	int count = 0;

	for (int i = 0; i < REJECTS_COLUMNS; i++)
	{
		const char *name = NameStr(TupleDescAttr(all, i)->attname);

		if (get_attnum(relid, name) != InvalidAttrNumber)
			columns[count++] = i;
		else if (i < REJECTS_REQUIRED)
			ereport(ERROR,
					errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("table \"%s\" of option \"rejects\" has no column \"%s\"", get_rel_name(relid), name),
					errhint("It needs batch_id bigint, reason text, error_message text and data jsonb. Or name a table that does not exist yet."));
	}
	sink_table_adopt(relid, &(SinkSpec){.method = SINK_APPEND, .takes_rejects = true, .columns = rejects_some_columns(columns, count)});
}

static Oid
create_view(const Definition *definition)
{
	TupleDesc all = rejects_columns();
	StringInfoData select;

	initStringInfo(&select);
	for (int i = 0; i < REJECTS_COLUMNS; i++)
	{
		const char *name = NameStr(TupleDescAttr(all, i)->attname);

		appendStringInfo(&select, "%s %s%s", i == 0 ? "SELECT" : ",",
						 get_attnum(definition->rejects, name) != InvalidAttrNumber ? "" : "NULL AS ", quote_identifier(name));
	}
	appendStringInfo(&select, " FROM %s", relation_qualified_name(definition->rejects));
	return view_create(psprintf("query_%d_rejects", definition->query), select_parse(select.data));
}

static void
name_option(void *argument)
{
	errcontext("preparing the table of option \"rejects\"");
}

static Oid
find_or_create_table(const Definition *definition, RangeVar *name)
{
	ErrorContextCallback context = {error_context_stack, name_option, NULL};
	Oid relid = RangeVarGetRelid(name, RowExclusiveLock, true);

	refuse_other_role(definition, relid);
	error_context_stack = &context;
	if (!OidIsValid(relid))
		relid = sink_table_create(name, &(SinkSpec){.method = SINK_APPEND, .takes_rejects = true, .columns = rejects_columns()});
	else if (relid != definition->rejects)
		adopt_table(relid);
	error_context_stack = context.previous;
	return relid;
}

void
rejects_table_set(Definition *definition, RangeVar *name)
{
	Oid relid = name != NULL ? find_or_create_table(definition, name) : InvalidOid;

	if (relid == definition->rejects)
		return;
	if (OidIsValid(definition->rejects_view))
		relation_drop_if_exists(definition->rejects_view);
	definition->rejects = relid;
	definition->rejects_view = OidIsValid(relid) ? create_view(definition) : InvalidOid;
}

static void
refuse_complete_sink(const Definition *keeper, const Definition *writer)
{
	if (tables_overlap(keeper->rejects, writer->sink) && query_owns_sink(writer))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("table \"%s\" cannot both take the rejects of streaming query \"%s\" and be the sink of \"%s\"",
					   get_rel_name(keeper->rejects), keeper->name, writer->name),
				errdetail("A query in complete mode, or with a retract source, would delete the other's rows."),
				errhint("Choose another table."));
}

void
rejects_table_check_links(const Definition *definition, List *others)
{
	ListCell *cell;

	refuse_other_role(definition, definition->rejects);
	foreach(cell, others)
	{
		if (((Definition *) lfirst(cell))->query == definition->query)
			continue;
		refuse_complete_sink(definition, lfirst(cell));
		refuse_complete_sink(lfirst(cell), definition);
	}
}

static bool
has_other_writer(const Definition *definition)
{
	ListCell *cell;

	foreach(cell, definition_list())
	{
		const Definition *other = lfirst(cell);

		if (other->query != definition->query && (tables_overlap(definition->rejects, other->rejects) || tables_overlap(definition->rejects, other->sink)))
			return true;
	}
	return false;
}

bool
rejects_table_goes_with_query(const Definition *definition)
{
	return relation_ownercheck(definition->rejects, GetUserId()) && !has_other_writer(definition) && table_source_queries(definition->rejects) == NIL;
}

void
rejects_table_empty(const Definition *definition)
{
	if (!OidIsValid(definition->rejects) || sink_table_is_empty(definition->rejects))
		return;

	AttrNumber name_column = definition_rejects_attnums(definition)[REJECTS_QUERY_NAME];

	if (name_column != InvalidAttrNumber)
		sink_run_command(psprintf("DELETE FROM %s WHERE %s::pg_catalog.text OPERATOR(pg_catalog.=) %s", relation_qualified_name(definition->rejects),
								  quote_identifier(get_attname(definition->rejects, name_column, false)), quote_literal_cstr(definition->name)));
	else if (!has_other_writer(definition))
		sink_table_empty(definition->rejects, "rejects table");
	else
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot reset streaming query \"%s\", which shares table \"%s\" with another", definition->name, get_rel_name(definition->rejects)),
				errdetail("The table has no column query_name to tell their rows apart."),
				errhint("Empty the table first."));
}
