/* Classifiers and detectors, for Python, which holds them in capsules. */
#include "native.h"

#include <proa/predict.h>

DEFINE_CAPSULE(predictor)

static PyObject *create_predictor(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    proa_options options;
    if (!PyArg_ParseTuple(arguments, "yO&", &path, parse_options, &options)) return NULL;

    proa_predictor *predictor;
    proa_error error;
    if (WITHOUT_GIL(proa_predictor_create(path, &options, &predictor, &error)))
        return raise_error(&error);
    return wrap_predictor(predictor);
}

static PyObject *describe_item(const proa_item *item, bool has_box) {
    PyObject *label = decode(item->label);
    if (!has_box) return Py_BuildValue("iNf", item->class_id, label, item->score);
    const float *b = item->box, *c = item->corners;
    return Py_BuildValue("iNf(ffff)((ff)(ff)(ff)(ff))", item->class_id, label, item->score, b[0],
                         b[1], b[2], b[3], c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]);
}

static PyObject *describe_prediction(const proa_prediction *prediction) {
    PyObject *items = PyList_New(0);
    for (size_t i = 0; items && i < prediction->count; i++)
        items = with_item(items, describe_item(&prediction->items[i], prediction->has_boxes));
    return Py_BuildValue("Nii", items, prediction->width, prediction->height);
}

static proa_code draw(const proa_prediction *prediction, proa_image *image, const char *path,
                      proa_error *error) {
    proa_prediction_draw(prediction, image);
    return proa_image_write_png(image, path, error);
}

/* With a path for a picture, it draws on the image. */
static PyObject *predict(PyObject *Py_UNUSED(module), PyObject *arguments) {
    proa_predictor *predictor;
    proa_image *image;
    const char *picture;
    proa_predict_settings settings = PROA_PREDICT_SETTINGS_INIT;
    if (!PyArg_ParseTuple(arguments, "O&O&ifO&", unwrap_predictor, &predictor, unwrap_image, &image,
                          &settings.top, &settings.threshold, parse_optional_path, &picture))
        return NULL;

    proa_prediction *prediction;
    proa_error error;
    proa_code code = WITHOUT_GIL(proa_predict(predictor, image, &settings, &prediction, &error));
    if (!code && picture) code = WITHOUT_GIL(draw(prediction, image, picture, &error));
    PyObject *result = code ? raise_error(&error) : describe_prediction(prediction);
    proa_prediction_free(prediction);
    return result;
}

PyMethodDef predict_functions[] = {{"create_predictor", create_predictor, METH_VARARGS, NULL},
                                   {"predict", predict, METH_VARARGS, NULL},
                                   {0}};
