/* Finds accesses to memory that streams and events leave in no order. It is told of work as that is
 * queued, so what it finds does not depend on timing. It knows nothing of the plan. */
#ifndef PROA_TESTS_RACES_H
#define PROA_TESTS_RACES_H

#include "graph/op.h"

enum { HOST_AGENT, MOST_AGENTS = 16 };

/* For each agent, the tick of its latest access that has come before. */
typedef struct history {
    int64_t ticks[MOST_AGENTS];
} history;

typedef struct race_finder {
    history agents[MOST_AGENTS];
    int64_t tick;
    struct access *pending; /* those that the host has not seen finish */
    int pending_count, room, races;
} race_finder;

void note_bytes(race_finder *finder, int agent, const void *data, size_t size, bool writes);
void note_launch(race_finder *finder, int agent, const proa_launch *launch);

/* What an event would stand for if it were recorded now, and a wait for that. */
history history_of(race_finder *finder, int agent);
void learn(race_finder *finder, int agent, const history *news);

#endif
