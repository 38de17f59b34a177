/*
 * Channels: a queue of messages from each member of a crew to each, for one batch.
 *
 * A sender never waits.  Its messages lie in its ring of shared memory, and those
 * that do not fit there go to a temporary file.
 */
#ifndef STREAMING_CHANNEL_H
#define STREAMING_CHANNEL_H

typedef struct Channels Channels;

/* The leader calls it once for each crew. */
extern void channels_allocate_rings(void);

/* The leader sets up zeroed shared memory of this size, before any member opens it. */
extern Size channels_shared_size(void);
extern void channels_set_up(void *shared);

/* In the current context.  Close them once all that was sent to this member has been taken. */
extern Channels *channels_open(void *shared);
extern void channels_close(Channels *channels);

/* A size above which messages should be cut, if they can be. */
extern Size channels_message_limit(const Channels *channels);

/* Aligned room for a message, which the second call sends.  The receiver is not woken. */
extern void *channel_reserve(Channels *channels, Size size);
extern void channel_send(Channels *channels, int receiver);

/* The first message from a sender, or NULL.  It may be written to, and lasts until it is dropped. */
extern void *channel_peek(Channels *channels, int sender);
extern void channel_drop(Channels *channels, int sender);

/* Is this member's ring more than half full?  If so, it is woken as its messages are dropped. */
extern bool channels_are_congested(Channels *channels);

#endif
