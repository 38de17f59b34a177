/*
 * Recognising a session that plays back a dump.
 */
#ifndef STREAMING_RESTORING_H
#define STREAMING_RESTORING_H

#include "catalog/namespace.h"
#include "utils/guc.h"

/*
 * Every dump starts by making these two settings, and nothing else marks one.
 * Any role can make them too, so they must never grant anything by themselves.
 */
static inline bool
session_is_restoring(void)
{
	return !check_function_bodies && namespace_search_path[0] == '\0';
}

#endif
