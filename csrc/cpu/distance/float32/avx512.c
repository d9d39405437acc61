#define VECTOR 64
#define STEPS gk_avx512_float_steps
#include "cpu/distance/float32/steps.h"
