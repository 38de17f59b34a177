/*
 * Refusing, on one server, what a fan-out's other servers would not follow.
 */
#ifndef STREAMING_FAN_OUT_GUARD_H
#define STREAMING_FAN_OUT_GUARD_H

#include "catalog/definition.h"

/* "action" is as for streaming.fan_out_guard_query(). */
extern void fan_out_guard_query(const Definition *definition, const char *action);

/* Before the extension is dropped. */
extern void fan_out_guard_extension(void);

#endif
