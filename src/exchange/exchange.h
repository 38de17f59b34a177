/*
 * An exchange: the operator that takes rows to the member of a crew that is to have them.
 * It finishes when all members' rows have come.  In a batch that is not shared, it passes them on.
 */
#ifndef STREAMING_EXCHANGE_H
#define STREAMING_EXCHANGE_H

#include "exchange/traffic.h"
#include "operator/operator.h"

typedef struct ExchangeSpec
{
	int number; /* of its port */
	TupleDesc columns;
	Bitmapset *carried; /* the columns that are read after it, from 0 */
	Meter *meter;		/* of the step that takes them */

	/* Rows go to the holders of this state, by the key that starts at a column.  With NULL, to the leader. */
	const OperatorState *state;
	int first_key;
	int partitions;

	Traffic *const *traffic; /* points to NULL unless the batch is shared */
} ExchangeSpec;

extern Operator *exchange_create(const ExchangeSpec *spec, RowConsumer *output);
extern Port *exchange_port(Operator *exchange);

/* Can workers hold some of this state? */
extern bool state_is_spread(const OperatorState *state);

/* How many members, from the leader on, hold some of it in a shared batch.  It may be NULL. */
extern int holders_of(const OperatorState *state);

#endif
