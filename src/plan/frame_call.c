/*
 * Reading a window function's call and frame, for rows in order of event time.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/frame_call.h"

/* No partition has so many rows, and sums of two such numbers cannot overflow. */
#define MOST_ROWS (INT64CONST(1) << 60)

/* As for the bounds of a join. */
#define LONGEST_MONTH_DAYS 31
#define LONGEST_CLOCK_CHANGE (3 * USECS_PER_HOUR)

static Const *
constant_of(Node *expr)
{
	Node *folded = eval_const_expressions(NULL, expr);

	return IsA(folded, Const) ? (Const *) folded : NULL;
}

static void
reject_negative_offset(void)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PRECEDING_OR_FOLLOWING_SIZE),
			errmsg("frame offset must not be negative"),
			errhint("Exchange PRECEDING and FOLLOWING instead."));
}

static const char *
read_interval(Const *offset, Oid in_range, FrameEdge *edge)
{
	const Interval *interval = DatumGetIntervalP(offset->constvalue);
	bool is_zoned = in_range == F_IN_RANGE_TIMESTAMPTZ_TIMESTAMPTZ_INTERVAL_BOOL_BOOL;
	int64 days = (int64) interval->month * LONGEST_MONTH_DAYS + interval->day;
	double length = (double) days * USECS_PER_DAY + (double) interval->time;
	bool varies = interval->month != 0 || (interval->day != 0 && is_zoned);

	/* The operator takes a date as its midnight. */
	if (in_range == F_IN_RANGE_DATE_DATE_INTERVAL_BOOL_BOOL)
		in_range = F_IN_RANGE_TIMESTAMP_TIMESTAMP_INTERVAL_BOOL_BOOL;
	if (!is_zoned && in_range != F_IN_RANGE_TIMESTAMP_TIMESTAMP_INTERVAL_BOOL_BOOL)
		return "A RANGE frame is measured by an operator class of its own.";
	if (length < 0)
		reject_negative_offset();
	if (length > (double) END_TIMESTAMP / 4 || (double) days * USECS_PER_DAY > (double) END_TIMESTAMP || (double) -days * USECS_PER_DAY > (double) END_TIMESTAMP)
		return "The offset of a RANGE frame is over 70,000 years.";
	if (varies && (interval->month < 0 || interval->day < 0 || interval->time < 0))
		return "The offset of a RANGE frame has both positive and negative parts.";
	*edge = (FrameEdge){EDGE_TIME, days * USECS_PER_DAY + interval->time + (varies && is_zoned ? LONGEST_CLOCK_CHANGE : 0), varies ? offset : NULL, in_range};
	return NULL;
}

/* An edge that is not unbounded.  "expr" is NULL for CURRENT ROW. */
static const char *
read_edge(int options, Node *expr, bool precedes, Oid in_range, FrameEdge *edge)
{
	const char *obstacle = NULL;

	*edge = (FrameEdge){options & FRAMEOPTION_ROWS ? EDGE_ROWS : EDGE_GROUPS};
	if (expr == NULL)
		return NULL;

	Const *offset = constant_of(expr);

	if (offset == NULL)
		return "The offset of a frame is not a constant.";
	if (offset->constisnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("frame offset must not be null"), errhint("Give a number or an interval."));
	if (options & FRAMEOPTION_RANGE)
		obstacle = offset->consttype == INTERVALOID ? read_interval(offset, in_range, edge) : "The offset of a RANGE frame is not an interval.";
	else if (DatumGetInt64(offset->constvalue) < 0)
		reject_negative_offset();
	else
		edge->offset = Min(DatumGetInt64(offset->constvalue), MOST_ROWS);
	if (precedes)
		edge->offset = -edge->offset;
	return obstacle;
}

