/*
 * Guards on what Citus does to the tables of queries.
 */
#ifndef STREAMING_SHARD_GUARD_H
#define STREAMING_SHARD_GUARD_H

/* For _PG_init().  Does nothing unless Citus is loaded, which always comes first. */
extern void shard_guard_install_hook(void);

#endif
