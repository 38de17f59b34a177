/*
 * The "memory" state provider.
 */
#ifndef STREAMING_MEMORY_H
#define STREAMING_MEMORY_H

#include "state/store.h"

extern const StateProvider memory_state_provider;

#endif
