/* Engines whose tables are all that matters about them. */
#include <proa/plugin.h>

static bool claims(const proa_node *node) {
    (void)node;
    return false;
}

static proa_code create(const proa_subgraph *subgraph, void *device, void **out_state,
                        proa_error *error) {
    (void)subgraph, (void)device, (void)out_state, (void)error;
    return PROA_INTERNAL;
}

static void destroy(void *state) {
    (void)state;
}

static proa_code execute(void *executable, const proa_launch *launch, proa_error *error) {
    (void)executable, (void)launch, (void)error;
    return PROA_INTERNAL;
}

static const proa_engine old = {offsetof(proa_engine, create), "old", .claims = claims, create};
static const proa_engine lame = {sizeof lame, "lame", NULL,    true,
                                 claims,      create, destroy, .execute = execute};
static const proa_engine remote = {sizeof remote, "remote", "xpu-sim", false,
                                   claims,        create,   destroy,   .execute = execute};

const proa_plugin *proa_plugin_entry(const proa_host *host) {
    static const proa_engine *const engines[] = {&old, &lame, &remote, NULL};
    static const proa_plugin plugin = {sizeof plugin, PROA_ABI, .engines = engines};
    (void)host;
    return &plugin;
}
