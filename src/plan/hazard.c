/*
 * What keeps a part of a plan out of partition workers.
 *
 * The server's max_parallel_hazard() names no cause, and also refuses window
 * functions and sublinks, which only matter where a plan is cut in their middle.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/citus.h"
#include "plan/custom_node.h"
#include "plan/frames_node.h"
#include "plan/hazard.h"
#include "plan/join_node.h"
#include "plan/over_node.h"

static bool find_hazard(Node *node, void *hazard);

static bool
is_unsafe_function(Oid function, void *hazard)
{
	if (func_parallel(function) == PROPARALLEL_SAFE)
		return false;
	*(const char **) hazard = psprintf("function %s is not PARALLEL SAFE", quote_identifier(get_func_name(function)));
	return true;
}

static bool
has_unsafe_constraint(Oid domain, void *hazard)
{
	DomainConstraintRef *reference = palloc(sizeof(DomainConstraintRef));
	ListCell *cell;

	InitDomainConstraintRef(domain, reference, CurrentMemoryContext, false);
	foreach(cell, reference->constraints)
	{
		if (find_hazard((Node *) lfirst_node(DomainConstraintState, cell)->check_expr, hazard))
			return true;
	}
	return false;
}

static bool
has_foreign_table(const RangeTblEntry *rte, void *hazard)
{
	ListCell *cell;

	if (citus_manages(rte->relid) && !OidIsValid(citus_whole_table(rte->relid)))
	{
		*(const char **) hazard = psprintf("table %s is on other nodes", quote_identifier(get_rel_name(rte->relid)));
		return true;
	}
	foreach(cell, rte->inh ? find_all_inheritors(rte->relid, AccessShareLock, NULL) : list_make1_oid(rte->relid))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
		{
			*(const char **) hazard = psprintf("table %s is foreign", quote_identifier(get_rel_name(lfirst_oid(cell))));
			return true;
		}
	}
	return false;
}

static bool
find_hazard(Node *node, void *hazard)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_hazard, hazard, QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		const RangeTblEntry *rte = (const RangeTblEntry *) node;

		return rte->rtekind == RTE_RELATION && has_foreign_table(rte, hazard);
	}
	if (IsA(node, CoerceToDomain) && has_unsafe_constraint(((CoerceToDomain *) node)->resulttype, hazard))
		return true;

	/* These cannot be PARALLEL SAFE, since only the process that makes a call knows of it.  A partition worker makes its own. */
	if (!is_call_reader(node) && check_functions_in_node(node, is_unsafe_function, hazard))
		return true;
	return expression_tree_walker(node, find_hazard, hazard);
}

static void *
own_sql(const PlanNode *node, const Planner *planner)
{
	switch (node->kind)
	{
		case NODE_SOURCE:
			return planner->request->sources[((const SourceNode *) node)->index].event_time;
		case NODE_FRAGMENT:
			return ((const FragmentNode *) node)->query;
		case NODE_AGGREGATE:
			return ((const AggregateNode *) node)->aggrefs;
		case NODE_JOIN:
			return join_node_condition(node);
		case NODE_CUSTOM:
			return custom_node_spec(node)->call;
		case NODE_FRAMES:
			return ((const FramesNode *) node)->query;
		case NODE_OVER:
			return over_node_query(node);
		default:
			return NULL;
	}
}

const char *
node_hazard(const PlanNode *node, const Planner *planner)
{
	const char *hazard = NULL;

	(void) find_hazard(own_sql(node, planner), (void *) &hazard);
	return hazard;
}

/* An anonymous record names its type by a number that holds in one process. */
const char *
columns_hazard(TupleDesc columns, const Bitmapset *used)
{
	int column = -1;

	while ((column = bms_next_member(used, column)) >= 0)
	{
		Oid type = TupleDescAttr(columns, column)->atttypid;

		if (type == RECORDOID || type == RECORDARRAYOID)
			return "rows of type record cannot pass between processes";
	}
	return NULL;
}
