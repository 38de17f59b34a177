/*
 * Sharing one limit of memory between the queries of all databases.
 */
#ifndef STREAMING_MEMORY_CLAIM_H
#define STREAMING_MEMORY_CLAIM_H

#include "runtime/slot.h"

/* Other workers see the claims of a process that has a slot. */
extern void memory_claim_attach(Slot *slot);

/*
 * Says that this process's query needs so many bytes.  Returns false if all claims
 * together pass the limit and this one must give way, and sets *others to the rest.
 */
extern bool memory_claim(int64 bytes, int64 limit, int64 *others);

#endif
