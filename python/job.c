/* The job that this process is a rank of. */
#include "native.h"

#include <proa/job.h>

static PyObject *join_job(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    proa_job job;
    proa_error error;
    if (WITHOUT_GIL(proa_job_join(&job, &error))) return raise_error(&error);
    return Py_BuildValue("iiiii", job.rank, job.size, job.local_rank, job.local_size, job.threads);
}

PyMethodDef job_functions[] = {{"join_job", join_job, METH_NOARGS, NULL}, {0}};
