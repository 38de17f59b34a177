/*
 * Reading from a join's conditions how far apart two times can be.
 *
 * Each side of a comparison is a time plus or minus constant intervals, or the
 * difference of two such times is compared with an interval.  Months, and days
 * in a zone that changes its clocks, have no one length, so a distance errs on
 * the long side; the condition itself still decides each pair.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "pgtime.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "plan/time_distance.h"

#define GREATEST_CLOCK_CHANGE (3.0 * USECS_PER_HOUR)

/* Doubles count microseconds exactly up to here, which is 285 years. */
#define LONGEST_DISTANCE 9e15

/* "base" plus a length between two bounds. */
typedef struct ShiftedTime
{
	Node *base;
	double least;
	double most;
} ShiftedTime;

static Oid
function_of(const Node *node)
{
	return is_opclause(node) && list_length(((const OpExpr *) node)->args) == 2 ? get_opcode(((const OpExpr *) node)->opno) : InvalidOid;
}

static const Interval *
constant_interval(const Node *node)
{
	const Const *constant = (const Const *) node;

	return IsA(node, Const) && constant->consttype == INTERVALOID && !constant->constisnull ? DatumGetIntervalP(constant->constvalue) : NULL;
}

static ShiftedTime
shifted_time(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;

	Oid function = function_of(node);
	bool with_zone = function == F_TIMESTAMPTZ_PL_INTERVAL || function == F_TIMESTAMPTZ_MI_INTERVAL;
	bool adds = function == F_TIMESTAMPTZ_PL_INTERVAL || function == F_TIMESTAMP_PL_INTERVAL;
	const Interval *interval = NULL;
	long fixed_offset;

	check_stack_depth();
	if (with_zone || adds || function == F_TIMESTAMP_MI_INTERVAL)
		interval = constant_interval(lsecond(((OpExpr *) node)->args));
	if (interval == NULL)
		return (ShiftedTime){.base = node};

	ShiftedTime time = shifted_time(linitial(((OpExpr *) node)->args));
	double length = (29.5 * interval->month + interval->day) * USECS_PER_DAY + (double) interval->time;
	double doubt = 1.5 * Abs((double) interval->month) * USECS_PER_DAY;

	if (with_zone && (interval->month != 0 || interval->day != 0) && !pg_get_timezone_offset(session_timezone, &fixed_offset))
		doubt += GREATEST_CLOCK_CHANGE;
	time.least += (adds ? length : -length) - doubt;
	time.most += (adds ? length : -length) + doubt;
	return time;
}

/* For "later - earlier <= slack". */
static List *
add_distance(List *distances, ShiftedTime later, ShiftedTime earlier, double slack, bool inclusive)
{
	double length = earlier.most - later.least + slack;

	if (Abs(length) > LONGEST_DISTANCE)
		return distances;

	TimeDistance *distance = palloc(sizeof(TimeDistance));

	*distance = (TimeDistance){earlier.base, later.base, (int64) length, inclusive};
	return lappend(distances, distance);
}

/* For "a - b <strategy> slack". */
static List *
distances_between(Node *a, Node *b, int strategy, double slack)
{
	bool inclusive = strategy == BTLessEqualStrategyNumber || strategy == BTGreaterEqualStrategyNumber;
	List *distances = NIL;

	if (strategy <= BTEqualStrategyNumber)
		distances = add_distance(distances, shifted_time(a), shifted_time(b), slack, inclusive);
	if (strategy >= BTEqualStrategyNumber)
		distances = add_distance(distances, shifted_time(b), shifted_time(a), -slack, inclusive);
	return distances;
}

static List *
distances_of_difference(Node *difference, Node *limit, int strategy)
{
	const Interval *interval = constant_interval(limit);

	if (interval == NULL || (function_of(difference) != F_TIMESTAMPTZ_MI && function_of(difference) != F_TIMESTAMP_MI))
		return NIL;

	/* As intervals are compared. */
	double slack = ((double) interval->month * DAYS_PER_MONTH + interval->day) * USECS_PER_DAY + (double) interval->time;

	return distances_between(linitial(((OpExpr *) difference)->args), lsecond(((OpExpr *) difference)->args), strategy, slack);
}

List *
time_distances_of(Node *condition)
{
	if (contain_volatile_functions(condition))
		return NIL;
	condition = eval_const_expressions(NULL, condition);
	if (!OidIsValid(function_of(condition)))
		return NIL;

	const OpExpr *comparison = (const OpExpr *) condition;
	Node *left = linitial(comparison->args);
	Node *right = lsecond(comparison->args);
	Oid type = exprType(left);

	if (type != exprType(right) || (type != TIMESTAMPTZOID && type != TIMESTAMPOID && type != INTERVALOID))
		return NIL;

	int strategy = get_op_opfamily_strategy(comparison->opno, lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);

	if (strategy == InvalidStrategy)
		return NIL;
	if (type != INTERVALOID)
		return distances_between(left, right, strategy, 0);
	return list_concat(distances_of_difference(left, right, strategy), distances_of_difference(right, left, BTMaxStrategyNumber + 1 - strategy));
}
