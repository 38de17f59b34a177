/*
 * Classes of the server's types.
 */
#ifndef STREAMING_RUNTIME_TYPES_H
#define STREAMING_RUNTIME_TYPES_H

#include "catalog/pg_type.h"

static inline bool
type_is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

#endif
