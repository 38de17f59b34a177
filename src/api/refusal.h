/*
 * Naming the queries in the server's refusals, which know only of their views.
 */
#ifndef STREAMING_REFUSAL_H
#define STREAMING_REFUSAL_H

#include "nodes/pg_list.h"

#include "runtime/compat.h"

extern void refusals_install_hook(void);

/* Notes what the server calls each query's views.  After an error the catalogs could not be read. */
extern List *refusal_prepare(void);

/* For PG_CATCH: raises the error again, with the names of any queries whose views it mentions. */
pg_noreturn extern void refusal_rethrow(List *aliases, MemoryContext context);

#endif
