/*
 * What a SELECT must not depend on if other servers are to run it.
 *
 * Clocks and chance may differ between nodes as they do between batches.
 * Sequences, settings, catalogs and the contents of tables may not.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/table.h"
#include "plan/custom_node.h"
#include "scale/portable.h"

#define VALUE_HINT "Write its value into the query, or store it in a column."

static bool
starts_with_any(const char *name, const char *const *prefixes)
{
	for (; *prefixes != NULL; prefixes++)
	{
		if (strncmp(name, *prefixes, strlen(*prefixes)) == 0)
			return true;
	}
	return false;
}

static bool
builtin_depends_on_server(Form_pg_proc function)
{
	static const char *const harmless[] = {"random", "gen_random_uuid", "uuidv", "array_sample", "array_shuffle", "clock_timestamp",
										   "timeofday", "pg_typeof", "pg_column_size", "pg_input_", "pg_sleep", NULL};
	static const char *const of_server[] = {"pg_", "current_", "session_user", "system_user", "getpgusername", "has_", "inet_server",
											"inet_client", "txid_", "version", "to_reg", "regclass", "table_to_", "schema_to_", "database_to_", NULL};
	const char *name = NameStr(function->proname);

	return !starts_with_any(name, harmless) && (function->provolatile == PROVOLATILE_VOLATILE || starts_with_any(name, of_server));
}

/* An extension's functions in C, such as those that make a UUID, are taken to read no table. */
static bool
note_unportable(Oid oid, void *context)
{
	Unportable *found = context;
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(oid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", oid);

	Form_pg_proc function = (Form_pg_proc) GETSTRUCT(tuple);
	bool may_vary = function->provolatile != PROVOLATILE_IMMUTABLE && function->prolang != ClanguageId;

	if (may_vary && oid >= FirstNormalObjectId && function->pronamespace != catalog_schema())
		*found = (Unportable){psprintf("It calls %s, which is not immutable, and on a node would see only that node's tables.", format_procedure(oid)),
							  "If it reads a table, write that as a join.  If it reads none, mark it IMMUTABLE."};
	else if (may_vary && oid < FirstNormalObjectId && builtin_depends_on_server(function))
		*found = (Unportable){psprintf("It calls %s, whose result depends on the server that runs it.", format_procedure(oid)), VALUE_HINT};
	ReleaseSysCache(tuple);
	return found->reason != NULL;
}

/* The function that keeps custom state is given all that it needs, and cannot be immutable. */
static bool
keeps_state(const Node *node)
{
	ListCell *cell;

	foreach(cell, IsA(node, FuncExpr) ? ((const FuncExpr *) node)->args : NIL)
	{
		if (takes_new_rows(lfirst(cell)))
			return true;
	}
	return false;
}

static bool
walk(Node *node, void *context)
{
	Unportable *found = context;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, walk, context, 0);
	if (IsA(node, SQLValueFunction) && ((SQLValueFunction *) node)->type == NAMEOID)
		*found = (Unportable){psprintf("It uses %s, which depends on the server that runs it.", expr_text(node, NIL)), VALUE_HINT};
	else if (IsA(node, Var) && ((Var *) node)->varattno < 0)
		*found = (Unportable){"It reads a system column, which depends on the server that runs it.", "Select only the tables' own columns."};
	else if (!keeps_state(node))
		(void) check_functions_in_node(node, note_unportable, context);
	return found->reason != NULL || expression_tree_walker(node, walk, context);
}

Unportable
find_unportable(Query *node)
{
	Unportable found = {0};

	(void) walk((Node *) node, &found);
	return found;
}
