/*
 * Refuses the aggregates that cannot subtract.
 */
#include "postgres.h"

#include "operator/kept.h"

#define WEAK __attribute__((weak))

WEAK KeptAggregates *
kept_create(List *aggrefs, TupleDesc input, int nkeys, bool use_native, OperatorState *state)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("aggregates that cannot subtract are not supported yet over tables that change"));
}

WEAK void
kept_add(KeptAggregates *kept, const Rows *rows)
{
}
WEAK void
kept_settle(KeptAggregates *kept)
{
}
WEAK void
kept_update(KeptAggregates *kept, const Vector *keys, int count, const bool *is_gone, Vector *before, Vector *after)
{
}
WEAK void
kept_end_batch(KeptAggregates *kept)
{
}
WEAK const char *
kept_method(const KeptAggregates *kept, int index)
{
	return NULL;
}
WEAK List *
kept_readers(const KeptAggregates *kept)
{
	return NIL;
}
