/*
 * Waiting without holding back the removal of dead rows.
 *
 * A statement keeps its snapshot to its end.  One that waits for a query would
 * keep the very rows that the query replaces in its sink from being pruned, and
 * await_termination may wait for days.  The server has no way to give up the
 * executor's snapshot, so where it provably has no further use, the backend
 * stops advertising it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/plannodes.h"
#include "storage/proc.h"
#include "tcop/pquery.h"
#include "utils/snapmgr.h"

#include "api/idle_snapshot.h"

/* "SELECT call" or "SELECT * FROM call" */
static bool
plan_is_only(const Plan *plan, const Node *call)
{
	const Node *output = list_length(plan->targetlist) == 1 ? (Node *) linitial_node(TargetEntry, plan->targetlist)->expr : NULL;

	if (plan->lefttree != NULL || plan->qual != NIL)
		return false;
	if (IsA(plan, Result))
		return output == call;
	if (!IsA(plan, FunctionScan) || (plan->targetlist != NIL && (output == NULL || !IsA(output, Var))))
		return false;

	const List *functions = ((const FunctionScan *) plan)->functions;

	return list_length(functions) == 1 && linitial_node(RangeTblFunction, functions)->funcexpr == call;
}

bool
call_stands_alone(FunctionCallInfo fcinfo)
{
	/* Only a client's own statement runs in the portal with no name. */
	if (IsTransactionBlock() || IsolationUsesXactSnapshot() || XactHasExportedSnapshots() ||
		ActivePortal == NULL || ActivePortal->name[0] != '\0' || ActivePortal->strategy != PORTAL_ONE_SELECT ||
		fcinfo->flinfo == NULL || fcinfo->flinfo->fn_expr == NULL)
		return false;

	/* A client can keep another portal open even outside a transaction block. */
	InvalidateCatalogSnapshot();
	if (!ThereAreNoPriorRegisteredSnapshots())
		return false;

	const PlannedStmt *statement = linitial_node(PlannedStmt, ActivePortal->stmts);

	return statement->subplans == NIL && plan_is_only(statement->planTree, fcinfo->flinfo->fn_expr);
}

void
release_snapshot_horizon(void)
{
	InvalidateCatalogSnapshot();
	MyProc->xmin = InvalidTransactionId;
}
