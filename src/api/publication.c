/*
 * A subscription stops at the first change of a published table that it lacks.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_publication.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "api/publication.h"
#include "catalog/capture.h"
#include "catalog/source.h"
#include "catalog/table.h"
#include "catalog/view.h"

/* The publications that hold a table of this transaction without having been asked to. */
static List *
publications_of_new_table(Oid relid)
{
	Relation relation = relation_open(relid, AccessShareLock);
	List *publications = NIL;

	if (relation->rd_createSubid != InvalidSubTransactionId && is_publishable_relation(relation))
		publications = list_concat(GetAllTablesPublications(), GetSchemaPublications(RelationGetNamespace(relation)));
	relation_close(relation, NoLock);
	return publications;
}

void
publication_warn_of_new_tables(const Definition *definition)
{
	char *schema = get_namespace_name(catalog_schema());
	List *tables = OidIsValid(definition->sink) ? list_make1_oid(definition->sink) : NIL;
	StringInfoData names;
	StringInfoData commands;
	Oid publication = InvalidOid;
	ListCell *cell;

	if (OidIsValid(definition->rejects))
		tables = lappend_oid(tables, definition->rejects);
	foreach(cell, source_entries_of_query(definition->query))
		tables = list_append_unique_oid(tables, captured_table_by_number(((SourceEntry *) lfirst(cell))->capture)->change_log);

	initStringInfo(&names);
	initStringInfo(&commands);
	foreach(cell, tables)
	{
		Oid relid = lfirst_oid(cell);
		List *publications = publications_of_new_table(relid);
		char *name = relation_qualified_name(relid);

		if (publications == NIL)
			continue;
		publication = linitial_oid(publications);
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", name);
		if (relid != definition->sink && relid != definition->rejects)
			appendStringInfo(&commands, "CREATE TABLE IF NOT EXISTS %s OF %s (PRIMARY KEY (id)); ", name,
							 quote_qualified_identifier(schema, "change_chunk"));
	}

	if (OidIsValid(publication))
		ereport(WARNING,
				errmsg("subscribers of publication \"%s\" will need new tables: %s", get_publication_name(publication, false), names.data),
				errdetail("Streaming query \"%s\" writes them, and a subscription stops at a table that it lacks.", definition->name),
				errhint("Create them on each subscriber, and refresh its subscription%s%s", commands.len > 0 ? ". For the logs, with extension \"streaming\" there: " : ".",
						pnstrdup(commands.data, Max(commands.len - 1, 0))));
}
