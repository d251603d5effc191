#define VEC2_IMPLEMENTATION
#include "vec2.h"
