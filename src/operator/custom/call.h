/*
 * Calling the function for one key.  This touches no store, so a call that
 * fails leaves nothing to undo.
 */
#ifndef STREAMING_CUSTOM_CALL_H
#define STREAMING_CUSTOM_CALL_H

#include "operator/custom/custom.h"
#include "operator/custom/timers.h"
#include "reject/result.h"

/* What calls read and replace.  New values are allocated in "memory". */
typedef struct KeyState
{
	const Vector *keys;
	int row; /* among those */
	NullableDatum state;
	Timers timers[TIMER_KINDS];
	MemoryContext memory;
	bool is_replaced; /* do state and timers stem from a call, so that the next may free them? */
} KeyState;

/* What the SQL functions show during a call. */
typedef struct CurrentCall
{
	const CustomSpec *spec;
	Timestamp watermark; /* less the input's lag */
	NullableDatum state;
	TimerKind fired_kind; /* TIMER_KINDS in a call for rows */
	Timestamp fired;
	Timers pending[TIMER_KINDS];
} CurrentCall;

typedef struct Caller Caller;

/* For one batch, in the current context, which is also the one that output is pushed in. */
extern Caller *caller_begin(const CustomSpec *spec, const BatchInfo *batch, RowBuffer *output);

/* Returns how many timers have fired. */
extern int64 caller_end(Caller *caller);

/* "rows" have the input's columns, and may be more than a vector. */
extern void caller_give_rows(Caller *caller, KeyState *key, const Rows *rows, RowSpan span);

/* After its last rows, if it has any.  Fires its timers until none is due. */
extern void caller_finish_key(Caller *caller, KeyState *key);

/* NULL outside a call. */
extern const CurrentCall *current_call(void);

/* The type of a kind's times. */
extern Oid timer_type(const CustomSpec *spec, TimerKind kind);

/* The time of the watermark, or of the batch, at which a timer is due. */
extern int64 timer_expiry(const CustomSpec *spec, TimerKind kind, Timestamp time);

#endif
