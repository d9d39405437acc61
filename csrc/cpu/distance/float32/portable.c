#define VECTOR 16
#define STEPS gk_portable_float_steps
#include "cpu/distance/float32/steps.h"
