#include "spin.h"

void hot(double seconds) { SPIN(seconds); }
