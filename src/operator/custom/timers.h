/*
 * A key's timers of one kind, and their forms as SQL values.
 */
#ifndef STREAMING_CUSTOM_TIMERS_H
#define STREAMING_CUSTOM_TIMERS_H

#include "datatype/timestamp.h"

/* Distinct and in order.  Memory comes from the current context. */
typedef struct Timers
{
	int count;
	Timestamp *times;
} Timers;

/* Converts between timestamp and timestamptz, in the session's time zone. */
extern Timestamp time_as_type(Timestamp time, Oid from, Oid to);

/* From a time or an array of times, of type "from"; NULL elements are left out. */
extern Timers timers_from_value(Datum value, Oid from, Oid time_type);

/* An array whose elements have type "to". */
extern Datum timers_to_array(Timers timers, Oid time_type, Oid to);

/* A copy of those in (after, until]; of all up to "until", if "after" is NULL. */
extern Timers timers_between(Timers timers, const Timestamp *after, Timestamp until);

extern bool timers_equal(Timers a, Timers b);

#endif
