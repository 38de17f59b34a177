/*
 * Which queries an object belongs to, and how messages name them.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "catalog/dependents.h"
#include "catalog/source.h"

/* A message only counts the rest. */
#define MAX_NAMED 10

List *
query_views(const Definition *definition)
{
	List *views = list_make2_oid(definition->view, definition->sink_view);
	ListCell *cell;

	foreach(cell, source_entries_of_query(definition->query))
		views = lappend_oid(views, ((SourceEntry *) lfirst(cell))->view);
	return views;
}

Definition *
query_of_view(Oid view)
{
	ListCell *cell;

	foreach(cell, source_entries())
	{
		SourceEntry *entry = lfirst(cell);

		if (entry->view == view)
			return definition_read(entry->query);
	}
	foreach(cell, definition_list())
	{
		Definition *definition = lfirst(cell);

		if (definition->view == view || definition->sink_view == view)
			return definition;
	}
	return NULL;
}

List *
queries_of_capture(int32 capture)
{
	List *queries = NIL;
	ListCell *cell;

	foreach(cell, source_entries_of_capture(capture))
	{
		Definition *definition = definition_read(((SourceEntry *) lfirst(cell))->query);

		if (definition != NULL)
			queries = lappend(queries, definition);
	}
	return queries;
}

char *
queries_named(List *queries)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, list_length(queries) == 1 ? "streaming query" : "streaming queries");
	for (int i = 0; i < Min(list_length(queries), MAX_NAMED); i++)
		appendStringInfo(&text, "%s \"%s\"", i > 0 ? "," : "", ((Definition *) list_nth(queries, i))->name);
	if (list_length(queries) > MAX_NAMED)
		appendStringInfo(&text, " and %d more", list_length(queries) - MAX_NAMED);
	return text.data;
}

char *
queries_drop_calls(List *queries)
{
	if (list_length(queries) != 1)
		return pstrdup("streaming.drop_query()");
	return psprintf("streaming.drop_query(%s)", quote_literal_cstr(((Definition *) linitial(queries))->name));
}
