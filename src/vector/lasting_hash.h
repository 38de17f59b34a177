/*
 * A hash of a value's bytes that leaves out the OIDs in it, and so can be stored.
 */
#ifndef STREAMING_LASTING_HASH_H
#define STREAMING_LASTING_HASH_H

/* Identical values have equal hashes, also after a restore.  Allocates in the current context. */
extern uint64 lasting_hash(Oid type, Datum value);

/* The same with the OIDs in it, which tells more values apart, and lasts until a restore. */
extern uint64 hash_with_oids(Oid type, Datum value);

#endif
