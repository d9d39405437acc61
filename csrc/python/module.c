// gpukern._native, the one extension module.
#include "python/bridge.h"

#ifndef GK_CUDA_ARCHS
#define GK_CUDA_ARCHS ""
#endif

static int populate(PyObject *module) {
    PyMethodDef *const tables[] = {gk_py_view_methods,
                                   gk_py_runtime_methods,
                                   gk_py_gpu_methods,
                                   gk_py_resource_methods,
                                   gk_py_dlpack_methods,
                                   gk_py_series_methods,
                                   gk_py_distance_methods,
                                   gk_py_genotypes_methods,
                                   gk_py_trees_methods,
                                   gk_py_order_methods,
                                   NULL};
    if (gk_py_start(module) < 0 || gk_py_start_views(module) < 0) return -1;
    for (int i = 0; tables[i]; i++)
        if (PyModule_AddFunctions(module, tables[i]) < 0) return -1;
    if (PyModule_AddIntConstant(module, "SUPPORTED_ISA", gk_supported_isa()) < 0) return -1;
    return PyModule_AddStringConstant(module, "CUDA_ARCHS", GK_CUDA_ARCHS);
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gpukern._native",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && populate(module) < 0) Py_CLEAR(module);
    return module;
}
