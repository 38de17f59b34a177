/*
 * Hearing of changes to relations.  The server has room for only ten relcache
 * callbacks, of which it takes up to four and Citus five, so ours share one.
 */
#ifndef STREAMING_RELATION_WATCH_H
#define STREAMING_RELATION_WATCH_H

#include "utils/inval.h"

/* Like CacheRegisterRelcacheCallback(): it lasts as long as the process. */
extern void relation_watch(RelcacheCallbackFunction function, Datum argument);

#endif
