/*
 * What differs between PostgreSQL's major versions, in the newest signature.
 */
#ifndef STREAMING_COMPAT_H
#define STREAMING_COMPAT_H

#include "fmgr.h"
#include "utils/acl.h"
#include "utils/regproc.h"
#include "utils/relcache.h"
#include "utils/wait_event.h"

/* Before 16, PG_FUNCTION_INFO_V1 does not export the function itself. */
#define SQL_FUNCTION(name)                           \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS); \
	PG_FUNCTION_INFO_V1(name)

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#else
#define stringToQualifiedNameList(string, escontext) stringToQualifiedNameList(string)
#endif

#if PG_VERSION_NUM < 170000
#define WaitEventExtensionNew(name) PG_WAIT_EXTENSION
#endif

#if PG_VERSION_NUM < 180000
#define pg_noreturn _Noreturn
#define RelationGetPrimaryKeyIndex(relation, deferrable_ok) RelationGetPrimaryKeyIndex(relation)
#endif

#endif
