#include "exec/streams.h"

#include "exec/courier.h"

static const proa_device *device_of(const proa_context *context) {
    return context->plan->places[PROA_DEVICE];
}

proa_code proa_open_streams(proa_context *context, proa_error *error) {
    const proa_plan *plan = context->plan;
    if (plan->exchange_lane &&
        !(context->tickets = PROA_NEW(&context->heap, int64_t, (size_t)plan->event_count)))
        return proa_fail_memory(error);
    if (!proa_has_streams(plan)) return PROA_OK;
    if (!(context->events = PROA_NEW(&context->heap, void *, (size_t)plan->event_count)))
        return proa_fail_memory(error);
    void *made;
    for (int lane = PROA_DEVICE; lane < plan->lane_count; lane++) {
        PROA_TRY(PROA_ASK(device_of(context), error, create_stream, &made));
        context->streams[lane] = made;
    }
    while (context->event_count < plan->event_count) {
        PROA_TRY(PROA_ASK(device_of(context), error, create_event, &made));
        context->events[context->event_count++] = made;
    }
    return PROA_OK;
}

void proa_close_streams(proa_context *context) {
    const proa_device *device = device_of(context);
    for (int i = 0; i < context->event_count; i++)
        device->driver.destroy_event(device->context, context->events[i]);
    for (int lane = 0; lane < context->plan->lane_count; lane++)
        if (context->streams[lane])
            device->driver.destroy_stream(device->context, context->streams[lane]);
}

proa_code proa_abandon_run(proa_context *context, const proa_error *cause) {
    proa_error later;
    if (context->tickets) proa_courier_wait(proa_courier_ticket());
    for (int lane = 0; lane < context->plan->lane_count; lane++)
        if (context->streams[lane])
            (void)PROA_ASK(device_of(context), &later, synchronize, context->streams[lane]);
    if (!context->run.has_failed) *context->run.error = *cause;
    return context->run.error->code;
}

proa_code proa_await_events(proa_context *context, const proa_step *step) {
    proa_error error;
    for (int i = 0; i < step->waits.count; i++)
        if (context->tickets)
            proa_courier_wait(context->tickets[step->waits.items[i]]);
        else if (PROA_ASK(device_of(context), &error, wait, context->streams[step->lane],
                          context->events[step->waits.items[i]]))
            return proa_abandon_run(context, &error);
    return proa_check_kernels(context);
}

proa_code proa_record_event(proa_context *context, const proa_step *step) {
    proa_error error;
    if (context->tickets)
        context->tickets[step->event] = proa_courier_ticket();
    else if (PROA_ASK(device_of(context), &error, record, context->streams[step->lane],
                      context->events[step->event]))
        return proa_abandon_run(context, &error);
    return PROA_OK;
}

proa_code proa_join_lanes(proa_context *context, unsigned lanes) {
    proa_error error;
    if (context->tickets && lanes >> context->plan->exchange_lane & 1)
        proa_courier_wait(proa_courier_ticket());
    for (int lane = 0; lanes >> lane; lane++)
        if (lanes >> lane & 1 && context->streams[lane] &&
            PROA_ASK(device_of(context), &error, synchronize, context->streams[lane]))
            return proa_abandon_run(context, &error);
    return proa_check_kernels(context);
}
