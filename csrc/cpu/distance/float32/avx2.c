#define VECTOR 32
#define STEPS gk_avx2_float_steps
#include "cpu/distance/float32/steps.h"
