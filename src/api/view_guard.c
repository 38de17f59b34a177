/*
 * An event trigger that keeps a query's owner from replacing the query's views.
 *
 * A source's view tells writers which columns to capture, for all the table's
 * queries, so a changed one would reach other roles.  A superuser may replace
 * them: a restore does that to break a cycle of dependencies.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_rewrite.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/definition.h"
#include "catalog/source.h"
#include "runtime/compat.h"

SQL_FUNCTION(streaming_guard_views);

static Oid
relation_of_rule(Oid rule)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(rules, Anum_pg_rewrite_oid, rule);

	table_close(rules, AccessShareLock);
	return tuple != NULL ? ((Form_pg_rewrite) GETSTRUCT(tuple))->ev_class : InvalidOid;
}

static bool
is_view_of(const Definition *definition, Oid relid)
{
	ListCell *cell;

	foreach(cell, source_entries_of_query(definition->query))
	{
		if (((SourceEntry *) lfirst(cell))->view == relid)
			return true;
	}
	return relid == definition->view || relid == definition->sink_view;
}

static void
refuse_if_ours(Oid relid)
{
	ListCell *cell;

	foreach(cell, definition_list())
	{
		const Definition *definition = lfirst(cell);

		if (is_view_of(definition, relid))
			ereport(ERROR,
					errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("cannot change view \"%s\"", get_rel_name(relid)),
					errdetail("It is part of streaming query \"%s\".", definition->name),
					errhint("Replace a view that the query reads, or drop the query and create it again."));
	}
}

/* By now the statement's names could mean other objects, so this asks which ones it changed. */
Datum
streaming_guard_views(PG_FUNCTION_ARGS)
{
	const char *sql = "SELECT classid, objid FROM pg_catalog.pg_event_trigger_ddl_commands()";

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("streaming.guard_views() must be fired as an event trigger"));

	Node *statement = ((EventTriggerData *) fcinfo->context)->parsetree;

	if (superuser() || (IsA(statement, ViewStmt) && !((ViewStmt *) statement)->replace))
		PG_RETURN_VOID();

	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(sql, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", sql);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;
		Oid class = DatumGetObjectId(SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull));
		Oid object = DatumGetObjectId(SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 2, &isnull));

		refuse_if_ours(class == RewriteRelationId ? relation_of_rule(object) : object);
	}
	SPI_finish();
	PG_RETURN_VOID();
}
