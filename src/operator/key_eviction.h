/*
 * Eviction for an operator over weighted rows, which knows nothing of time.
 *
 * One column of its key follows the watermark.  All that it stores under a key
 * expires with that time, silently, so its output stays in the result.  Changes
 * to an expired key are late, whether they add a row or take one back.
 */
#ifndef STREAMING_KEY_EVICTION_H
#define STREAMING_KEY_EVICTION_H

#include "operator/expiry.h"

/*
 * An operator that must begin and finish after the one that has "state".  The keys
 * of that one's stores start with its own, whose column "expiry" names.
 */
extern Operator *key_eviction_create(OperatorState *state, Expiry expiry);

/* Drops the late rows of an input, whose key starts at column "first_key". */
extern RowConsumer *key_eviction_input(Operator *self, TupleDesc columns, int first_key, RowConsumer *output);

#endif
