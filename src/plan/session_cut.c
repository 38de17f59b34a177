/*
 * What a session window adds to cutting a query at its GROUP BY.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/session_cut.h"
#include "plan/window_call.h"

int
session_item(const Planner *planner, Query *query)
{
	int session = 0;
	ListCell *cell;

	foreach(cell, inner_items((Node *) query->jointree, NULL))
	{
		const RangeTblRef *reference = lfirst(cell);

		if (!IsA(reference, RangeTblRef) || window_call_of(rt_fetch(reference->rtindex, query->rtable)).kind != WINDOW_SESSION)
			continue;
		if (session != 0 || query->groupingSets != NIL)
			plan_refuse(planner, "A session window cannot be grouped with another, or in grouping sets.", SESSION_HINT);
		session = reference->rtindex;
	}
	return session;
}

static Oid
time_type(Query *query, int session)
{
	return getBaseType(exprType((Node *) window_call_of(rt_fetch(session, query->rtable)).time));
}

List *
session_keys(const Planner *planner, Query *query, int session, List *keys)
{
	List *bounds = list_make2(makeVar(session, WINDOW_START_COLUMN, time_type(query, session), -1, InvalidOid, 0),
							  makeVar(session, WINDOW_END_COLUMN, time_type(query, session), -1, InvalidOid, 0));
	List *others = list_difference(keys, bounds);

	if (list_length(others) == list_length(keys))
		plan_refuse(planner, "It calls streaming.session(), but does not group by window_start or window_end.", SESSION_HINT);
	return list_concat(others, bounds);
}

Query *
extract_session_rows(const Planner *planner, Query *query, int session, List *exprs, int nkeys)
{
	WindowCall call = window_call_of(rt_fetch(session, query->rtable));
	Oid type = time_type(query, session);
	List *conditions = NIL;
	List *items = inner_items((Node *) query->jointree, &conditions);
	ListCell *cell;

	if (contain_volatile_functions((Node *) call.time))
		plan_refuse(planner, "The time of its session window is volatile.", "Use a column, or now().");
	lfirst(list_nth_cell(exprs, nkeys - 2)) = applyRelabelType((Node *) call.time, type, -1, InvalidOid, COERCE_IMPLICIT_CAST, -1, false);
	lfirst(list_nth_cell(exprs, nkeys - 1)) = makeFuncExpr(type == TIMESTAMPOID ? F_TIMESTAMP_PL_INTERVAL : F_TIMESTAMPTZ_PL_INTERVAL, type,
														   list_make2(call.time, call.gap), InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	foreach(cell, items)
	{
		if (IsA(lfirst(cell), RangeTblRef) && lfirst_node(RangeTblRef, cell)->rtindex == session)
			items = foreach_delete_current(items, cell);
	}

	Query *select = extract_select(query, items, conditions, exprs);

	if (bms_is_member(session, own_relids((Node *) select)))
		plan_refuse(planner, "A session's bounds are not known until its rows are grouped.",
					"Use window_start and window_end only as plain GROUP BY keys, and then in the select list and HAVING.");
	list_nth_node(TargetEntry, select->targetList, nkeys - 2)->resname = "window_start";
	list_nth_node(TargetEntry, select->targetList, nkeys - 1)->resname = "window_end";
	return select;
}
