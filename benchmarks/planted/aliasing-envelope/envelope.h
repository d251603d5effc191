#include <stddef.h>

struct envelope {
    float decay, gain;
    float level;
};

void follow(struct envelope *env, const float *in, float *out, float *meter, size_t n);
