#include "envelope.h"

#ifdef FIXED
#define RESTRICT restrict
#else
#define RESTRICT
#endif

void follow(struct envelope *RESTRICT env, const float *in, float *out, float *meter, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        float power = in[i] * in[i];
        float held = env->level - env->decay;
        env->level = power > held ? power : held;
        meter[i] = env->level;
        out[i] = in[i] * env->gain;
    }
}
