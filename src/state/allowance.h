/*
 * How much memory the state of this process's query may take, and for what.
 */
#ifndef STREAMING_ALLOWANCE_H
#define STREAMING_ALLOWANCE_H

#include "state/provider.h"

/* What each part should stay within by evicting or spilling.  Any may be only a few kB, and may change between batches. */
typedef struct StateAllowance
{
	int64 cache;	/* for the caches of all stores together */
	int64 provider; /* for a provider's own buffers, likewise */
	int64 scratch;	/* for what all operators gather in a batch */
} StateAllowance;

extern StateAllowance state_allowance;

/* How many operators gather in scratch memory. */
extern int state_scratch_users;

/* What the caches may take: their own part, and in a query that has no use for it the scratch too. */
extern int64 state_cache_allowance(void);

/* This process's part of the scratch, in the batch that runs. */
extern int64 state_scratch_allowance(void);

/*
 * Sets the allowance and the limits, before stores are opened.  "max_bytes" is
 * the query's max_state_bytes, or not positive.  A session that only reads state
 * gives NULL and 0.
 */
extern void state_allowance_set(const KnownProvider *provider, int64 max_bytes);

/* Follows a change of the settings, or of the number of processes that hold state. */
extern void state_allowance_refresh(void);

/* What a context's owner holds outside it, and keeps up to date. */
typedef struct OutsideMemory
{
	int64 own;
	int64 shared; /* with the process's other stores */
} OutsideMemory;

/*
 * Counts a context and its children as state, until it is reset or deleted.  One
 * within another that is counted is not counted twice.
 */
extern OutsideMemory *state_memory_track(MemoryContext context);

/* How much state another process would load to take over the query. */
extern int64 state_reload_bytes(void);

/*
 * Raises ERRCODE_CONFIGURATION_LIMIT_EXCEEDED if the state, with so many bytes more,
 * is past a limit.  It is cheap enough for each vector, but not for each row.
 */
extern void state_memory_reserve(int64 bytes);

static inline void
state_memory_check(void)
{
	state_memory_reserve(0);
}

#endif
