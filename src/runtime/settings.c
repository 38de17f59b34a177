/*
 * The streaming.* settings.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "runtime/settings.h"

bool setting_vectorize = true;
int setting_max_running_queries = 256;

void
settings_define(void)
{
	DefineCustomBoolVariable("streaming.vectorize",
							 "Runs streaming queries with vector kernels where there are any.",
							 "When off, PostgreSQL's own functions compute everything. The results are the same.",
							 &setting_vectorize, true, PGC_USERSET, 0, NULL, NULL, NULL);

	/* The server accepts a setting of this kind only while it starts. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	DefineCustomIntVariable("streaming.max_running_queries",
							"Sets how many streaming queries can be started at once, in all databases.",
							NULL, &setting_max_running_queries, 256, 1, 65536, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("streaming");
}
