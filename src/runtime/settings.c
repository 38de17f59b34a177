/*
 * The streaming.* settings.
 */
#include "postgres.h"

#include <limits.h>

#include "miscadmin.h"
#include "utils/guc.h"

#include "runtime/settings.h"

/*
 * By default, room is left for our launcher, logical replication's, and two
 * processes of a subscription or a parallel query, unless the server has very few.
 */
#define PROCESSES_LEFT 4
#define LEAST_DEFAULT_WORKERS 4

bool setting_vectorize = true;
bool debug_partition_workers = false;
int setting_default_partitions = 1;
bool setting_simd = true;
int setting_max_running_queries = 1000;
int setting_state_cache_size = 256 * 1024;
int setting_max_state_memory = -1;
int setting_listener_timeout = 10000;
static int max_workers = -1;

void
settings_define(void)
{
	DefineCustomBoolVariable("streaming.vectorize",
							 "Runs streaming queries with vector kernels where there are any.",
							 "When off, PostgreSQL's own functions compute everything. The results are the same.",
							 &setting_vectorize, true, PGC_USERSET, 0, NULL, NULL, NULL);

	DefineCustomIntVariable("streaming.default_partitions",
							"Sets the partitions of new streaming queries that give no number.",
							NULL, &setting_default_partitions, 1, 1, MAX_PARTITIONS, PGC_USERSET, 0, NULL, NULL, NULL);

	DefineCustomBoolVariable("streaming.debug_partition_workers",
							 "Shares every batch with the partition workers, however small it is.",
							 "It also checks that each key reaches the process that holds it. It is meant for tests.",
							 &debug_partition_workers, false, PGC_SUSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);

	DefineCustomBoolVariable("streaming.simd",
							 "Uses the processor's wider vector instructions, if it has them.",
							 "When off, portable code computes the same results.",
							 &setting_simd, true, PGC_SUSET, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);

	DefineCustomIntVariable("streaming.max_workers",
							"Sets how many background processes the streaming queries of all databases share.",
							"-1 means four fewer than max_worker_processes, but at least four.",
							&max_workers, -1, -1, 65536, PGC_SIGHUP, 0, NULL, NULL, NULL);

	DefineCustomIntVariable("streaming.state_cache_size",
							"Sets the memory that each query takes for state that is kept on disk.",
							"It covers the cache, the provider's buffers and what operators gather in a batch.",
							&setting_state_cache_size, 256 * 1024, 64, MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);

	DefineCustomIntVariable("streaming.max_state_memory",
							"Sets the memory that all queries together may take for state that is kept in memory.",
							"Past it, the largest fails. -1 means half of what the system gives the server, apart from shared memory.",
							&setting_max_state_memory, -1, -1, MAX_KILOBYTES, PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);

	DefineCustomIntVariable("streaming.listener_timeout",
							"Sets how long a listener may take over one event.",
							"Past it, the listener's process is terminated, and the event is lost.",
							&setting_listener_timeout, 10000, 1, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);

	/* The server accepts a setting of this kind only while it starts. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	DefineCustomIntVariable("streaming.max_running_queries",
							"Sets how many streaming queries can be started at once, in all databases.",
							NULL, &setting_max_running_queries, 1000, 1, 65536, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("streaming");
}

int
setting_worker_limit(void)
{
	return max_workers >= 0 ? max_workers : Max(max_worker_processes - PROCESSES_LEFT, LEAST_DEFAULT_WORKERS);
}
