/*
 * Building new parts of Query trees.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/table.h"
#include "plan/describe.h"
#include "plan/query_build.h"

typedef struct Mapping
{
	NodeMap map;
	void *context;
	int depth;
} Mapping;

static Node *
apply_map(Node *node, void *context)
{
	Mapping *mapping = context;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		mapping->depth++;
		node = (Node *) query_tree_mutator((Query *) node, apply_map, context, QTW_IGNORE_JOINALIASES);
		mapping->depth--;
		return node;
	}

	Node *replacement = mapping->map(node, mapping->depth, mapping->context);

	return replacement != NULL ? replacement : expression_tree_mutator(node, apply_map, context);
}

Node *
map_nodes(Node *node, NodeMap map, void *context)
{
	Mapping mapping = {map, context, 0};

	return query_or_expression_tree_mutator(node, apply_map, &mapping, QTW_IGNORE_JOINALIASES);
}

Node *
moved_inwards(Node *expr, int levels)
{
	expr = copyObject(expr);
	IncrementVarSublevelsUp(expr, levels, 0);
	return expr;
}

Query *
empty_select(void)
{
	Query *select = makeNode(Query);

	select->commandType = CMD_SELECT;
	select->canSetTag = true;
	select->jointree = makeFromExpr(NIL, NULL);
	return select;
}

Query *
select_around(Query *inner)
{
	Query *select = empty_select();

	IncrementVarSublevelsUp((Node *) inner, 1, 1);
	select->jointree->fromlist = list_make1(add_subquery(select, inner));
	return select;
}

TargetEntry *
add_column(Query *select, Node *expr)
{
	int position = count_nonjunk_tlist_entries(select->targetList);
	char *name = IsA(expr, Var) && ((Var *) expr)->varlevelsup == 0 ? expr_name(select, expr) : NULL;
	TargetEntry *column = makeTargetEntry((Expr *) copyObject(expr), 0, name != NULL ? name : psprintf("expr_%d", position + 1), false);
	ListCell *cell;

	select->targetList = list_insert_nth(select->targetList, position, column);
	foreach(cell, select->targetList)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
	return column;
}

TargetEntry *
column_for(Query *select, Node *expr)
{
	ListCell *cell;

	foreach(cell, select->targetList)
	{
		TargetEntry *column = lfirst(cell);

		if (!column->resjunk && equal(column->expr, expr))
			return column;
	}
	return add_column(select, expr);
}

List *
column_vars(Query *select, int index)
{
	List *vars = NIL;

	for (int i = 0; i < count_nonjunk_tlist_entries(select->targetList); i++)
		vars = lappend(vars, makeVarFromTargetEntry(index, list_nth(select->targetList, i)));
	return vars;
}

SortGroupClause *
key_clause(Query *select, TargetEntry *column)
{
	SortGroupClause *clause = makeNode(SortGroupClause);
	const TypeCacheEntry *type = lookup_type_cache(exprType((Node *) column->expr), TYPECACHE_LT_OPR | TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC);

	clause->tleSortGroupRef = assignSortGroupRef(column, select->targetList);
	clause->eqop = type->eq_opr;
	clause->sortop = type->lt_opr;
	clause->hashable = OidIsValid(type->hash_proc);
	return clause;
}

void
name_columns(RangeTblEntry *rte)
{
	List *columns = rte->subquery->targetList;

	for (int i = list_length(rte->eref->colnames); i < count_nonjunk_tlist_entries(columns); i++)
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(pstrdup(list_nth_node(TargetEntry, columns, i)->resname)));
}

static int
add_range_entry(Query *query, RangeTblEntry *rte, RTEKind kind, const char *name)
{
	rte->rtekind = kind;
	rte->eref = makeAlias(name, NIL);
	rte->inFromCl = true;
	query->rtable = lappend(query->rtable, rte);
	return list_length(query->rtable);
}

RangeTblRef *
add_subquery(Query *query, Query *select)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);

	rte->subquery = select;
	reference->rtindex = add_range_entry(query, rte, RTE_SUBQUERY, "subquery");
	name_columns(rte);
	return reference;
}

Node *
make_join(Query *query, JoinType type, Node *left, Node *right, List *conditions)
{
	JoinExpr *join = makeNode(JoinExpr);

	join->jointype = type;
	join->larg = left;
	join->rarg = right;
	join->quals = conditions == NIL ? NULL : (Node *) make_ands_explicit(conditions);
	if (type != JOIN_SEMI && type != JOIN_ANTI)
	{
		RangeTblEntry *rte = makeNode(RangeTblEntry);

		rte->jointype = type;
		join->rtindex = add_range_entry(query, rte, RTE_JOIN, "unnamed_join");
	}
	return (Node *) join;
}

Aggref *
make_aggregate(Oid function, Oid type, Node *argument)
{
	Aggref *aggref = makeNode(Aggref);

	aggref->aggfnoid = function;
	aggref->aggtype = type;
	aggref->aggstar = argument == NULL;
	if (argument != NULL)
	{
		aggref->inputcollid = exprCollation(argument);
		aggref->aggcollid = type == INT8OID ? InvalidOid : aggref->inputcollid;
		aggref->aggargtypes = list_make1_oid(exprType(argument));
		aggref->args = list_make1(makeTargetEntry((Expr *) copyObject(argument), 1, NULL, false));
	}
	aggref->aggkind = AGGKIND_NORMAL;
	aggref->aggsplit = AGGSPLIT_SIMPLE;
	aggref->aggno = -1;
	aggref->aggtransno = -1;
	aggref->location = -1;
	return aggref;
}

Oid
own_function(const char *name, Oid argument)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name), PointerGetDatum(buildoidvector(&argument, 1)),
						   ObjectIdGetDatum(catalog_schema()));
}

Aggref *
make_any_value(Node *argument)
{
	return make_aggregate(own_function("dependent_value", ANYELEMENTOID), exprType(argument), argument);
}

Node *
make_null_like(Node *expr)
{
	return (Node *) makeNullConst(exprType(expr), exprTypmod(expr), exprCollation(expr));
}

Node *
make_case(Node *condition, Node *result, Node *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *branch = makeNode(CaseWhen);

	branch->expr = (Expr *) condition;
	branch->result = (Expr *) result;
	choice->casetype = exprType(result);
	choice->casecollid = exprCollation(result);
	choice->args = list_make1(branch);
	choice->defresult = (Expr *) (otherwise != NULL ? otherwise : make_null_like(result));
	return (Node *) choice;
}

Node *
make_coalesce(Node *first, Node *second)
{
	CoalesceExpr *choice = makeNode(CoalesceExpr);

	choice->coalescetype = exprType(first);
	choice->coalescecollid = exprCollation(first);
	choice->args = list_make2(first, second);
	return (Node *) choice;
}

Node *
make_null_test(Node *expr, NullTestType test)
{
	NullTest *node = makeNode(NullTest);

	node->arg = (Expr *) copyObject(expr);
	node->nulltesttype = test;
	return (Node *) node;
}

Node *
make_boolean_test(Node *expr, BoolTestType test)
{
	BooleanTest *node = makeNode(BooleanTest);

	node->arg = (Expr *) copyObject(expr);
	node->booltesttype = test;
	return (Node *) node;
}
