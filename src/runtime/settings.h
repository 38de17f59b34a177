/*
 * The streaming.* settings.
 */
#ifndef STREAMING_SETTINGS_H
#define STREAMING_SETTINGS_H

extern bool setting_vectorize;
extern int setting_max_running_queries;

extern void settings_define(void);

/* streaming.max_workers, with -1 worked out. */
extern int setting_worker_limit(void);

#endif
