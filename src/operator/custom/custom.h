/*
 * Custom state: a user's function is called for each key's new rows, and for
 * each of its timers.  docs/design/custom_state.md has the reasons.
 */
#ifndef STREAMING_CUSTOM_H
#define STREAMING_CUSTOM_H

#include "operator/expiry.h"
#include "operator/state_reader.h"

typedef enum TimerKind
{
	EVENT_TIMER,
	PROCESSING_TIMER,
	TIMER_KINDS
} TimerKind;

#define NO_FIELD (-1)

/* The input columns of one streaming.new_rows(). */
typedef struct NewRows
{
	int value;
	int filter; /* or -1 */
} NewRows;

typedef struct InputOrder
{
	int column;
	Oid sortop;
	bool nulls_first;
} InputOrder;

typedef struct CustomSpec
{
	TupleDesc input; /* the keys come first */
	int nkeys;
	List *order;	 /* InputOrder pointers: the keys, then the order of a key's rows */
	List *new_rows;	 /* NewRows pointers */
	Expiry lateness; /* its lag also delays event timers */
	bool wall_time;	 /* is the event time a timestamp without time zone? */

	Expr *call;			 /* reads Vars with index 1 */
	TupleDesc arguments; /* of those: the keys, then an array for each NewRows */
	TupleDesc result;
	int state_field;
	int timer_fields[TIMER_KINDS]; /* or NO_FIELD */

	List *output_fields;
	TupleDesc output; /* the keys, then those fields */
	bool is_careful;  /* is each call tried in a subtransaction? */

	/* For a sink that is updated by key. */
	bool last_call_only;	 /* is only that of a key's calls in a batch output? */
	RowConsumer *superseded; /* or NULL: gets each key before its row is output */
} CustomSpec;

static inline bool
custom_has_timers(const CustomSpec *spec, TimerKind kind)
{
	return spec->timer_fields[kind] != NO_FIELD;
}

static inline Oid
custom_state_type(const CustomSpec *spec)
{
	return TupleDescAttr(spec->result, spec->state_field)->atttypid;
}

/* result.c: the position of a field, in any letter case, or NO_FIELD. */
extern int custom_field(TupleDesc result, const char *name);

/* Sets the fields of state and timers from a result that has a state, and checks their types. */
extern void custom_find_fields(CustomSpec *spec);
extern void custom_check_state_type(const CustomSpec *spec, Oid type);
extern void custom_check_has_timers(const CustomSpec *spec, TimerKind kind);

/* Its first store holds the states, and one follows for each kind of timer that it has. */
extern Operator *custom_create(const CustomSpec *spec, RowConsumer *output);

/* A StateReader for each store. */
extern List *custom_readers(const OperatorState *state);

#endif
