/*
 * The inside of a set of aggregates.
 */
#ifndef STREAMING_AGGREGATES_SET_H
#define STREAMING_AGGREGATES_SET_H

#include "operator/aggregate_set.h"
#include "operator/aggregates/support.h"

#define FORMAT_NATIVE 1
#define FORMAT_GENERAL 2

/* Added to either where a bit for each aggregate follows, set for those that the group lacks. */
#define FORMAT_PARTIAL 16

/* Where an argument or a filter comes from. */
typedef struct Operand
{
	int column; /* -1 for a constant */
	Vector constant;
} Operand;

typedef struct Member
{
	Aggregate *aggregate;
	SupportFunctions *support;
	int narguments; /* with the sort keys that are not arguments, which come last */
	int ndirect;
	Operand *arguments;
	Operand *direct;
	Operand *filter; /* or NULL */
} Member;

struct AggregateSet
{
	MemoryContext context;
	int nmembers;
	Member *members;
	Size live_size;
	uint8 format;
	Size absence_bytes; /* at the start of a live state; 0 if no group can lack an aggregate */

	AggregateMemory memory;
	MemoryContext stored_memory;
	MemoryContext result_memory;

	/* Where support functions last ran, and so took what their callbacks release. */
	LocalTransactionId transaction;
	SubTransactionId subtransaction;

	/* Scratch space for one member's rows. */
	Vector *views;
	Vector *rooms;
	uint16 selection[VECTOR_ROWS];
	char *selected_live[VECTOR_ROWS];
	int64 selected_weights[VECTOR_ROWS];
};

/* Switches to the call memory, and returns the caller's. */
extern MemoryContext aggregate_set_enter(AggregateSet *set);

static inline bool
is_absent(const char *bits, int member)
{
	return ((uint8) bits[member / BITS_PER_BYTE] >> (member % BITS_PER_BYTE) & 1) != 0;
}

/* absence.c */
extern void absence_merge(const AggregateSet *set, char **into, char **from, int count);
extern void absence_finalize(AggregateSet *set, int member, char **live, int count, Vector *result);

#endif
