#include "hub/progress.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { MAX_NAME = 28, MAX_BAR = 30 };

static int terminal_width(void) {
    struct winsize size;
    return !ioctl(STDERR_FILENO, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : 80;
}

static int write_figures(const proa_progress *bar, double share, char *out, size_t size) {
    double rate = (double)(bar->done - bar->first) / (bar->drawn - bar->started + 1e-6);
    if (!bar->unit)
        return snprintf(out, size, "%3d%% of %6.1f MB %6.1f MB/s", (int)(100 * share),
                        (double)bar->total / 1e6, rate / 1e6);
    int used =
        snprintf(out, size, "%" PRId64 " of %" PRId64 " %s", bar->done, bar->total, bar->unit);
    if (rate <= 0) return used;
    int64_t seconds = (int64_t)((double)(bar->total - bar->done) / rate);
    return used + snprintf(out + used, size - (size_t)used, ", %" PRId64 ":%02d left", seconds / 60,
                           (int)(seconds % 60));
}

static void draw(proa_progress *bar) {
    bar->drawn = proa_now_seconds();
    double share = bar->total ? (double)bar->done / (double)bar->total : 1;
    char figures[96], filled[MAX_BAR + 1] = "", line[MAX_NAME + MAX_BAR + sizeof figures + 8];
    int used = write_figures(bar, share, figures, sizeof figures);
    int room = terminal_width() - 1; /* a line that wraps cannot be drawn over */
    int width = (int)proa_limit(room - used - MAX_NAME - (int)strlen(" [] "), 0, MAX_BAR);
    memset(filled, '#', (size_t)(share * width));

    const char *name = bar->name + proa_max((int64_t)strlen(bar->name) - MAX_NAME, 0);
    while ((*name & 0xC0) == 0x80) name++; /* keep UTF-8 whole */
    snprintf(line, sizeof line, "%-*.*s [%-*s] %s", MAX_NAME, MAX_NAME, name, width, filled,
             figures);
    fprintf(stderr, "\r%.*s", room, line);
}

proa_progress proa_progress_start(const char *name, int64_t done, int64_t total) {
    return (proa_progress){
        name, done, done, total, proa_now_seconds(), .is_shown = isatty(STDERR_FILENO)};
}

void proa_progress_move(proa_progress *bar, int64_t done) {
    if (done < bar->done) bar->first = 0; /* it has started over */
    bar->done = done;
    if (bar->is_shown && proa_now_seconds() - bar->drawn > 0.1) draw(bar);
}

void proa_progress_end(proa_progress *bar) {
    if (!bar->drawn) return;
    draw(bar);
    fputc('\n', stderr);
}

void proa_progress_hide(proa_progress *bar) {
    if (bar->drawn) fprintf(stderr, "\r%*s\r", terminal_width() - 1, "");
    bar->drawn = 0;
}
