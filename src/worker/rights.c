/*
 * The rights that a query's owner must have and keep.
 *
 * A stored view outlives its owner's right to name what it reads.  A query does
 * not: its owner must still be able to write the SELECT.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "catalog/table.h"
#include "catalog/view.h"
#include "operator/query_tree.h"
#include "runtime/compat.h"
#include "worker/rights.h"

/* A table that a role cannot read, and the view that joins it to a stream. */
typedef struct Hiding
{
	Oid table;
	Oid view;
} Hiding;

/* USAGE on our own schema is the right to create and manage queries. */
static void
check_schema(Oid schema)
{
	if (OidIsValid(schema) && schema != PG_CATALOG_NAMESPACE && schema != catalog_schema() &&
		schema_aclcheck(schema, GetUserId(), ACL_USAGE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SCHEMA, get_namespace_name(schema));
}

static void
check_function(Oid function, ObjectType kind)
{
	check_schema(get_func_namespace(function));
	if (function_aclcheck(function, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, kind, get_func_name(function));
}

/* Views are not expanded: what they name is their owners' affair. */
static bool
check_named_objects(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			check_schema(get_rel_namespace(((RangeTblEntry *) node)->relid));
		return false;
	}
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcformat == COERCE_EXPLICIT_CALL)
		check_function(((FuncExpr *) node)->funcid, OBJECT_FUNCTION);
	if (IsA(node, Aggref))
		check_function(((Aggref *) node)->aggfnoid, OBJECT_AGGREGATE);
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, check_named_objects, context, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, check_named_objects, context);
}

/* As CREATE VIEW does. */
static void
check_column_types(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *entry = lfirst(cell);
		Oid type = exprType((Node *) entry->expr);

		if (!entry->resjunk && type_aclcheck(type, GetUserId(), ACL_USAGE) != ACLCHECK_OK)
			aclcheck_error_type(ACLCHECK_NO_PRIV, type);
	}
}

List *
rights_row_secured_tables(const Definition *definition, const PlanRequest *request)
{
	Query *query = copyObject(request->query);
	List *tables = NIL;
	ListCell *cell;

	/* The rewriter knows as whom each view reads. */
	query->querySource = QSRC_ORIGINAL;
	query->canSetTag = true;
	AcquireRewriteLocks(query, true, false);
	foreach(cell, all_range_entries(linitial(QueryRewrite(query))))
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && entry->securityQuals != NIL)
			tables = list_append_unique_oid(tables, entry->relid);
	}
	if (OidIsValid(definition->sink) && check_enable_rls(definition->sink, InvalidOid, true) == RLS_ENABLED)
		tables = list_append_unique_oid(tables, definition->sink);
	return tables;
}

/* Policies hide rows in silence, and a batch that has joined to too few is not run again. */
static void
check_no_new_row_security(const Definition *definition, const PlanRequest *request)
{
	List *added = list_difference_oid(rights_row_secured_tables(definition, request), definition->row_secured);

	if (added != NIL)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row-level security of table \"%s\" now applies to streaming query \"%s\"",
					   get_rel_name(linitial_oid(added)), definition->name),
				errdetail("It did not when the query was created or last reset, and could hide rows that the query needs."),
				errhint("Let the query's owner bypass it and call streaming.start_query(). "
						"To start over under its policies, call streaming.alter_query() with reset => true."));
}

static bool
lends_rights(Oid view, Oid role)
{
	Relation relation = relation_open(view, AccessShareLock);
	bool lends = !RelationHasSecurityInvoker(relation) && !has_privs_of_role(role, relation->rd_rel->relowner);

	relation_close(relation, NoLock);
	return lends;
}

/* Returns whether the view reads a stream.  Of one that does not, state can hold only the output. */
static bool
search_view(const Definition *definition, Oid view, Oid role, Hiding *found)
{
	Oid hidden = InvalidOid;
	bool has_stream = false;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, all_range_entries((Node *) view_read(view)))
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind != RTE_RELATION || entry->relid == view)
			continue;
		if (list_member_oid(definition->sources, entry->relid) ||
			(entry->relkind == RELKIND_VIEW && search_view(definition, entry->relid, role, found)))
			has_stream = true;
		else if (pg_class_aclcheck(entry->relid, role, ACL_SELECT) != ACLCHECK_OK || check_enable_rls(entry->relid, role, true) == RLS_ENABLED)
			hidden = entry->relid;
	}
	if (!OidIsValid(found->table) && has_stream && OidIsValid(hidden) && lends_rights(view, role))
		*found = (Hiding){hidden, view};
	return has_stream;
}

static Hiding
find_hiding(const Definition *definition, Oid role)
{
	Hiding found = {InvalidOid, InvalidOid};

	(void) search_view(definition, definition->view, role, &found);
	return found;
}

bool
rights_hide_state(const Definition *definition)
{
	return OidIsValid(find_hiding(definition, GetUserId()).table);
}

void
rights_check_state(const Definition *definition, Oid role)
{
	Hiding hiding = find_hiding(definition, role);

	if (OidIsValid(hiding.table))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for the state of streaming query \"%s\"", definition->name),
				errdetail("It may hold values of \"%s\" that view \"%s\" does not show.", get_rel_name(hiding.table), get_rel_name(hiding.view)),
				errhint("Reading it, or changing the query without a reset, needs SELECT on all columns and rows of \"%s\".", get_rel_name(hiding.table)));
}

/* A row that has passed an operator is kept as it is within the views. */
static void
check_rejects_reveal_nothing(const Definition *definition)
{
	Hiding hiding = find_hiding(definition, GetUserId());

	if (OidIsValid(hiding.table))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for option \"rejects\" of streaming query \"%s\"", definition->name),
				errdetail("Its rows may hold values of \"%s\" that view \"%s\" does not show.", get_rel_name(hiding.table), get_rel_name(hiding.view)),
				errhint("The option needs SELECT on all columns and rows of \"%s\".", get_rel_name(hiding.table)));
}

void
rights_check(const Definition *definition, const PlanRequest *request)
{
	check_named_objects((Node *) request->query, NULL);
	for (int i = 0; i < request->nsources; i++)
		check_named_objects((Node *) request->sources[i].event_time, NULL);
	check_column_types(request->query);
	check_schema(get_rel_namespace(definition->sink));
	check_schema(get_rel_namespace(definition->rejects));
	check_no_new_row_security(definition, request);
	if (OidIsValid(definition->rejects))
		check_rejects_reveal_nothing(definition);
}
