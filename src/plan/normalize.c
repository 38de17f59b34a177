/*
 * Preparing a SELECT for cutting: views and WITH queries become subqueries,
 * unread columns go, and sources become placeholders.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"

#include "plan/nulling.h"

static Query *
rewritten(Query *query)
{
	Query *copy = copyObject(query);

	copy->querySource = QSRC_ORIGINAL;
	copy->canSetTag = true;
	AcquireRewriteLocks(copy, true, false);
	return linitial_node(Query, QueryRewrite(copy));
}

static List *
relations_of(Query *query, bool with_views)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, all_range_entries((Node *) query))
	{
		RangeTblEntry *rte = lfirst(cell);

		/* The subquery that a view has become may still name it; from 16 on, nothing else does. */
		if (with_views ? OidIsValid(rte->relid) : rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW)
			relids = list_append_unique_oid(relids, rte->relid);
	}
	return relids;
}

List *
plan_list_tables(Query *query)
{
	return relations_of(rewritten(query), false);
}

/* Afterwards no Var refers to a join, only to the items that it joins. */
static void
resolve_join_aliases(Query *query)
{
	ListCell *cell;

	query->targetList = (List *) flatten_join_alias_vars(NULL, query, (Node *) query->targetList);
	query->jointree = (FromExpr *) flatten_join_alias_vars(NULL, query, (Node *) query->jointree);
	query->havingQual = flatten_join_alias_vars(NULL, query, query->havingQual);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		rte_set_group_exprs(rte, (List *) flatten_join_alias_vars(NULL, query, (Node *) rte_group_exprs(rte)));
		if (!rte->lateral)
			continue;
		rte->subquery = (Query *) flatten_join_alias_vars(NULL, query, (Node *) rte->subquery);
		rte->functions = (List *) flatten_join_alias_vars(NULL, query, (Node *) rte->functions);
		rte->tablefunc = (TableFunc *) flatten_join_alias_vars(NULL, query, (Node *) rte->tablefunc);
		rte->values_lists = (List *) flatten_join_alias_vars(NULL, query, (Node *) rte->values_lists);
		rte->tablesample = (TableSampleClause *) flatten_join_alias_vars(NULL, query, (Node *) rte->tablesample);
	}
}

static bool
resolve_all_join_aliases(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, resolve_all_join_aliases, context);
	resolve_join_aliases((Query *) node);
	return query_tree_walker((Query *) node, resolve_all_join_aliases, context, 0);
}

static void
check_source_reference(const Planner *planner, Query *query, int index, const RangeTblEntry *rte)
{
	const char *table = get_rel_name(rte->relid);
	ListCell *cell;

	if (rte->tablesample != NULL)
		plan_refuse(planner, psprintf("Source \"%s\" has a TABLESAMPLE clause.", table),
					"Filter with WHERE random() < fraction instead.");
	if (!rte->inh && rte->relkind == RELKIND_PARTITIONED_TABLE)
		plan_refuse(planner, psprintf("ONLY gives no rows of partitioned table \"%s\".", table), "Remove ONLY.");
	if (rte->securityQuals != NIL)
		plan_refuse(planner, psprintf("Row-level security applies to source \"%s\".", table),
					"Create the query as a role that row-level security does not apply to.");
	foreach(cell, own_vars((Node *) query))
	{
		Var *var = lfirst(cell);

		if (var->varno == index && var->varattno < 0)
			plan_refuse(planner,
						psprintf("System column \"%s\" of source \"%s\" is not part of its stream.",
								 get_attname(rte->relid, var->varattno, false), table),
						"Select only the table's own columns.");
	}
}

static bool
replace_source(Planner *planner, List *queries, int source)
{
	bool found = false;
	ListCell *query_cell;
	ListCell *cell;

	foreach(query_cell, queries)
	{
		Query *query = lfirst(query_cell);

		foreach(cell, query->rtable)
		{
			RangeTblEntry *rte = lfirst(cell);

			if (rte->rtekind != RTE_RELATION || rte->relid != planner->request->sources[source].relid)
				continue;
			check_source_reference(planner, query, foreach_current_index(cell) + 1, rte);

			RangeTblEntry *placeholder = node_placeholder(planner, source_node_create(planner, source));

			/* Keep the user's aliases, which name the fields of a whole row. */
			placeholder->eref->aliasname = rte->eref->aliasname;
			placeholder->eref->colnames = list_concat(list_copy(rte->eref->colnames),
													  list_copy_tail(placeholder->eref->colnames, list_length(rte->eref->colnames)));
			lfirst(cell) = with_virtual_columns(planner, rte->relid, placeholder, columns_read(query, foreach_current_index(cell) + 1));
			found = true;
		}
	}
	return found;
}

Query *
normalize_query(Planner *planner)
{
	const PlanRequest *request = planner->request;
	Query *query = rewritten(request->query);
	ListCell *cell;

	/* Vector steps never reach the executor's own check. */
	foreach(cell, all_queries(query))
	{
		Query *level = lfirst(cell);

		query_check_permissions(level);
		if (level->rowMarks != NIL)
			plan_refuse(planner, "It locks rows, with FOR UPDATE or FOR SHARE.", "Remove the locking clause.");
	}
	planner->plan->relations = relations_of(query, true);

	forget_nulling_joins(planner, query);
	inline_ctes(planner, query);
	resolve_all_join_aliases((Node *) query, NULL);
	prune_subqueries(planner, query);
	planner->over_tables = planner->maintains ? copyObject(query) : NULL;

	List *queries = all_queries(query);

	for (int i = 0; i < request->nsources; i++)
	{
		/* A maintained query must list a table that only a pruned column reads. */
		if (!replace_source(planner, queries, i) && !(planner->maintains && list_member_oid(planner->plan->relations, request->sources[i].relid)))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("streaming query \"%s\" does not read its source \"%s\"",
							request->name, get_rel_name(request->sources[i].relid)),
					 errhint("List in \"sources\" only tables that the SELECT reads.")));
	}
	planner->uncut = copyObject(query);
	return query;
}
