/*
 * How far, by its publisher's clock, a subscription has brought its rows.
 */
#ifndef STREAMING_PUBLISHER_CLOCK_H
#define STREAMING_PUBLISHER_CLOCK_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/*
 * Asks the publishers of these subscriptions for the time, unless that was done a
 * moment ago and nobody waits.  Needs a transaction, which should hold no lock.
 * A failure is only logged.
 */
extern void publisher_clocks_ask(List *subscriptions, bool caller_waits);

/*
 * A later snapshot shows all that they had written before this time.  It is
 * DT_NOBEGIN while that is unknown, and DT_NOEND for an empty list.
 */
extern TimestampTz publisher_clocks_read(List *subscriptions);

#endif
