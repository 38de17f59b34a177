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
	List *references;
	int entries; /* in all copies so far */
} Inliner;

typedef struct Reference
{
	RangeTblEntry *rte;
	int depth;
} Reference;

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
select_from_recursive(CommonTableExpr *cte, const Reference *reference)
{
	RangeTblEntry *rte = copyObject(reference->rte);
	Query *select = makeNode(Query);

	/* The body's references to itself reach one level up, and move with it. */
	IncrementVarSublevelsUp(cte->ctequery, reference->depth + 1, 2);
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

/* Uses up "cte". */
static void
inline_reference(CommonTableExpr *cte, const Reference *reference)
{
	RangeTblEntry *rte = reference->rte;

	/* Where PostgreSQL would compute it apart, its filters protect the conditions outside. */
	rte->security_barrier = cte->ctematerialized == CTEMaterializeAlways ||
							(cte->ctematerialized == CTEMaterializeDefault && cte->cterefcount > 1);
	if (cte->cterecursive)
		rte->subquery = select_from_recursive(cte, reference);
	else
	{
		rte->subquery = (Query *) cte->ctequery;
		IncrementVarSublevelsUp((Node *) rte->subquery, reference->depth, 1);
	}
	rte->rtekind = RTE_SUBQUERY;
	rte->ctename = NULL;
	rte->ctelevelsup = 0;
	rte->coltypes = NIL;
	rte->coltypmods = NIL;
	rte->colcollations = NIL;
}

static CommonTableExpr *
copy_cte(Inliner *inliner)
{
	if (contain_volatile_functions(inliner->cte->ctequery))
		plan_refuse(inliner->planner, psprintf("WITH query \"%s\" calls a volatile function and is used more than once.", inliner->cte->ctename),
					"Make it a streaming query of its own, and read its sink.");
	inliner->entries += 1 + list_length(all_range_entries(inliner->cte->ctequery));
	if (inliner->entries > MAX_INLINED_ENTRIES)
		ereport(ERROR,
				(errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				 errmsg("the WITH queries of streaming query \"%s\" expand by more than %d FROM items",
						inliner->planner->request->name, MAX_INLINED_ENTRIES),
				 errhint("Split it into several queries, each reading the sink of the last.")));
	return copyObject(inliner->cte);
}

static bool
find_references(Node *node, void *context)
{
	Inliner *inliner = context;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup == inliner->depth && strcmp(rte->ctename, inliner->cte->ctename) == 0)
		{
			Reference *reference = palloc(sizeof(Reference));

			*reference = (Reference){rte, inliner->depth};
			inliner->references = lappend(inliner->references, reference);
		}
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_references, context);
	inliner->depth++;
	query_tree_walker((Query *) node, find_references, context, QTW_EXAMINE_RTES_AFTER);
	inliner->depth--;
	return false;
}

static void
inline_level(Inliner *inliner, Query *query)
{
	ListCell *cell;

	/* The parser has sorted them so that each refers only to earlier ones. */
	while (query->cteList != NIL)
	{
		CHECK_FOR_INTERRUPTS();
		inliner->cte = linitial(query->cteList);
		inliner->depth = -1;
		inliner->references = NIL;
		query->cteList = list_delete_first(query->cteList);
		find_references((Node *) query, inliner);
		foreach(cell, inliner->references)
			inline_reference(lnext(inliner->references, cell) != NULL ? copy_cte(inliner) : inliner->cte, lfirst(cell));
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

/* Only now does a recursive query hold the WITH queries of the levels around it. */
static void
check_recursive(const Planner *planner, Query *query)
{
	ListCell *cell;

	foreach(cell, all_queries(query))
	{
		const Query *level = lfirst(cell);
		const CommonTableExpr *cte = level->cteList != NIL ? linitial(level->cteList) : NULL;

		if (cte != NULL && reads_source(planner, cte->ctequery))
			plan_refuse(planner, psprintf("Recursive WITH query \"%s\" reads a source.", cte->ctename),
						"Recurse over static tables only, and join the result to the source.");
	}
}

void
inline_ctes(const Planner *planner, Query *query)
{
	Inliner inliner = {.planner = planner};

	inline_bottom_up((Node *) query, &inliner);
	check_recursive(planner, query);
}
