// The elementwise loop's instantiations for double.
#include "distance/elementwise.cuh"

gk_elementwise_kernel gk_double_kernel(const gk_metric &metric) {
    return gk_kernel_for<double>(metric);
}
