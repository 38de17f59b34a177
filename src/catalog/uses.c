/*
 * What a query's SELECT rests on.  A table counts only by the columns that are read.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/uses.h"
#include "runtime/compat.h"

typedef struct UseSearch
{
	QueryUses uses;
	List *tables;
	List *queries; /* around the node in hand, innermost first */
	bool may_read_any_row;
} UseSearch;

static void add_object(UseSearch *search, Oid class, Oid id, int32 column);

/* The server's functions that show names are stable, but for some JSON aggregates. */
static bool
may_read_names(Oid function, void *context)
{
	return function >= FirstNormalObjectId || func_volatile(function) != PROVOLATILE_IMMUTABLE ||
		   strncmp(get_func_name(function), "json", strlen("json")) == 0;
}

/* The server records no dependency on the type of a whole row. */
static void
add_whole_row(UseSearch *search, const Var *row)
{
	const Query *query = list_nth(search->queries, (int) row->varlevelsup);
	RTEKind kind = rt_fetch(row->varno, query->rtable)->rtekind;

	if (row->vartype != RECORDOID)
		add_object(search, TypeRelationId, row->vartype, 0);
	else if (kind != RTE_SUBQUERY && kind != RTE_CTE && kind != RTE_VALUES) /* These list their columns. */
		search->may_read_any_row = true;
}

static bool
inspect_expressions(Node *node, void *context)
{
	UseSearch *search = context;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		search->queries = lcons(node, search->queries);
		query_tree_walker((Query *) node, inspect_expressions, search, 0);
		search->queries = list_delete_first(search->queries);
		return false;
	}
	if (IsA(node, Var) && ((Var *) node)->varattno == InvalidAttrNumber)
		add_whole_row(search, (Var *) node);
	search->uses.may_read_names |= IsA(node, XmlExpr) || check_functions_in_node(node, may_read_names, NULL);
#if PG_VERSION_NUM >= 160000
	search->uses.may_read_names |= IsA(node, JsonConstructorExpr);
#endif
	return expression_tree_walker(node, inspect_expressions, search);
}

static void
add_dependencies(UseSearch *search, Oid class, Oid id)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(class));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(id));
	scan = systable_beginscan(catalog, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);

		add_object(search, dependency->refclassid, dependency->refobjid, dependency->refobjsubid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static void
add_view(UseSearch *search, Oid view)
{
	HeapTuple rule = SearchSysCache2(RULERELNAME, ObjectIdGetDatum(view), CStringGetDatum("_RETURN"));
	bool isnull;

	if (rule == NULL)
		return;
	inspect_expressions(stringToNode(TextDatumGetCString(SysCacheGetAttr(RULERELNAME, rule, Anum_pg_rewrite_ev_action, &isnull))), search);
	add_dependencies(search, RewriteRelationId, ((Form_pg_rewrite) GETSTRUCT(rule))->oid);
	ReleaseSysCache(rule);
}

static void
add_column(UseSearch *search, Oid relid, AttrNumber attnum)
{
	HeapTuple tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(attnum));
	Form_pg_attribute column;

	if (tuple == NULL)
		return;
	column = (Form_pg_attribute) GETSTRUCT(tuple);
	add_object(search, TypeRelationId, column->atttypid, 0);

	/* Such a column's expression is part of the query. */
	if (column->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
		add_dependencies(search, AttrDefaultRelationId, GetAttrDefaultOid(relid, attnum));
	ReleaseSysCache(tuple);
}

static void
add_type(UseSearch *search, Oid type)
{
	Oid relid = get_typ_typrelid(type);

	add_dependencies(search, TypeRelationId, type);

	/* A typed table is reshaped through its type. */
	if (OidIsValid(relid))
		add_dependencies(search, RelationRelationId, relid);
	for (AttrNumber attnum = 1; OidIsValid(relid) && SearchSysCacheExists2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(attnum)); attnum++)
		add_object(search, RelationRelationId, relid, attnum);
}

/* A column is kept apart from its table, which object_address_present() would take to include it. */
static void
add_object(UseSearch *search, Oid class, Oid id, int32 column)
{
	ObjectAddress object = {class, id, column};
	bool is_view = class == RelationRelationId && get_rel_relkind(id) == RELKIND_VIEW;

	check_stack_depth();
	if (class == RelationRelationId)
		search->tables = list_append_unique_oid(search->tables, id);
	if (is_view)
		object.objectSubId = 0;
	if (id < FirstNormalObjectId || (class == RelationRelationId && !is_view && column <= 0) ||
		object_address_present(&object, search->uses.objects))
		return;
	add_exact_object_address(&object, search->uses.objects);

	if (is_view)
		add_view(search, id);
	else if (class == RelationRelationId)
		add_column(search, id, (AttrNumber) column);
	else if (class == TypeRelationId)
		add_type(search, id);
	else if (class == ProcedureRelationId || class == OperatorRelationId)
		add_dependencies(search, class, id);
}

QueryUses
query_uses(const Definition *query)
{
	UseSearch search = {.uses.objects = new_object_addresses()};

	add_object(&search, RelationRelationId, query->view, 0);
	for (int i = 0; search.may_read_any_row && i < list_length(search.tables); i++)
		add_object(&search, TypeRelationId, get_rel_type_id(list_nth_oid(search.tables, i)), 0);
	return search.uses;
}
