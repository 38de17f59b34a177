/*
 * Making workers give way to DDL and maintenance.
 */
#ifndef STREAMING_MAINTENANCE_H
#define STREAMING_MAINTENANCE_H

#include "datatype/timestamp.h"

/* For the launcher: cancels the batches that keep others waiting.  Returns when to call it again. */
extern TimestampTz maintenance_clear_way(void);

#endif
