#include "skin.h"

#ifdef FIXED
void skin(float *restrict out, const struct vertex *mesh, const float *bones, int n)
#else
void skin(float *out, const struct vertex *mesh, const float *bones, int n)
#endif
{
    for (int i = 0; i < n; i++, out += 4) {
        const float *m = bones + 16 * mesh[i].bone;
        const float *p = mesh[i].position;
        out[0] = m[0] * p[0] + m[4] * p[1] + m[8] * p[2] + m[12] * p[3];
        out[1] = m[1] * p[0] + m[5] * p[1] + m[9] * p[2] + m[13] * p[3];
        out[2] = m[2] * p[0] + m[6] * p[1] + m[10] * p[2] + m[14] * p[3];
        out[3] = m[3] * p[0] + m[7] * p[1] + m[11] * p[2] + m[15] * p[3];
    }
}
