/*
 * Items, which are what a tree holds, and their order.
 */
#ifndef STREAMING_BTREE_ITEM_H
#define STREAMING_BTREE_ITEM_H

#include "common/hashfn.h"

#include "streaming/state_provider.h"

#define KEY_HASH_BITS 48

/* Orders items, before their keys' bytes do. */
typedef struct Place
{
	int64 due; /* the entry's expiry in the tree of expiries, else 0 */
	int64 hash;
	StatePosition position;
} Place;

#define FIRST_POSITION ((StatePosition){PG_INT64_MIN, PG_INT64_MIN})
#define FIRST_PLACE ((Place){PG_INT64_MIN, PG_INT64_MIN, FIRST_POSITION})

typedef struct TreeItem
{
	Place place;
	int64 expiry;	   /* STATE_ABSENT in a tombstone, which hides older items of its place and key */
	const char *bytes; /* the key, then the value */
	uint32 key_length;
	uint32 value_length;
} TreeItem;

/* It is stored.  The server keeps this function as it is, for its hash partitions. */
static inline int64
key_hash(ProviderBytes key)
{
	return (int64) (hash_bytes_extended((const unsigned char *) key.data, (int) key.length, 0) >> (64 - KEY_HASH_BITS));
}

static inline int
place_compare(const Place *a, const Place *b)
{
	if (a->due != b->due)
		return a->due < b->due ? -1 : 1;
	if (a->hash != b->hash)
		return a->hash < b->hash ? -1 : 1;
	if (a->position.major != b->position.major)
		return a->position.major < b->position.major ? -1 : 1;
	return (a->position.minor > b->position.minor) - (a->position.minor < b->position.minor);
}

static inline int
item_compare(const TreeItem *a, const TreeItem *b)
{
	int order = place_compare(&a->place, &b->place);

	if (order != 0)
		return order;
	if (a->key_length != b->key_length)
		return a->key_length < b->key_length ? -1 : 1;
	return memcmp(a->bytes, b->bytes, a->key_length);
}

static inline ProviderBytes
item_key(const TreeItem *item)
{
	return (ProviderBytes){item->bytes, item->key_length};
}

static inline ProviderBytes
item_value(const TreeItem *item)
{
	return (ProviderBytes){item->bytes + item->key_length, item->value_length};
}

static inline bool
item_has_key(const TreeItem *item, ProviderBytes key)
{
	return item->key_length == key.length && memcmp(item->bytes, key.data, key.length) == 0;
}

/* What an item costs to merge, in bytes. */
#define ITEM_BASE_WEIGHT 32

static inline int64
item_weight(const TreeItem *item)
{
	return (int64) ITEM_BASE_WEIGHT + item->key_length + item->value_length;
}

#endif
