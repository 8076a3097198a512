/* proa_train, for Python. */
#include "native.h"
#include "train/console.h"

#include <math.h>

typedef struct watcher {
    long_call call;
    int shows_progress;
    proa_console console;
    PyObject *on_step; /* or None */
    int64_t step;      /* the last that it has been told of; -1 until the run begins */
    PyObject *result;
} watcher;

static PyObject *describe_score(proa_score score) {
    if (isnan(score.loss)) Py_RETURN_NONE;
    return Py_BuildValue("ddd", score.loss, score.accuracy, score.error_rate);
}

static PyObject *describe_run(const proa_train_status *s) {
    PyObject *history = PyList_New(0);
    for (size_t i = 0; history && i < s->history_count; i++)
        history = with_item(history, Py_BuildValue("NN", describe_score(s->history[i].training),
                                                   describe_score(s->history[i].validation)));
    return Py_BuildValue("N(LLLLLLL)", history, (long long)s->total, (long long)s->training_rows,
                         (long long)s->validation_rows, (long long)s->classes,
                         (long long)s->new_classes, (long long)s->trained_weights,
                         (long long)s->frozen_weights);
}

static void tell_python(watcher *w, const proa_train_status *s) {
    PyEval_RestoreThread(w->call.thread);
    if (s->stage == PROA_TRAIN_FINISHED)
        w->result = describe_run(s);
    else
        Py_XDECREF(PyObject_CallFunction(w->on_step, "LLN", (long long)s->done, (long long)s->total,
                                         describe_score(s->running)));
    w->call.has_raised = PyErr_Occurred() != NULL;
    w->call.thread = PyEval_SaveThread();
}

static bool watch(void *user, const proa_train_status *s) {
    watcher *w = user;
    if (w->shows_progress) proa_console_show(&w->console, s);
    bool has_stepped = w->step >= 0 && s->done > w->step;
    if (s->stage != PROA_TRAIN_CHECKING) w->step = s->done;
    if (!w->call.has_raised &&
        (s->stage == PROA_TRAIN_FINISHED || (has_stepped && w->on_step != Py_None)))
        tell_python(w, s);
    return has_signal_raised(&w->call);
}

static PyObject *train(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *model, *output;
    proa_options options;
    proa_train_options t = PROA_TRAIN_OPTIONS_INIT;
    watcher w = {.step = -1};
    long long seed, warmup;
    int adds_classes, method, shards, resumes;
    if (!PyArg_ParseTuple(
            arguments, "yyO&pO(yO&dO&O&O&ps)(iiiL)(idLddpO&)(pd)", &model, &output, parse_options,
            &options, &w.shows_progress, &w.on_step, &t.data, parse_optional_path, &t.validation,
            &t.validation_share, parse_optional_path, &t.images, parse_optional_path, &t.dictionary,
            parse_optional_path, &t.classes, &adds_classes, &t.freeze, &t.epochs, &t.batch,
            &t.max_width, &seed, &method, &t.learning_rate, &warmup, &t.weight_decay, &t.clip_norm,
            &shards, parse_dtype, &t.gradient_dtype, &resumes, &t.checkpoint_seconds))
        return NULL;
    t.add_classes = adds_classes;
    t.seed = seed;
    t.method = (proa_method)method;
    t.warmup_steps = warmup;
    t.shard = shards;
    t.resume = resumes;
    t.report = watch;
    t.user = &w;

    proa_error error;
    w.call = begin_long_call();
    proa_code code = proa_train(model, output, &t, &options, &error);
    proa_progress_hide(&w.console.bar);
    PyEval_RestoreThread(w.call.thread);
    if (!code && !w.call.has_raised) return w.result;
    Py_XDECREF(w.result);
    return raise_error(&error);
}

PyMethodDef train_functions[] = {{"train", train, METH_VARARGS, NULL}, {0}};
