#include "scaling.h"

static const int cores[FORECASTS] = {1, 16, 64};

enum { MOST_RUNS = 5 };

/* The first run of each allocates, and so is only ever a last resort. */
status forecast_scaling(session *s, int runs, scaling *out) {
    for (int i = 0; i < FORECASTS; i++)
        for (int run = 0; run <= runs && run <= MOST_RUNS; run++) {
            proa_error error;
            proa_forecast forecast;
            if (proa_forecast_run(s->context, cores[i], s->inputs, s->input_count, &forecast,
                                  &error))
                return FAIL_WITH(error);
            if (run && forecast.predicted_ns >= out->forecasts[i].predicted_ns) continue;
            out->forecasts[i] = forecast;
            profile_capture(&out->layers[i], s->context);
        }
    return DONE;
}

void scaling_free(scaling *s) {
    for (int i = 0; i < FORECASTS; i++) profile_free(&s->layers[i]);
}

static double ratio(int64_t a, int64_t b) {
    return b ? (double)a / (double)b : 0;
}

static double serial_share(const scaling *s, int i) {
    return ratio(s->forecasts[i].serial_ns, s->forecasts[0].predicted_ns);
}

static double speed_up(const scaling *s, int i) {
    return ratio(s->forecasts[0].predicted_ns, s->forecasts[i].predicted_ns);
}

void scaling_print(const scaling *s) {
    puts("\ncores  serial  barriers  predicted ms  speed-up  where the time would go");
    for (int i = 1; i < FORECASTS; i++) {
        printf("%5d %6.1f%% %9lld %13.3f %8.1fx  ", cores[i], 100 * serial_share(s, i),
               (long long)s->forecasts[i].barriers, (double)s->forecasts[i].predicted_ns / 1e6,
               speed_up(s, i));
        profile_print_chief_kernels(&s->layers[i]);
    }
}

json_t *scaling_json(const scaling *s) {
    json_t *list = json_array();
    for (int i = 1; i < FORECASTS; i++) {
        const proa_forecast *f = &s->forecasts[i];
        json_t *row = json_pack("{s:i, s:f, s:I, s:f, s:f, s:o}", "cores", cores[i], "serial_share",
                                serial_share(s, i), "barriers", (json_int_t)f->barriers,
                                "predicted_ms", (double)f->predicted_ns / 1e6, "speed_up",
                                speed_up(s, i), "layers", profile_json(&s->layers[i]));
        list = with_item(list, row);
    }
    return list;
}
