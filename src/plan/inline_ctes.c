/*
 * Replacing each reference to a WITH query by a subquery, so that any part of
 * the SELECT can be cut off and still stand by itself.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "plan/planner.h"

/* WITH queries that each use the last one twice would otherwise double without end. */
#define MAX_INLINED_ENTRIES 10000

typedef struct Inliner
{
	const Planner *planner;
	CommonTableExpr *cte;
	int depth; /* below the query that has the WITH clause */
	int entries;
} Inliner;

static bool
reads_source(const Planner *planner, Node *node)
{
	ListCell *cell;

	foreach(cell, all_range_entries(node))
	{
		for (int i = 0; i < planner->request->nsources; i++)
		{
			if (lfirst_node(RangeTblEntry, cell)->relid == planner->request->sources[i].relid)
				return true;
		}
	}
	return false;
}

/* "WITH RECURSIVE cte AS (...) SELECT * FROM cte", one level below the reference. */
static Query *
select_from_recursive(const Inliner *inliner, const RangeTblEntry *reference)
{
	CommonTableExpr *cte = copyObject(inliner->cte);
	RangeTblEntry *rte = copyObject((RangeTblEntry *) reference);
	Query *select = makeNode(Query);

	/* The body's references to itself reach one level up, and move with it. */
	IncrementVarSublevelsUp(cte->ctequery, inliner->depth + 1, 2);
	cte->cterefcount = 1;
	rte->ctelevelsup = 0;
	select->commandType = CMD_SELECT;
	select->hasRecursive = true;
	select->cteList = list_make1(cte);
	for (int i = 0; i < list_length(rte->coltypes); i++)
	{
		Var *var = makeVar(1, (AttrNumber) (i + 1), list_nth_oid(rte->coltypes, i), list_nth_int(rte->coltypmods, i),
						   list_nth_oid(rte->colcollations, i), 0);

		select->targetList = lappend(select->targetList,
									 makeTargetEntry((Expr *) var, var->varattno, strVal(list_nth(rte->eref->colnames, i)), false));
	}
	replace_from_clause(select, rte, NULL);
	return select;
}

static void
inline_reference(Inliner *inliner, RangeTblEntry *rte)
{
	if (inliner->cte->cterecursive)
		rte->subquery = select_from_recursive(inliner, rte);
	else
	{
		rte->subquery = copyObject((Query *) inliner->cte->ctequery);
		IncrementVarSublevelsUp((Node *) rte->subquery, inliner->depth, 1);
	}
	rte->rtekind = RTE_SUBQUERY;
	rte->security_barrier = inliner->cte->ctematerialized == CTEMaterializeAlways;
	rte->ctename = NULL;
	rte->ctelevelsup = 0;
	rte->coltypes = NIL;
	rte->coltypmods = NIL;
	rte->colcollations = NIL;

	inliner->entries += 1 + list_length(all_range_entries((Node *) rte->subquery));
	if (inliner->entries > MAX_INLINED_ENTRIES)
		ereport(ERROR,
				(errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				 errmsg("the WITH queries of streaming query \"%s\" expand to more than %d FROM items",
						inliner->planner->request->name, MAX_INLINED_ENTRIES),
				 errhint("Split it into several queries, each reading the sink of the last.")));
}

static bool
inline_references(Node *node, void *context)
{
	Inliner *inliner = context;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup == inliner->depth && strcmp(rte->ctename, inliner->cte->ctename) == 0)
			inline_reference(inliner, rte);
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, inline_references, context);
	inliner->depth++;
	query_tree_walker((Query *) node, inline_references, context, QTW_EXAMINE_RTES_AFTER);
	inliner->depth--;
	return false;
}

static void
inline_level(Inliner *inliner, Query *query)
{
	/* The parser has sorted them so that each refers only to earlier ones. */
	while (query->cteList != NIL)
	{
		CommonTableExpr *cte = linitial(query->cteList);

		if (cte->cterecursive && reads_source(inliner->planner, cte->ctequery))
			plan_refuse(inliner->planner, psprintf("Recursive WITH query \"%s\" reads a source.", cte->ctename),
						"Recurse over static tables only, and join the result to the source.");
		if (cte->cterefcount > 1 && contain_volatile_functions(cte->ctequery))
			plan_refuse(inliner->planner, psprintf("WITH query \"%s\" calls a volatile function and is used more than once.", cte->ctename),
						"Make it a streaming query of its own, and read its sink.");
		query->cteList = list_delete_first(query->cteList);
		inliner->cte = cte;
		inliner->depth = -1;
		inline_references((Node *) query, inliner);
	}
	query->hasRecursive = false;
}

/* Inner levels go first, so that the WITH clauses made for recursive queries are not met again. */
static bool
inline_bottom_up(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, inline_bottom_up, context);
	query_tree_walker((Query *) node, inline_bottom_up, context, 0);
	inline_level(context, (Query *) node);
	return false;
}

void
inline_ctes(const Planner *planner, Query *query)
{
	Inliner inliner = {.planner = planner};

	inline_bottom_up((Node *) query, &inliner);
}