static const char *
read_frame(const WindowClause *window, const char *name, FrameCall *call)
{
	int options = window->frameOptions;
	const char *obstacle = NULL;

	if (options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
		return psprintf("The frame of %s() ends at UNBOUNDED FOLLOWING, so any later row could change its result.", name);
	call->exclusion = options & FRAMEOPTION_EXCLUSION;
	if (call->exclusion != 0 && (call->kind != CALL_AGGREGATE || (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING)))
		return "EXCLUDE is supported only for an aggregate whose frame does not start at UNBOUNDED PRECEDING.";
	if (!(options & FRAMEOPTION_START_UNBOUNDED_PRECEDING))
		obstacle = read_edge(options, window->startOffset, options & FRAMEOPTION_START_OFFSET_PRECEDING, window->startInRangeFunc, &call->start);
	return obstacle != NULL ? obstacle : read_edge(options, window->endOffset, options & FRAMEOPTION_END_OFFSET_PRECEDING, window->endInRangeFunc, &call->end);
}

/* The second argument, or else 1. */
static const char *
read_count(const WindowFunc *function, const char *name, int64 *count)
{
	*count = 1;
	if (list_length(function->args) < 2)
		return NULL;

	const Const *constant = constant_of(lsecond(function->args));

	if (constant == NULL || constant->constisnull)
		return psprintf("The second argument of %s() is not a constant number.", name);
	*count = DatumGetInt32(constant->constvalue);
	return NULL;
}

const char *
frame_call_read(const WindowFunc *function, const WindowClause *window, FrameCall *call)
{
	const char *name = get_func_name(function->winfnoid);
	const char *obstacle = NULL;

	*call = (FrameCall){CALL_AGGREGATE};
	switch (function->winfnoid)
	{
		case F_ROW_NUMBER:
			call->kind = CALL_ROW_NUMBER;
			break;
		case F_RANK_:
			call->kind = CALL_RANK;
			break;
		case F_DENSE_RANK_:
			call->kind = CALL_DENSE_RANK;
			break;
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			call->kind = CALL_SHIFT;
			obstacle = read_count(function, name, &call->offset);
			call->offset = -call->offset;
			break;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			call->kind = CALL_SHIFT;
			obstacle = read_count(function, name, &call->offset);
			break;
		case F_FIRST_VALUE:
		case F_NTH_VALUE:
			call->kind = CALL_NTH_VALUE;
			obstacle = read_count(function, name, &call->offset);
			if (--call->offset < 0)
				ereport(ERROR, errcode(ERRCODE_INVALID_ARGUMENT_FOR_NTH_VALUE), errmsg("argument of nth_value must be greater than zero"),
						errhint("The frame's first row is number 1."));
			break;
		case F_LAST_VALUE:
			call->kind = CALL_LAST_VALUE;
			break;
		default:
			if (!function->winagg)
				return psprintf("%s() needs its whole partition, which any later row could change.", name);
	}
	return obstacle == NULL && call_has_frame(call) ? read_frame(window, name, call) : obstacle;
}

static Aggref *
as_aggregate(const WindowFunc *function)
{
	Aggref *aggref = makeNode(Aggref);
	ListCell *cell;

	aggref->aggfnoid = function->winfnoid;
	aggref->aggtype = function->wintype;
	aggref->aggcollid = function->wincollid;
	aggref->inputcollid = function->inputcollid;
	aggref->aggfilter = function->aggfilter;
	aggref->aggstar = function->winstar;
	aggref->aggkind = AGGKIND_NORMAL;
	aggref->aggsplit = AGGSPLIT_SIMPLE;
	aggref->aggno = aggref->aggtransno = aggref->location = -1;
	foreach(cell, function->args)
	{
		aggref->aggargtypes = lappend_oid(aggref->aggargtypes, exprType(lfirst(cell)));
		aggref->args = lappend(aggref->args, makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1), NULL, false));
	}
	return aggref;
}

void
frame_call_bind(const WindowFunc *function, FrameCall *call)
{
	if (call->kind == CALL_AGGREGATE)
		call->aggref = as_aggregate(function);
	else if (function->args != NIL)
		call->column = linitial_node(Var, function->args)->varattno - 1;
	if (call->kind == CALL_SHIFT && list_length(function->args) == 3)
		call->fallback = copyObject((Node *) lthird(function->args));
	if (call->fallback != NULL && IsA(call->fallback, Const) && !((Const *) call->fallback)->constisnull)
		((Const *) call->fallback)->constvalue = vector_flatten(((Const *) call->fallback)->constvalue, (int16) ((Const *) call->fallback)->constlen);
}

void
frame_call_look_ahead(const FrameCall *call, Lookahead *ahead)
{
	int64 offset = call->kind == CALL_SHIFT ? call->offset : Max(call->start.offset, call->end.offset);

	if (call->kind == CALL_SHIFT || call->end.kind == EDGE_ROWS)
		ahead->rows = Max(ahead->rows, offset);
	else if (call->end.kind == EDGE_TIME || call->start.kind == EDGE_TIME)
		ahead->time = Max(ahead->time, offset);
	else
		ahead->groups = Max(ahead->groups, offset);
}

int64
frame_call_look_back(const FrameCall *call)
{
	if (call->kind == CALL_SHIFT)
		return call->offset >= 0 ? 0 : NEEDS_ALL_HISTORY;
	if (call->start.kind == EDGE_TIME)
		return Max(-call->start.offset, 0);
	return call->start.kind != EDGE_UNBOUNDED && call->start.offset >= 0 ? 0 : NEEDS_ALL_HISTORY;
}
