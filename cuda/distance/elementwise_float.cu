// The elementwise loop's instantiations for float.
#include "distance/elementwise.cuh"

gk_elementwise_kernel gk_float_kernel(const gk_metric &metric) {
    return gk_kernel_for<float>(metric);
}
