/*
 * Finding the views of queries by their names.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/own_views.h"
#include "catalog/table.h"
#include "catalog/view.h"

#define SOURCE_PREFIX "source_"

static const char *const prefixes[] = {"query_", SOURCE_PREFIX};

static bool
starts_with(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) == 0;
}

int32
own_view_name_query(const char *name)
{
	for (size_t i = 0; i < lengthof(prefixes); i++)
	{
		if (starts_with(name, prefixes[i]))
			return (int32) strtol(name + strlen(prefixes[i]), NULL, 10);
	}
	return 0;
}

int32
own_view_query(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_VIEW || get_rel_namespace(relid) != catalog_schema())
		return 0;
	return own_view_name_query(get_rel_name(relid));
}

static List *
views_starting_with(const char *prefix)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	List *views = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_class_relname, BTGreaterEqualStrategyNumber, F_NAMEGE, CStringGetDatum(prefix));
	scan = systable_beginscan(classes, ClassNameNspIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		if (starts_with(NameStr(class->relname), prefix))
		{
			if (own_view_query(class->oid) != 0)
				views = lappend_oid(views, class->oid);
		}
		else if (!IgnoreSystemIndexes)
			break;
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return views;
}

List *
own_views(void)
{
	List *views = NIL;

	for (size_t i = 0; i < lengthof(prefixes); i++)
		views = list_concat(views, views_starting_with(prefixes[i]));
	return views;
}

Oid
own_view_source_table(Oid view)
{
	Query *query;
	Node *from;

	if (own_view_query(view) == 0 || !starts_with(get_rel_name(view), SOURCE_PREFIX))
		return InvalidOid;
	query = view_read(view);
	from = query->jointree->fromlist != NIL ? linitial(query->jointree->fromlist) : NULL;
	return from != NULL && IsA(from, RangeTblRef) ? rt_fetch(((RangeTblRef *) from)->rtindex, query->rtable)->relid : InvalidOid;
}
