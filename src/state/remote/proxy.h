/*
 * A durable provider as a partition worker sees it: the leader makes the calls.
 */
#ifndef STREAMING_PROXY_H
#define STREAMING_PROXY_H

#include "streaming/state_provider.h"

/*
 * A table for one store, in the current context.  The leader must have a stand-in
 * for that store.  What get() hands out lasts only as long as the call's context.
 */
extern const StateProvider *proxy_provider_create(const StateProvider *provider);

#endif
