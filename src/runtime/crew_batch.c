/*
 * What a crew's members share while they run a batch.
 */
#include "postgres.h"

#include "runtime/crew_state.h"

bool
crew_shares_batch(void)
{
	return crew != NULL && crew->in_batch;
}

volatile int64 *
crew_state_bytes(int member)
{
	return &crew->shared->members[member].state_bytes;
}

dsa_area *
crew_area(void)
{
	return crew->area;
}

SharedFileSet *
crew_files(void)
{
	return &crew->shared->files;
}

void
crew_note_overflow(void)
{
	crew->shared->overflowed = true;
}

bool
crew_has_overflowed(void)
{
	return crew_shares_batch() && crew->shared->overflowed;
}

void *
crew_post(CrewTopic topic, Size size)
{
	Assert(crew->member == CREW_LEADER && crew->in_batch && !DsaPointerIsValid(crew->shared->posts[topic]));
	crew->shared->posts[topic] = dsa_allocate_extended(crew->area, Max(size, 1), DSA_ALLOC_HUGE | DSA_ALLOC_ZERO);
	return crew_posted(topic);
}

void *
crew_posted(CrewTopic topic)
{
	return crew_shares_batch() ? dsa_get_address(crew->area, crew->shared->posts[topic]) : NULL;
}

void
crew_begin_batch(void)
{
	crew->in_batch = true;
	crew->leavers = 0;
	crew->shared->overflowed = false;
}

void
crew_end_batch(void)
{
	while (crew->leavers < crew_size() - 1)
		crew_wait();
	for (int topic = 0; topic < CREW_TOPICS; topic++)
	{
		if (DsaPointerIsValid(crew->shared->posts[topic]))
			dsa_free(crew->area, crew->shared->posts[topic]);
		crew->shared->posts[topic] = InvalidDsaPointer;
	}
	crew->in_batch = false;
}
