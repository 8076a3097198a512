/* Fetches models from the Hugging Face hub into a cache, for the command and the Python package.
 * It lies outside libproa, which never opens a socket. docs/hub.md describes the names, the cache
 * and the environment. While a file arrives, there is a progress bar if stderr is a terminal. */
#ifndef PROA_HUB_HUB_H
#define PROA_HUB_HUB_H

#include <proa/proa.h>

/* Asked often, on the calling thread, whether to give up with PROA_CANCELLED. It may be zeroed. */
typedef struct proa_hub_interrupt {
    bool (*should_stop)(void *user);
    void *user;
} proa_hub_interrupt;

/* Brings [hf:]OWNER/NAME[@REVISION][/PATH] up to date in the cache, and gives the path of its
 * program there, which the caller frees. */
PROA_NODISCARD proa_code proa_hub_pull(const char *name, proa_hub_interrupt interrupt,
                                       char **out_path, proa_error *error);

/* Gives the path to load `model` from, which the caller frees. That is a copy of `model` unless it
 * starts with "hf:", and then it is pulled only if it never has been. */
PROA_NODISCARD proa_code proa_hub_locate(const char *model, proa_hub_interrupt interrupt,
                                         char **out_path, proa_error *error);

#endif
