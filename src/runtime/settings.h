/*
 * The streaming.* settings.
 */
#ifndef STREAMING_SETTINGS_H
#define STREAMING_SETTINGS_H

/* So that a set of partitions is the bits of a uint64. */
#define MAX_PARTITIONS 64

extern bool setting_vectorize;
extern bool debug_partition_workers; /* must every batch be shared, however small? */
extern int setting_default_partitions;
extern bool setting_simd;
extern int setting_max_running_queries;
extern int setting_listener_timeout; /* in ms */

/* In kB. */
extern int setting_state_cache_size;
extern int setting_max_state_memory; /* -1 to go by the machine */

extern void settings_define(void);

/* streaming.max_workers, with -1 worked out. */
extern int setting_worker_limit(void);

#endif
