/* Memory, a lock, time and the environment, from the operating system. */
#ifndef PROA_BASE_SYSTEM_H
#define PROA_BASE_SYSTEM_H

#include "base/clock.h"
#include "base/common.h"

/* Memory aligned to a cache line. Large blocks come straight from the system, on huge pages where
 * it has them, and go straight back. NULL if memory runs out. */
void *proa_memory_allocate(size_t bytes);
void proa_memory_release(void *memory, size_t bytes);

/* The process's one lock, for work that takes a moment and calls nothing else. A fork waits for it,
 * so the child finds whole what it guards. */
void proa_lock(void);
void proa_unlock(void);

/* What one core can count on in its second-level cache. */
int64_t proa_cache_bytes(void);

void proa_sleep_ms(int ms);

/* NULL if the variable is unset or empty. */
const char *proa_environment(const char *name);

#endif
