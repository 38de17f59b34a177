/*
 * What all stateful operators do alike: dropping late rows, evicting, and
 * measuring both.
 */
#ifndef STREAMING_STATEFUL_H
#define STREAMING_STATEFUL_H

#include "operator/carry.h"
#include "operator/expiry.h"
#include "vector/meter.h"

/* The state of an operator with one store, routed by all of its key. */
extern OperatorState *operator_state_create(const char *name, StateSchema schema);

/* The rows that are not late, through "carry" if some are. */
extern const Rows *drop_late_rows(OperatorState *state, const Expiry *expiry, Timestamp late_watermark,
								  const Rows *rows, Carry *carry);

/* Removes from a store what the watermark has expired, showing it to the visitor, if any. */
extern void evict_expired(OperatorState *state, StateStore *store, Timestamp watermark, StateVisitor visitor, void *arg);

/* A copy of the listed records' references, in the room that "subset" has. */
extern void records_select(const Records *records, const uint16 *selected, int count, Records *subset);

/* It leaves out what the operator's output costs the steps after it. */
static inline instr_time
stopwatch_start(void)
{
	return meter_own_clock();
}

static inline double
stopwatch_ms(instr_time start)
{
	instr_time now = stopwatch_start();

	INSTR_TIME_SUBTRACT(now, start);
	return INSTR_TIME_GET_MILLISEC(now);
}

/* drop_late_rows(), without counting them. */
extern const Rows *without_late_rows(const Expiry *expiry, Timestamp late_watermark, const Rows *rows, Carry *carry);

#endif
