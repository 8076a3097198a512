/* The OCR pipeline, for Python, which holds it in a capsule. */
#include "native.h"

#include "hub/ocr.h"

DEFINE_CAPSULE(ocr)

static PyObject *create_ocr(PyObject *Py_UNUSED(module), PyObject *arguments) {
    proa_ocr_options options = PROA_OCR_OPTIONS_INIT;
    proa_ocr_family family;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&O&O&zzsiszssO&d", parse_optional_path,
                          &options.detector, parse_optional_path, &options.recognizer,
                          parse_optional_path, &options.page_classifier, parse_optional_path,
                          &options.line_classifier, parse_optional_path, &options.unwarper,
                          parse_optional_path, &options.dictionary, &family.size, &family.language,
                          &options.device, &options.threads, &options.precision, &options.engine,
                          &options.placement, &options.cpu_ops, parse_size, &options.max_memory,
                          &options.timeout))
        return NULL;

    proa_ocr *ocr;
    proa_error error;
    long_call call = begin_long_call();
    proa_hub_interrupt interrupt = {has_signal_raised, &call};
    proa_code code = proa_hub_create_ocr(&options, family, interrupt, &ocr, &error);
    PyEval_RestoreThread(call.thread);
    if (code) return raise_error(&error);
    return Py_BuildValue("N(iii)", wrap_ocr(ocr), options.page_classifier != NULL,
                         options.line_classifier != NULL, options.unwarper != NULL);
}

static PyObject *describe_box(const proa_point box[4]) {
    return Py_BuildValue("(ff)(ff)(ff)(ff)", box[0].x, box[0].y, box[1].x, box[1].y, box[2].x,
                         box[2].y, box[3].x, box[3].y);
}

static PyObject *describe_line(const proa_ocr_line *line) {
    PyObject *words = PyList_New(0);
    for (size_t i = 0; words && i < line->word_count; i++) {
        const proa_ocr_word *word = &line->words[i];
        words = with_item(
            words, Py_BuildValue("NfN", decode(word->text), word->score, describe_box(word->box)));
    }
    if (!words) return NULL;
    return Py_BuildValue("(NfNiiN)N", decode(line->text), line->score, describe_box(line->box),
                         line->block, line->row, PyBool_FromLong(line->is_vertical), words);
}

static PyObject *describe_page(const proa_ocr_page *page) {
    PyObject *lines = PyList_New(0);
    for (size_t i = 0; lines && i < page->line_count; i++)
        lines = with_item(lines, describe_line(&page->lines[i]));
    if (!lines) return NULL;
    return Py_BuildValue("NNiii", decode(page->text), lines, page->width, page->height,
                         page->angle);
}

/* A converter for "O&". OCR._read makes the tuple. */
static int parse_settings(PyObject *tuple, void *out) {
    proa_ocr_settings *settings = out;
    int pages, lines, unwarps, words, is_top_down;
    long long budget;
    if (!PyArg_ParseTuple(tuple, "pppppffffiiL", &pages, &lines, &unwarps, &words, &is_top_down,
                          &settings->pixel_threshold, &settings->box_threshold,
                          &settings->unclip_ratio, &settings->min_score, &settings->min_side,
                          &settings->max_side, &budget))
        return false;
    settings->skip_page_classifier = !pages;
    settings->skip_line_classifier = !lines;
    settings->skip_unwarper = !unwarps;
    settings->words = words;
    settings->order = is_top_down ? PROA_OCR_TOP_DOWN : PROA_OCR_READING_ORDER;
    settings->pixel_budget = budget;
    return true;
}

static PyObject *read_text(PyObject *Py_UNUSED(module), PyObject *arguments) {
    proa_ocr *ocr;
    const proa_image *image;
    proa_ocr_settings settings = PROA_OCR_SETTINGS_INIT;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", unwrap_ocr, &ocr, unwrap_image, &image,
                          parse_settings, &settings))
        return NULL;

    proa_ocr_page *page;
    proa_error error;
    long_call call = begin_long_call();
    settings.should_stop = has_signal_raised;
    settings.user = &call;
    proa_code code = proa_ocr_read(ocr, image, &settings, &page, &error);
    PyEval_RestoreThread(call.thread);
    if (code) return raise_error(&error);
    PyObject *result = call.has_raised ? NULL : describe_page(page);
    proa_ocr_page_free(page);
    return result;
}

PyMethodDef ocr_functions[] = {{"create_ocr", create_ocr, METH_VARARGS, NULL},
                               {"read_text", read_text, METH_VARARGS, NULL},
                               {0}};
