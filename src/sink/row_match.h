/*
 * How a SINK_WEIGHTED compares rows, other than by their bytes.
 */
#ifndef STREAMING_SINK_ROW_MATCH_H
#define STREAMING_SINK_ROW_MATCH_H

#include "sink/key_index.h"

typedef struct SinkRowMatch SinkRowMatch;

extern SinkRowMatch *sink_row_match_create(const SinkTarget *target, const SinkKeyIndex *index);

/* Are they equal as their types say?  A type that cannot be hashed is compared as text. */
extern bool sink_row_match_equal(SinkRowMatch *match, const SinkRow *a, const SinkRow *b);

/* For rows with the same key: is an UPDATE better than a DELETE and a later INSERT? */
extern bool sink_row_match_may_update(const SinkRowMatch *match, const SinkRow *a, const SinkRow *b);

/* The row's values for a message, with long ones cut short. */
extern char *sink_row_text(const SinkRow *row, TupleDesc desc);

#endif
