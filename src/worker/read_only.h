/*
 * Which transactions of other sessions can no longer write.
 */
#ifndef STREAMING_READ_ONLY_H
#define STREAMING_READ_ONLY_H

#include "datatype/timestamp.h"
#include "storage/proc.h"

extern void read_only_install_hooks(void);

/* Has the process's open transaction written nothing, and is it bound to stay so? */
extern bool transaction_is_read_only(const PGPROC *process);

/* Of such a process: is the statement that came at this time known to be the only one of its string? */
extern bool statement_came_alone(const PGPROC *process, TimestampTz came_at);

#endif
