/*
 * Transition states that another major version of PostgreSQL has written.
 */
#ifndef STREAMING_AGGREGATE_UPGRADE_H
#define STREAMING_AGGREGATE_UPGRADE_H

#include "lib/stringinfo.h"

/* Does this deserialization function take what its counterpart in that major gave? */
extern bool upgrade_can_deserialize(Oid deserialize, int64 major);

/*
 * Reads the state that an aggregate had while it was of an SQL type, and gives
 * today's serial form of it.  NULL if the aggregate never had such a state.
 */
extern bytea *upgrade_value_to_serial(Oid aggregate, StringInfo in);

#endif
