/*
 * Whether keys that differ in the query still differ in the sink's column.
 */
#ifndef STREAMING_SINK_KEY_CAST_H
#define STREAMING_SINK_KEY_CAST_H

#include "catalog/pg_attribute.h"

/* False also if that is not known. */
extern bool sink_cast_keeps_keys_apart(Form_pg_attribute from, Form_pg_attribute to);

#endif
