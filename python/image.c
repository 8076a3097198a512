/* Documents and images, for Python, which holds them in capsules. */
#include "native.h"

static const char document_name[] = "proa_document", image_name[] = "proa_image";

/* ---- Images ---------------------------------------------------------------------------------- */

int unwrap_image(PyObject *capsule, void *out) {
    return (*(proa_image **)out = PyCapsule_GetPointer(capsule, image_name)) != NULL;
}

static void free_image(PyObject *capsule) {
    proa_image *image = PyCapsule_GetPointer(capsule, image_name);
    proa_image_free(image);
    PyMem_Free(image);
}

static PyObject *wrap_image(proa_image image) {
    proa_image *held = PyMem_Malloc(sizeof *held);
    if (held) *held = image;
    PyObject *capsule = held ? PyCapsule_New(held, image_name, free_image) : PyErr_NoMemory();
    if (capsule) return capsule;
    proa_image_free(&image);
    PyMem_Free(held);
    return NULL;
}

static PyObject *convert_pixels(PyObject *Py_UNUSED(module), PyObject *arguments) {
    proa_pixels pixels;
    Py_ssize_t size;
    int is_wide;
    float pixel_aspect = 0;
    if (!PyArg_ParseTuple(arguments, "y#iiip|f", &pixels.data, &size, &pixels.width, &pixels.height,
                          &pixels.channels, &is_wide, &pixel_aspect))
        return NULL;
    pixels.stride = pixels.height > 0 ? (size_t)(size / pixels.height) : SIZE_MAX;
    pixels.dtype = is_wide ? PROA_U16 : PROA_U8;

    proa_image image;
    proa_error error;
    proa_code code = WITHOUT_GIL(proa_image_convert(&pixels, &image, &error));
    image.pixel_aspect = pixel_aspect;
    return code ? raise_error(&error) : wrap_image(image);
}

static PyObject *image_pixels(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const proa_image *image;
    if (!unwrap_image(capsule, &image)) return NULL;
    Py_ssize_t size = (Py_ssize_t)image->stride * image->height;
    return Py_BuildValue("Nii", PyByteArray_FromStringAndSize((char *)image->pixels, size),
                         image->width, image->height);
}

/* ---- Documents ------------------------------------------------------------------------------- */

static void close_document(PyObject *capsule) {
    proa_document_close(PyCapsule_GetPointer(capsule, document_name));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

static PyObject *open_document(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name, *data;
    Py_ssize_t size;
    long long max_pixels;
    proa_document_options options = PROA_DOCUMENT_OPTIONS_INIT;
    if (!PyArg_ParseTuple(arguments, "yz#LiO&", &name, &data, &size, &max_pixels, &options.dpi,
                          parse_optional_path, &options.pdfium))
        return NULL;
    options.max_pixels = max_pixels;

    proa_document *document;
    proa_error error;
    if (WITHOUT_GIL(
            data ? proa_document_open_memory(data, (size_t)size, name, &options, &document, &error)
                 : proa_document_open(name, &options, &document, &error)))
        return raise_error(&error);
    int page_count = proa_document_page_count(document);
    PyObject *capsule = PyCapsule_New(document, document_name, close_document);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(arguments)); /* they hold the contents */
    else
        proa_document_close(document);
    return Py_BuildValue("Ni", capsule, page_count);
}

static PyObject *read_page(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    int index;
    if (!PyArg_ParseTuple(arguments, "Oi", &capsule, &index)) return NULL;
    proa_document *document = PyCapsule_GetPointer(capsule, document_name);
    if (!document) return NULL;

    proa_image image;
    proa_error error;
    proa_code code = WITHOUT_GIL(proa_document_read_page(document, index, &image, &error));
    return code ? raise_error(&error) : wrap_image(image);
}

static void add_path(void *user, const char *path) {
    PyObject **paths = user;
    if (*paths) *paths = with_item(*paths, PyBytes_FromString(path));
}

static PyObject *find_documents(PyObject *Py_UNUSED(module), PyObject *path) {
    const char *text = PyBytes_AsString(path);
    PyObject *paths = text ? PyList_New(0) : NULL;
    proa_error error;
    if (!paths || !proa_find_documents(text, add_path, &paths, &error)) return paths;
    Py_XDECREF(paths);
    return raise_error(&error);
}

PyMethodDef image_functions[] = {{"convert_pixels", convert_pixels, METH_VARARGS, NULL},
                                 {"image_pixels", image_pixels, METH_O, NULL},
                                 {"open_document", open_document, METH_VARARGS, NULL},
                                 {"read_page", read_page, METH_VARARGS, NULL},
                                 {"find_documents", find_documents, METH_O, NULL},
                                 {0}};
