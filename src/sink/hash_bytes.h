/*
 * streaming.hash_bytes(), which lets an index hash a type that has no hash function.
 */
#ifndef STREAMING_SINK_HASH_BYTES_H
#define STREAMING_SINK_HASH_BYTES_H

#include "nodes/primnodes.h"

#define HASH_BYTES_NAME "hash_bytes"

/* What the function gives for a value that is not NULL.  Indexes store it, so it must never change. */
extern int32 sink_hash_bytes(Datum value, Oid oid);

/* If the expression is a call of the function, its argument; else NULL. */
extern Node *sink_hash_bytes_argument(Node *expression);

#endif
