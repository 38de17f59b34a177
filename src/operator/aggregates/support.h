/*
 * Calls an aggregate's support functions as the executor would.
 *
 * Callers are in the call memory, and reset it between rows.  A transition
 * value lives in the "home" that was last chosen.
 */
#ifndef STREAMING_AGGREGATE_SUPPORT_H
#define STREAMING_AGGREGATE_SUPPORT_H

#include "operator/aggregates/aggregate.h"

typedef enum TransitionStatus
{
	TRANSITION_INITIAL = 0, /* no row yet; stands for the initial value */
	TRANSITION_NULL,
	TRANSITION_VALUE
} TransitionStatus;

typedef struct Transition
{
	Datum value;
	TransitionStatus status;
} Transition;

typedef struct SupportFunctions
{
	Aggref *aggref;
	AggregateMemory *memory;
	AggState *node; /* just enough of one for AggCheckCallContext() and its kin */
	int ninputs;	/* that the transition function takes, after the state */

	Oid state_type;
	int16 state_length;
	bool state_by_value;
	NullableDatum initial;
	int16 result_length;
	bool result_by_value;

	/* All but the first may be NULL. */
	FunctionCallInfo transition;
	FunctionCallInfo combine;
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
	FunctionCallInfo final;
} SupportFunctions;

/* Checks the right to run the aggregate, and its owner's to run the support functions. */
extern SupportFunctions *support_create(Aggref *aggref, AggregateMemory *memory);

/* Must follow each reset of the batch memory, which holds the functions' caches. */
extern void support_forget_caches(SupportFunctions *support);

static inline void
support_choose_home(SupportFunctions *support, ExprContext *home)
{
	support->node->curaggcontext = home;
}

static inline bool
support_skips_nulls(const SupportFunctions *support)
{
	return support->transition->flinfo->fn_strict;
}

/* Where the caller puts a row's inputs.  Rows that support_skips_nulls() excludes must not be given. */
static inline NullableDatum *
support_inputs(SupportFunctions *support)
{
	return &support->transition->args[1];
}

extern void support_advance(SupportFunctions *support, Transition *state);

/* Makes a copy of "value" the state. */
extern void support_assign(SupportFunctions *support, Transition *state, NullableDatum value);

/* Adds a state of a type other than internal, which is left as it is. */
extern void support_combine(SupportFunctions *support, Transition *state, const Transition *other);

/* For states of type internal.  Serializing gives NULL for a NULL. */
extern bytea *support_serialize(SupportFunctions *support, const Transition *state);
extern void support_combine_serial(SupportFunctions *support, Transition *state, bytea *serial);

/* Gives the result in the form that vectors hold, in "target".  May destroy the state. */
extern NullableDatum support_finalize(SupportFunctions *support, Transition *state,
									  const NullableDatum *direct, MemoryContext target);

#endif
