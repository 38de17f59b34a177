/*
 * The batch result of window functions, as far as it is final.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/frames_node.h"
#include "plan/query_build.h"
#include "verify/verify.h"

static WorkTable *
run_sql(Verification *verification, const char *sql, List *exprs)
{
	return work_run(verification->workspace, work_parse(verification->workspace, sql, exprs, 0), NULL);
}

/* Adds a copy of a window that puts peers in their order of arrival, and returns its reference. */
static Index
window_without_ties(Query *select, Index reference, Index arrival)
{
	WindowClause *window = copyObject(list_nth_node(WindowClause, select->windowClause, reference - 1));
	SortGroupClause *clause = makeNode(SortGroupClause);

	clause->tleSortGroupRef = arrival;
	clause->eqop = get_equality_op_for_ordering_op(Int8LessOperator, NULL);
	clause->sortop = Int8LessOperator;
	window->orderClause = lappend(window->orderClause, clause);
	if (!(window->frameOptions & FRAMEOPTION_ROWS))
	{
		window->frameOptions = FRAMEOPTION_DEFAULTS;
		window->startOffset = window->endOffset = NULL;
	}
	select->windowClause = lappend(select->windowClause, window);
	return window->winref = list_length(select->windowClause);
}

static void
add_ranking(Query *select, Oid function, Index window)
{
	WindowFunc *call = makeNode(WindowFunc);

	call->winfnoid = function;
	call->wintype = INT8OID;
	call->winref = window;
	call->location = -1;
	add_column(select, (Node *) call);
}

/* Over the input with its rows' numbers.  It adds that number, and the numbers of the row and its peers in the partition. */
static Query *
select_with_places(const FramesNode *frames)
{
	Query *select = copyObject(frames->query);
	RangeTblEntry *input = linitial(select->rtable);
	int width = frames->spec.input->natts;

	input->eref->colnames = lappend(input->eref->colnames, makeString("n"));
	input->coltypes = lappend_oid(input->coltypes, INT8OID);
	input->coltypmods = lappend_int(input->coltypmods, -1);
	input->colcollations = lappend_oid(input->colcollations, InvalidOid);
	for (int i = 0; i < frames->spec.ncalls; i++)
	{
		const FrameCall *call = &frames->spec.calls[i];
		WindowFunc *function = castNode(WindowFunc, list_nth_node(TargetEntry, select->targetList, width + i)->expr);

		if (call->kind == CALL_ROW_NUMBER || call->kind == CALL_SHIFT || (call->end.kind == EDGE_ROWS && call->exclusion == 0))
			function->winref = window_without_ties(select, function->winref, width + 1);
	}
	add_column(select, (Node *) makeVar(1, (AttrNumber) (width + 1), INT8OID, -1, InvalidOid, 0))->ressortgroupref = width + 1;
	add_ranking(select, F_ROW_NUMBER, window_without_ties(select, 1, width + 1));
	add_ranking(select, F_DENSE_RANK_, 1);
	return select;
}

static WorkTable *
final_rows(Verification *verification, const FramesSpec *spec, const WorkTable *placed)
{
	int width = spec->input->natts + spec->ncalls;
	Expiry output = frames_due_after(spec, spec->ahead.time);
	List *exprs = NIL;
	char *is_due = sql_expired(verification, &output, spec->input, "", &exprs);
	const char *is_closed = verification->watermark == DT_NOEND ? "true" : "false";

	if (spec->closing.column >= 0)
		is_closed = sql_expired(verification, &spec->closing, spec->input, "", &exprs);

	char *sql = psprintf("SELECT %s FROM (SELECT *, max(c%d) OVER w - c%d AS rows_ahead, max(c%d) OVER w - c%d AS groups_ahead FROM %s "
						 "WINDOW w AS (PARTITION BY %s)) t WHERE %s OR (%s AND rows_ahead >= " INT64_FORMAT " AND groups_ahead >= " INT64_FORMAT ")",
						 sql_list(sql_columns("", 0, width)), width + 2, width + 2, width + 3, width + 3, placed->name,
						 sql_partition(sql_columns("", 0, spec->nkeys)), is_closed, is_due, spec->ahead.rows, spec->ahead.groups);

	return run_sql(verification, sql, exprs);
}

static Leeway *
leeway_of_calls(Verification *verification, const FramesSpec *spec, const Leeway *input)
{
	int width = spec->input->natts;
	Leeway *leeway = palloc0((width + spec->ncalls) * sizeof(Leeway));

	memcpy(leeway, input, width * sizeof(Leeway));
	for (int i = 0; i < spec->ncalls; i++)
	{
		const FrameCall *call = &spec->calls[i];

		if (call->kind == CALL_AGGREGATE)
			leeway[width + i] = leeway_of_aggregate(verification, call->aggref, input, call->end.kind != EDGE_ROWS);
		else if (call->kind == CALL_SHIFT || call_has_frame(call))
			leeway[width + i] = input[call->column];
	}
	return leeway;
}

NodeResult
evaluate_frames(Verification *verification, const PlanNode *node, NodeResult input)
{
	const FramesNode *frames = (const FramesNode *) node;
	const FramesSpec *spec = &frames->spec;
	List *exprs = NIL;
	char *is_due = sql_expired(verification, &spec->due, spec->input, "", &exprs);
	WorkTable *due = run_sql(verification, psprintf("SELECT * FROM %s t WHERE %s", spec->ncalls > 0 ? sql_numbered(input.table) : input.table->name, is_due), exprs);

	work_table_drop(input.table);
	if (spec->ncalls == 0)
		return (NodeResult){due, input.leeway};

	WorkTable *placed = work_run_fragment(verification->workspace, select_with_places(frames), list_make1(due));
	NodeResult result = {final_rows(verification, spec, placed), leeway_of_calls(verification, spec, input.leeway)};

	/* Peers may have arrived in another order than the table's. */
	if (work_select(verification->workspace, "SELECT FROM %s WHERE c%d <> c%d LIMIT 1", placed->name, placed->width - 1, placed->width)->rows > 0)
		verification->doubts |= DOUBT_ORDER;
	work_table_drop(due);
	work_table_drop(placed);
	return result;
}
