/*
 * Names and texts for the parts of a plan.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/plannodes.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "plan/describe.h"

char *
expr_name(Query *query, Node *expr)
{
	expr = strip_implicit_coercions(expr);
	if (IsA(expr, FuncExpr))
		return get_func_name(((FuncExpr *) expr)->funcid);
	if (!IsA(expr, Var) || ((Var *) expr)->varlevelsup != 0 || ((Var *) expr)->varattno <= 0)
		return NULL;

	Var *var = (Var *) expr;
	List *names = rt_fetch(var->varno, query->rtable)->eref->colnames;

	return var->varattno <= list_length(names) ? strVal(list_nth(names, var->varattno - 1)) : NULL;
}

char *
expr_text(Node *expr, List *names)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	PlannedStmt *statement = makeNode(PlannedStmt);

	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte->eref = makeAlias("input", names);
	statement->rtable = list_make1(rte);
	return deparse_expression(expr, deparse_context_for_plan_tree(statement, list_make1("input")), false, false);
}

List *
column_names(TupleDesc columns)
{
	List *names = NIL;

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(columns, i);

		names = lappend(names, makeString(pstrdup(attribute->attisdropped ? "" : NameStr(attribute->attname))));
	}
	return names;
}

char *
length_text(int64 microseconds)
{
	Interval length = {.day = (int32) (microseconds / USECS_PER_DAY), .time = microseconds % USECS_PER_DAY};

	return DatumGetCString(DirectFunctionCall1(interval_out, IntervalPGetDatum(&length)));
}

char *
expiry_text(TupleDesc columns, const Expiry *expiry)
{
	if (expiry->column < 0)
		return "never";

	const char *column = quote_identifier(NameStr(TupleDescAttr(columns, expiry->column)->attname));

	if (expiry->lag == 0)
		return psprintf("when the watermark reaches %s", column);
	return psprintf("when the watermark reaches %s %c '%s'", column, expiry->lag > 0 ? '+' : '-', length_text(Abs(expiry->lag)));
}

const char *
columns_text(TupleDesc columns)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < columns->natts; i++)
		appendStringInfo(&text, "%s%s", i > 0 ? ", " : "", quote_identifier(NameStr(TupleDescAttr(columns, i)->attname)));
	return columns->natts > 0 ? text.data : "nothing";
}

const char *
evaluation_text(bool is_native)
{
	return is_native ? "vectorized" : "partly row by row";
}
